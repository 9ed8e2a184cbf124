// Writing files so that a kill or a full disk leaves the old one whole. The libraries for this take a short write,
// as on a full disk, for success, and hook the signals of whichever program imports them.
import { closeSync, fsyncSync, mkdirSync, openSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { errno } from "../errors.js";
import { fileError } from "./read.js";

/** Only the lock's holder writes, so one suffix will do, and what a killed run left is known by it. */
export const TEMPORARY = ".certgen-tmp";

export function makeFolder(path: string, mode = 0o700): void {
  try {
    mkdirSync(path, { recursive: true, mode });
  } catch (error) {
    throw fileError(path, "create", error);
  }
}

/** `durable` also survives a power cut. The output need not: it can be rendered again. */
export function replaceFile(path: string, text: string, mode: number, durable = false): void {
  try {
    writeFileSync(path + TEMPORARY, text, { mode, flag: "wx", flush: durable });
    renameSync(path + TEMPORARY, path);
    if (durable && process.platform !== "win32") {
      const folder = openSync(dirname(path), "r");
      fsyncSync(folder);
      closeSync(folder);
    }
  } catch (error) {
    removeFile(path + TEMPORARY);
    if (errno(error) !== "EEXIST") throw fileError(path, "write", error);
    replaceFile(path, text, mode, durable);
  }
}

export function removeFile(path: string): void {
  try {
    rmSync(path, { force: true });
  } catch (error) {
    throw fileError(path, "remove", error);
  }
}
