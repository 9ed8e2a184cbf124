// Writing files so that a kill or a full disk leaves the old one whole.
import { closeSync, fsyncSync, mkdirSync, openSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { writeFileSync as writeAtomically } from "atomically";
import { fileError } from "../input/files.js";

/** Only the lock's holder writes, so one suffix will do, and what a killed run left is known by it. */
export const TEMPORARY = ".certgen-tmp";

export function makeFolder(path: string): void {
  try {
    mkdirSync(path, { recursive: true, mode: 0o700 });
  } catch (error) {
    throw fileError(path, "create", error);
  }
}

/** `durable` also survives a power cut. The output need not: it can be rendered again. */
export function replaceFile(path: string, text: string, mode: number, durable = false): void {
  try {
    writeAtomically(path, undefined, {
      mode,
      chown: false,
      fsync: durable,
      timeout: 0,
      tmpCreate: (target) => target + TEMPORARY,
      // The library's own write takes a short count for success, as happens on a full disk.
      tmpCreated: (temporary) => writeFileSync(temporary, text),
    });
    if (durable && process.platform !== "win32") {
      const folder = openSync(dirname(path), "r");
      fsyncSync(folder);
      closeSync(folder);
    }
  } catch (error) {
    removeFile(path + TEMPORARY);
    throw fileError(path, "write", error);
  }
}

export function removeFile(path: string): void {
  try {
    rmSync(path, { force: true });
  } catch (error) {
    throw fileError(path, "remove", error);
  }
}
