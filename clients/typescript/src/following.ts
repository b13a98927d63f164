import { isPassing } from "./ask/endpoints.js";
import { hasCode, messageOf } from "./error.js";
import { POLL_MS, type Patience, sleep, within } from "./time.js";
import { type Status, hasEnded, progressOf } from "./verify/status.js";

/** The pause grows to this while nothing happens, so that many waiting payments do not flood the nodes. */
const LONGEST_PAUSE_MS = 1_000;
const PAUSE_GROWTH = 1.2;

export interface Following extends Patience {
  /** With `committed`, it returns once no output can be refunded any more, two deliveries sooner. */
  until?: "committed" | "credited";
  /** Hears of each step. */
  onStep?: (status: Status) => void;
}

export function hasArrived(status: Status, { until }: Following): boolean {
  return hasEnded(status) || (until === "committed" && status.state === "committed");
}

/** Asks again and again until a status `suffices`, and after a first answer also while no node answers. */
export function poll<Result extends Status>(
  step: (signal: AbortSignal) => Promise<Status | undefined>,
  suffices: (status: Status) => status is Result,
  options: Following,
  advice: () => string,
): Promise<Result> {
  let last: Status | undefined;
  let failure = "";
  const explain = () => `${last ? `${last.id} is still ${last.state}` : "no node has taken it"}. ${advice()}${failure}`;
  return within(options, explain, async (signal) => {
    for (let pause = POLL_MS; ; pause = Math.min(pause * PAUSE_GROWTH, LONGEST_PAUSE_MS)) {
      let status: Status | undefined;
      try {
        [status, failure] = [await step(signal), ""];
      } catch (cause) {
        // While the honest nodes are away, only a liar may be left.
        if (!last || !(isPassing(cause) || hasCode(cause, "false_proof"))) throw cause;
        failure = `\n${messageOf(cause)}`;
      }
      if (status && (status.id !== last?.id || progressOf(status) > progressOf(last))) {
        [last, pause] = [status, POLL_MS];
        options.onStep?.(status);
      }
      if (status && suffices(status)) return status;
      await sleep(pause, signal);
    }
  });
}
