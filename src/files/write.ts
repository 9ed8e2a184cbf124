// Writing files so that a kill or a full disk leaves the old one whole. The libraries for this take a short write,
// as on a full disk, for success, and hook the signals of whichever program imports them.
import { closeSync, fsyncSync, mkdirSync, openSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { errno } from "../errors.js";
import { fileError } from "./read.js";
import { TEMPORARY } from "./temporary.js";

export function makeFolder(path: string, mode = 0o700): void {
  try {
    mkdirSync(path, { recursive: true, mode });
  } catch (error) {
    throw fileError(path, "create", error);
  }
}

export interface Replacement {
  /** Also survive a power cut. The output need not: it can be rendered again. */
  readonly durable?: boolean;
  /** Where the text lies until it is whole. It must be on the same file system. */
  readonly temporary?: string;
}

export function replaceFile(path: string, text: string, mode: number, how: Replacement = {}): void {
  const { durable = false, temporary = path + TEMPORARY } = how;
  try {
    writeFileSync(temporary, text, { mode, flag: "wx", flush: durable });
    renameSync(temporary, path);
    if (durable && process.platform !== "win32") {
      const folder = openSync(dirname(path), "r");
      fsyncSync(folder);
      closeSync(folder);
    }
  } catch (error) {
    removeFile(temporary);
    if (errno(error) !== "EEXIST") throw fileError(path, "write", error);
    replaceFile(path, text, mode, how);
  }
}

export function renameFile(from: string, to: string): void {
  try {
    renameSync(from, to);
  } catch (error) {
    throw fileError(from, "rename", error);
  }
}

export function removeFile(path: string): void {
  try {
    rmSync(path, { force: true });
  } catch (error) {
    throw fileError(path, "remove", error);
  }
}
