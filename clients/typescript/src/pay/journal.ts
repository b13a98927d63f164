/**
 * Where a wallet keeps what it has signed. It holds no secret.
 *
 * A key is a path of lower-case letters, digits, `.` and `-`, with `/` between its parts. No value is ever changed, so
 * processes and pages can share a journal without a lock.
 */
export interface Journal {
  /** Gives only a value that would survive a crash. */
  get(key: string): Promise<string | undefined>;
  /**
   * Stores the value unless the key has one, and says whether it did. Of several calls for one key, only one may
   * succeed, and it must not return before the value would survive a crash.
   */
  add(key: string, value: string): Promise<boolean>;
  /** A key that is not there is no error. */
  remove(key: string): Promise<void>;
  /** The keys that start with `folder`, which ends in `/`. None of them has a further `/`. */
  list(folder: string): Promise<string[]>;
}

/** For tests. It forgets every reference when the program ends. */
export class MemoryJournal implements Journal {
  readonly #folders = new Map<string, Map<string, string>>();

  async get(key: string): Promise<string | undefined> {
    return this.#folderOf(key).get(key);
  }

  async add(key: string, value: string): Promise<boolean> {
    const folder = this.#folderOf(key);
    return !folder.has(key) && folder.set(key, value).has(key);
  }

  async remove(key: string): Promise<void> {
    this.#folderOf(key).delete(key);
  }

  async list(folder: string): Promise<string[]> {
    return [...this.#folderOf(folder).keys()];
  }

  #folderOf(key: string): Map<string, string> {
    const name = key.slice(0, key.lastIndexOf("/"));
    const folder = this.#folders.get(name) ?? new Map<string, string>();
    this.#folders.set(name, folder);
    return folder;
  }
}
