import { NeuroChainError } from "../error.js";
import type { Journal } from "./journal.js";

const STORE = "entries";

/** Shared by all pages of one origin, and kept across reloads. */
export class IndexedDbJournal implements Journal {
  #database: Promise<IDBDatabase> | undefined;

  constructor(readonly name = "neurochain-journal") {}

  get(key: string): Promise<string | undefined> {
    return this.#run("readonly", (store) => store.get(key));
  }

  async add(key: string, value: string): Promise<boolean> {
    try {
      await this.#run("readwrite", (store) => store.add(value, key));
      return true;
    } catch (failure) {
      if (failure instanceof DOMException && failure.name === "ConstraintError") return false;
      throw failure;
    }
  }

  remove(key: string): Promise<void> {
    return this.#run("readwrite", (store) => store.delete(key));
  }

  async list(folder: string): Promise<string[]> {
    const keys = await this.#run("readonly", (store) => store.getAllKeys(IDBKeyRange.bound(folder, `${folder}\uffff`)));
    return keys.filter((key) => typeof key === "string");
  }

  async #run<T>(mode: IDBTransactionMode, act: (store: IDBObjectStore) => IDBRequest<T>): Promise<T> {
    this.#database ??= this.#open();
    // By default a write is reported before it is on the disk.
    const transaction = (await this.#database).transaction(STORE, mode, { durability: "strict" });
    const request = act(transaction.objectStore(STORE));
    return new Promise((resolve, reject) => {
      transaction.oncomplete = () => resolve(request.result);
      transaction.onabort = () => reject(transaction.error);
    });
  }

  #open(): Promise<IDBDatabase> {
    if (typeof indexedDB === "undefined") {
      throw new NeuroChainError("journal", "there is no IndexedDB here: give the client a `journal` of your own");
    }
    const request = indexedDB.open(this.name);
    request.onupgradeneeded = () => request.result.createObjectStore(STORE);
    return new Promise((resolve, reject) => {
      request.onsuccess = () => resolve(request.result);
      request.onerror = () => reject(request.error);
    });
  }
}

export function defaultJournal(): Journal {
  return new IndexedDbJournal();
}
