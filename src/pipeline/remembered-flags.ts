// What a run takes over from the last one, and leaves for the next: the profile, the places of its files, and the host's context.
import { accessSync, constants, existsSync } from "node:fs";
import { basename, dirname, relative, resolve } from "node:path";
import { explainOrRethrow } from "../errors.js";
import { fileError, followLinks } from "../files/read.js";
import type { Profile } from "../profile/load.js";
import { readLedger } from "../state/ledger.js";
import { readRecordIfPresent } from "../state/record.js";
import { isSame, readRemembered, type Remembered, writeRemembered } from "../state/remembered.js";
import type { State } from "../state/state.js";
import type { Warn } from "../text/logger.js";
import { shellWord } from "../text/words.js";
import type { FileSinks } from "./job.js";

type Named = Pick<FileSinks, "certDir" | "record" | "output"> & Pick<Remembered, "host">;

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

/** Naming a place, or switching it off, settles the question. */
function stillUnconfirmed(
  paths: Remembered["unconfirmed"],
  { certDir, record, output }: Named,
): NonNullable<Remembered["unconfirmed"]> {
  return {
    certDir: certDir === undefined ? paths?.certDir : undefined,
    record: record === undefined ? paths?.record : undefined,
    outDir: output === undefined || output.stateOnly ? paths?.outDir : undefined,
  };
}

export class RememberedFlags {
  /** `folder` is the one that holds the install's state. */
  constructor(
    private readonly folder: string,
    private readonly profile: Profile,
    private readonly warn: Warn,
  ) {}

  get host(): Remembered["host"] {
    return readRemembered(this.folder)?.host;
  }

  #warnOfUnconfirmed({ fault, unconfirmed = {} }: Remembered, files: FileSinks): void {
    if (fault)
      this.warn(
        `${fault} It held only the last run's flags, such as --out-dir, --state-only and --cert-dir: pass those again.`,
      );
    const open = stillUnconfirmed(unconfirmed, files);
    for (const [path, flag] of [
      [open.certDir, "--cert-dir"],
      [open.record, "--record"],
      [files.output && open.outDir, "--out-dir"],
    ])
      if (path !== undefined)
        this.warn(
          `${relative(".", path)} is not written: it lies outside the project, and was not named on this machine and in this folder. If it is yours, pass ${flag ?? ""} ${shellWord(relative(".", path))}`,
        );
  }

  /** A place that this run did not name is never made anew, and a fault in it does not hold up a renewal. */
  #ifUsable(path: string | undefined, flag: string, isOurs: (path: string) => boolean): string | undefined {
    if (path === undefined) return undefined;
    const shown = relative(".", path) || ".";
    let why = "It is gone, or is another install's.";
    try {
      if (isOurs(shown)) return shown;
    } catch (error) {
      why = explainOrRethrow(error);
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
    this.#warnOfUnconfirmed(last, files);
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

  #next(named: Named, last: Remembered | undefined): Remembered {
    const { certDir, record, output, host } = named;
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
      host: host ?? last?.host,
      unconfirmed: stillUnconfirmed(last?.unconfirmed, named),
    };
  }

  /** Whether the profile, a place or the host has changed. The output alone does not count: a run with nothing to do writes nothing. */
  isOutdated({ certDir, record, host }: Named): boolean {
    const last = readRemembered(this.folder);
    if (last === undefined) return host !== undefined;
    return !isSame(this.#next({ certDir, record, host }, last), {
      ...last,
      unconfirmed: stillUnconfirmed(last.unconfirmed, {}),
    });
  }

  /** Call it with the state's lock held. Nothing depends on it, so a failure stops nothing. */
  keep(named: Named): void {
    try {
      writeRemembered(this.folder, this.#next(named, readRemembered(this.folder)));
    } catch (error) {
      this.warn(`This run's flags are not remembered. ${explainOrRethrow(error)}`);
    }
  }
}
