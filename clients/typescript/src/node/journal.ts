import { randomUUID } from "node:crypto";
import { link, mkdir, open, readFile, readdir, rm, stat } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, isAbsolute, join, resolve } from "node:path";
import type { Journal } from "../pay/journal.js";

const DRAFT = ".draft-";

/** A folder with a file for each entry. Processes on one machine can share it. */
export class FileJournal implements Journal {
  readonly root: string;

  constructor(root: string) {
    this.root = resolve(root);
  }

  async get(key: string): Promise<string | undefined> {
    const path = join(this.root, key);
    const file = await stat(path).catch(on("ENOENT", undefined));
    // While its draft is there, its writer may not have synced it. A power cut must not take what was read and sent.
    if (file && file.nlink > 1) await sync(dirname(path));
    return file && readFile(path, "utf8").catch(on("ENOENT", undefined));
  }

  async add(key: string, value: string): Promise<boolean> {
    const path = join(this.root, key);
    const folder = dirname(path);
    const firstMade = await mkdir(folder, { recursive: true, mode: 0o700 });
    const draft = join(folder, DRAFT + randomUUID());
    try {
      await sync(draft, value);
      // Unlike a rename, a link never replaces a file. And nobody sees half of one.
      const isNew = await link(draft, path).then(() => true, on("EEXIST", false));
      await sync(folder);
      for (let made = folder; firstMade && made.startsWith(firstMade); made = dirname(made)) await sync(dirname(made));
      return isNew;
    } finally {
      await rm(draft, { force: true });
    }
  }

  remove(key: string): Promise<void> {
    return rm(join(this.root, key), { force: true });
  }

  async list(folder: string): Promise<string[]> {
    const names = await readdir(join(this.root, folder)).catch(on("ENOENT", []));
    return names.filter((name) => !name.startsWith(".")).map((name) => folder + name);
  }
}

export function defaultJournal(): Journal {
  const state = process.env.XDG_STATE_HOME ?? "";
  return new FileJournal(
    join(isAbsolute(state) ? state : join(homedir(), ".local/state"), "neurochain/client-journal"),
  );
}

/** Writes a new file and syncs it or, without contents, syncs a folder. Windows cannot open one. */
async function sync(path: string, contents?: string): Promise<void> {
  if (contents === undefined && process.platform === "win32") return;
  const file = await open(path, contents === undefined ? "r" : "wx", 0o600);
  try {
    if (contents !== undefined) await file.writeFile(contents);
    await file.sync();
  } finally {
    await file.close();
  }
}

function on<T>(code: string, result: T): (failure: NodeJS.ErrnoException) => T {
  return (failure) => {
    if (failure.code === code) return result;
    throw failure;
  };
}
