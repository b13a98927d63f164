import { NeuroChainError } from "./error.js";

export const POLL_MS = 100;
/** A change is certified by the block after its own, which on an idle shard is an empty one. */
export const CERTIFICATE_WAIT_MS = 6_000;
const DEFAULT_TIMEOUT_MS = 120_000;
/** A longer timer would fire at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export interface Patience {
  /** Two minutes by default. `Infinity` waits for ever. */
  timeoutMs?: number;
  signal?: AbortSignal;
}

/** Gives `work` a signal that fires when time is up, when the caller's fires, and when the work is done. */
export async function within<T>(
  { timeoutMs = DEFAULT_TIMEOUT_MS, signal }: Patience,
  explain: () => string,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  signal?.throwIfAborted();
  const own = new AbortController();
  const expire = () => own.abort(new NeuroChainError("timeout", explain()));
  const timer = timeoutMs <= LONGEST_TIMER_MS ? setTimeout(expire, timeoutMs) : undefined;
  const forget = signal && onAbort(signal, () => own.abort(signal.reason));
  try {
    return await work(own.signal);
  } finally {
    clearTimeout(timer);
    forget?.();
    own.abort();
  }
}

export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const timer = setTimeout(() => (forget?.(), resolve()), ms);
    const forget = signal && onAbort(signal, () => (clearTimeout(timer), reject(signal.reason)));
  });
}

const waiting = new WeakMap<AbortSignal, Set<() => void>>();

/** With one listener for each signal, since Node warns of a leak past ten. Returns the way to take it back. */
function onAbort(signal: AbortSignal, action: () => void): () => void {
  const actions = waiting.get(signal) ?? new Set();
  if (!waiting.has(signal)) signal.addEventListener("abort", () => actions.forEach((action) => action()));
  waiting.set(signal, actions.add(action));
  return () => actions.delete(action);
}
