// The bytes of docs/encoding.md, for those who build their own tools. A program that pays needs none of this.

export * from "./basics.js";
export * from "./events.js";
export * from "./headers.js";
export * from "./receipts.js";
export * from "./state.js";
export * from "./transactions.js";
