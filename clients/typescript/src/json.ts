// Reading JSON that someone else wrote. Each accessor checks the type, and its error names the field.

import { base64, hex } from "@scure/base";
import { NeuroChainError, messageOf } from "./error.js";

export class Json {
  constructor(
    readonly value: unknown,
    private readonly name: string,
    private readonly code: string,
  ) {}

  /** A file's text, with or without a byte order mark, or what `JSON.parse` made of it. */
  static ofFile(file: string | object, name: string, newestFormat: number): Json {
    const json = new Json(typeof file === "string" ? parse(file, name) : file, name, "bad_input");
    const format = json.get("format").count();
    if (format < 1 || format > newestFormat) throw json.refuse(`has format ${format}, which this release cannot read`);
    return json;
  }

  get(field: string): Json {
    if (typeof this.value !== "object" || this.value === null) throw this.refuse("is not an object");
    return new Json(Reflect.get(this.value, field), `${this.name}: ${field}`, this.code);
  }

  optional(): Json | undefined {
    return this.value === null || this.value === undefined ? undefined : this;
  }

  list(most = Infinity): Json[] {
    if (!Array.isArray(this.value)) throw this.refuse("is not a list");
    if (this.value.length > most) throw this.refuse(`has over ${most} items`);
    return this.value.map((item, index) => new Json(item, `${this.name}[${index}]`, this.code));
  }

  text(): string {
    if (typeof this.value !== "string") throw this.refuse("is not a text");
    return this.value;
  }

  count(): number {
    if (typeof this.value === "number" && Number.isSafeInteger(this.value) && this.value >= 0) return this.value;
    throw this.refuse("is not a whole number");
  }

  amount(): bigint {
    if (!/^\d{1,39}$/.test(this.text())) throw this.refuse("is not a whole number of uNRO");
    return BigInt(this.text());
  }

  hex(): Uint8Array {
    return this.read((text) => hex.decode(text));
  }

  /** Canonical bytes in base64, as nodes give them. */
  canonical<T>(coder: { decode(bytes: Uint8Array): T }): T {
    return this.read((text) => coder.decode(base64.decode(text)));
  }

  read<T>(reading: (text: string) => T): T {
    const text = this.text();
    try {
      return reading(text);
    } catch (cause) {
      throw this.refuse(`cannot be read: ${messageOf(cause)}`);
    }
  }

  refuse(problem: string): NeuroChainError {
    return new NeuroChainError(this.code, `${this.name} ${problem}`);
  }
}

export function jsonFile(contents: object): string {
  return `${JSON.stringify(contents, null, 2)}\n`;
}

function parse(text: string, name: string): unknown {
  try {
    return JSON.parse(text.trim());
  } catch {
    // The parser's own message quotes the text, which may be a key's.
    throw new NeuroChainError("bad_input", `${name} is not JSON in UTF-8`);
  }
}
