// What a run takes over from the last one, and leaves for the next: the profile, --cert-dir and --record.
import { accessSync, constants, existsSync } from "node:fs";
import { basename, dirname, relative, resolve } from "node:path";
import { CertgenError, explain } from "../errors.js";
import { fileError, followLinks } from "../files/read.js";
import type { Profile } from "../profile/load.js";
import { readLedger } from "../state/ledger.js";
import { readRecordIfPresent } from "../state/record.js";
import { isSame, readRemembered, type Remembered, writeRemembered } from "../state/remembered.js";
import type { State } from "../state/state.js";
import type { Warn } from "../text/logger.js";
import type { FileSinks } from "./job.js";

type Named = Pick<FileSinks, "certDir" | "record" | "output">;

const absolute = (path: string): string => followLinks(resolve(path));

/** It throws the cause, if it is not. */
function isWritable(folder: string): true {
  try {
    accessSync(folder, constants.W_OK);
    return true;
  } catch (error) {
    throw fileError(folder, "write", error);
  }
}

export class Memory {
  /** `folder` is the one that holds the install's state. */
  constructor(
    private readonly folder: string,
    private readonly profile: Profile,
    private readonly warn: Warn,
  ) {}

  /** A place that this run did not name is never made anew, and a fault in it does not hold up a renewal. */
  #ifUsable(path: string | undefined, flag: string, isOurs: (path: string) => boolean): string | undefined {
    if (path === undefined) return undefined;
    const shown = relative(".", path) || ".";
    let why = "It is gone, or is another install's.";
    try {
      if (isOurs(shown)) return shown;
    } catch (error) {
      if (!(error instanceof CertgenError)) throw error;
      why = explain(error);
    }
    const choices = flag === "cert-dir" ? ", with any --cert-files and --cert-layout," : "";
    this.warn(
      `${shown} is not kept up to date. ${why} Pass --${flag}${choices} to write it again, or --no-${flag} to forget it.`,
    );
    return undefined;
  }

  /** These sinks, with those of earlier runs where this one says nothing. */
  recall(files: FileSinks, state: State | undefined): FileSinks {
    const last = state && readRemembered(this.folder);
    if (state === undefined || last === undefined) return files;
    const holdsOurs = (root: string): boolean => readLedger(root, state.name)?.install === state.id;
    const folder = (): string | undefined =>
      this.#ifUsable(last.certDir, "cert-dir", (root) => holdsOurs(root) && isWritable(root));
    const record = (): string | undefined =>
      this.#ifUsable(
        last.record,
        "record",
        (file) => readRecordIfPresent(file)?.id === state.id && isWritable(dirname(followLinks(file))),
      );
    if (files.certDir && last.certDir && absolute(files.certDir) !== last.certDir && existsSync(last.certDir))
      this.warn(
        `${files.certDir} takes the place of ${relative(".", last.certDir)}, which later runs no longer keep up to date.`,
      );
    return {
      ...files,
      // --state-only promises that no key is written in the clear.
      certDir: files.certDir ?? (files.isStateOnly ? undefined : folder()),
      record: files.record ?? record(),
      isCertDirRemembered: files.certDir === undefined,
    };
  }

  #next({ certDir, record, output }: Named, last: Remembered | undefined): Remembered {
    const { file, bundled } = this.profile;
    const kept = (given: string | false | undefined, earlier: string | undefined): string | undefined =>
      given === undefined ? earlier : given === false ? undefined : absolute(given);
    return {
      bundled: bundled ? basename(file) : undefined,
      // A pipe cannot be read again.
      profile: bundled || /^\/(dev|proc)\//.test(resolve(file)) ? undefined : resolve(file),
      certDir: kept(certDir, last?.certDir),
      record: kept(record, last?.record),
      outDir: output ? kept(output.outDir, undefined) : last?.outDir,
      stateOnly: output ? output.stateOnly : last?.stateOnly,
    };
  }

  /** Whether the profile or a place has changed. The output alone does not count: a run with nothing to do writes nothing. */
  isOutdated({ certDir, record }: Named): boolean {
    const last = readRemembered(this.folder);
    return last !== undefined && !isSame(last, this.#next({ certDir, record }, last));
  }

  /** Call it with the state's lock held. */
  keep(files: Named): void {
    writeRemembered(this.folder, this.#next(files, readRemembered(this.folder)));
  }
}
