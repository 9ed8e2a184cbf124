// The start of every command: the profile, its state, and the Spec that they give together.
import { CertgenError, fail, withoutKeys } from "../errors.js";
import { quote, suggest } from "../input/words.js";
import { expand, installName } from "../profile/expand.js";
import { loadProfile, type Profile } from "../profile/load.js";
import type { Spec } from "../profile/spec.js";
import { declaredVars, describeVars, editVars, type VarEdits, type Vars } from "../profile/vars.js";
import { FolderStore } from "../state/folder-store.js";
import type { State } from "../state/state.js";
import { Conflict, type Store } from "../state/store.js";

export interface Notice {
  readonly level: "note" | "warning";
  readonly message: string;
}

export interface InstallOptions extends VarEdits {
  /** A file, or the name of a bundled profile. */
  readonly profile: string;
  /** Default `.certgen`. */
  readonly state?: string | undefined;
  /** Encrypt state to exactly these age recipients. State remembers them. */
  readonly ageRecipients?: readonly string[] | undefined;
  /** Default: CERTGEN_AGE_KEY_FILE, then SOPS_AGE_KEY_FILE. */
  readonly ageKeyFile?: string | undefined;
  /** Only these clusters. */
  readonly clusters?: readonly string[] | undefined;
  /** The time to act or judge at. Default: the clock. */
  readonly now?: Date | undefined;
  /** Receives what the command prints on stderr. */
  readonly onNotice?: ((notice: Notice) => void) | undefined;
}

export interface Voice {
  readonly note: (message: string) => void;
  readonly warn: (message: string) => void;
}

/** One reading of the state, and the Spec as of then. */
export interface Snapshot {
  readonly before: State | undefined;
  readonly vars: Vars;
  readonly spec: Spec;
  readonly now: number;
}

const MAX_ATTEMPTS = 100;

/** Says each thing once, however often a transaction is retried. */
export function voiceOf(onNotice: InstallOptions["onNotice"]): Voice {
  const said = new Set<string>();
  const say = (level: Notice["level"]) => (message: string) => {
    if (!said.has(message)) onNotice?.({ level, message: withoutKeys(message) });
    if (said.size > 10_000) said.clear();
    said.add(message);
  };
  return { note: say("note"), warn: say("warning") };
}

export class Install {
  readonly profile: Profile;
  readonly store: Store;
  readonly voice: Voice;

  constructor(readonly options: InstallOptions) {
    this.voice = voiceOf(options.onNotice);
    this.profile = loadProfile(options.profile);
    if (this.profile.bundled) this.voice.note(`Using the bundled profile ${options.profile}.`);
    this.store = new FolderStore(options.state ?? ".certgen", installName(this.profile), options.ageKeyFile);
  }

  includes(cluster: string): boolean {
    return !this.options.clusters?.length || this.options.clusters.includes(cluster);
  }

  /** `stored` are the vars to inherit, and `source` says where from. */
  snapshot(before: State | undefined, stored = before?.vars, source = this.store.place): Snapshot {
    const vars = editVars(this.profile, stored ?? new Map(), this.options);
    const declared = declaredVars(this.profile);
    const inherited = [...vars.values].filter(([name]) => declared.has(name) && !vars.origins.has(name));
    if (stored === undefined)
      this.voice.note(`No state in ${source}, so vars that are not set here have their defaults.`);
    else if (inherited.length > 0) this.voice.note(`Vars from ${source}: ${describeVars(inherited)}`);
    for (const name of vars.values.keys()) {
      if (!declared.has(name))
        this.voice.warn(`The stored var ${name} is not in this profile. Drop it with --unset ${name}.`);
    }
    const spec = expand(this.profile, vars);
    for (const cluster of this.options.clusters ?? []) {
      if (!spec.clusters.includes(cluster))
        fail("usage", `The profile has no cluster ${quote(cluster)}.`, suggest(cluster, spec.clusters));
    }
    for (const warning of spec.warnings) this.voice.warn(warning);
    return { before, vars: vars.values, spec, now: this.options.now?.getTime() ?? Date.now() };
  }

  /** Runs `work` on the current state, and again from the start whenever another run got there first. */
  async transact<T>(work: (snapshot: Snapshot) => Promise<T>): Promise<T> {
    for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
      const before = await this.store.read();
      try {
        return await work(this.snapshot(before));
      } catch (error) {
        // Another run's fresh output looks like lost or stale state, until its state is read.
        const raced =
          error instanceof CertgenError && ["state-missing", "state-stale", "foreign-file"].includes(error.code);
        if (!(error instanceof Conflict) && !(raced && (await this.store.changedSince(before)))) throw error;
      }
    }
    fail("state-busy", "Other runs keep changing the state.", "Wait for them to end, and run again.", this.store.place);
  }
}
