/** Every failure of this package. `code` is one of those in docs/typescript.md, or a node's refusal. */
export class NeuroChainError extends Error {
  override readonly name = "NeuroChainError";

  constructor(
    readonly code: string,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

export function badInput(message: string): NeuroChainError {
  return new NeuroChainError("bad_input", message);
}

export function falseProof(message: string): NeuroChainError {
  return new NeuroChainError("false_proof", message);
}

export function hasCode(error: unknown, ...codes: string[]): error is NeuroChainError {
  return error instanceof NeuroChainError && codes.includes(error.code);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
