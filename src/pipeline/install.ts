// The start of every command: the profile, its state, and the Spec that they give together.
import { CertgenError, fail, withoutKeys } from "../errors.js";
import type { InstallOptions, Notice } from "../install/types.js";
import type { Api } from "../kube/api.js";
import { expand, installName } from "../profile/expand.js";
import { loadProfile, type Profile } from "../profile/load.js";
import type { Spec } from "../profile/spec.js";
import { declaredVars, describeVars, editVars, type SetVars, type Vars } from "../profile/vars.js";
import type { State } from "../state/state.js";
import { Conflict, type Store } from "../state/store.js";
import { quote, suggest } from "../text/words.js";
import { openStore } from "./stores.js";

export interface Logger {
  readonly note: (message: string) => void;
  readonly warn: (message: string) => void;
  /** An event, which is said every time. */
  readonly tell: (message: string) => void;
}

/** One reading of the state, and the Spec as of then. */
export interface Snapshot {
  readonly before: State | undefined;
  readonly vars: Vars;
  readonly spec: Spec;
  readonly now: number;
}

/** A part of the profile that is an install of its own, as a member that holds its own key is. */
export interface Role {
  readonly name: string;
  expand(vars: SetVars): Spec;
  /** Adds what has been learnt from outside. */
  state: (state: State) => State;
  /** Whom to ask for certificates. */
  signer(): Api | undefined;
}

const MAX_ATTEMPTS = 100;

/** Does not repeat itself, however often a transaction is retried. A warning that lasts is said again every hour. */
export function loggerOf(onNotice: InstallOptions["onNotice"]): Logger {
  const said = new Map<string, number>();
  const tell = (message: string, level: Notice["level"] = "note"): void =>
    onNotice?.({ level, message: withoutKeys(message) });
  const once = (level: Notice["level"], quiet: number) => (message: string) => {
    if (Date.now() < (said.get(message) ?? 0)) return;
    if (said.size > 10_000) said.clear();
    said.set(message, Date.now() + quiet);
    tell(message, level);
  };
  return { note: once("note", Infinity), warn: once("warning", 3_600_000), tell };
}

export class Install {
  /** Narrows one round of a long-running command to the clusters in which something changed. */
  focus: ReadonlySet<string | undefined> | undefined;

  private constructor(
    readonly options: InstallOptions,
    readonly profile: Profile,
    readonly store: Store,
    readonly log: Logger,
    readonly role: Role | undefined,
  ) {}

  static async open(options: InstallOptions, log = loggerOf(options.onNotice), role?: Role): Promise<Install> {
    const profile = loadProfile(options.profile);
    if (profile.bundled) log.note(`Using the bundled profile ${options.profile}.`);
    const { membersFrom } = options;
    const edited =
      membersFrom === undefined
        ? options
        : await (await import("../fleet/members-from.js")).withMembersFrom(profile, options, membersFrom, log.warn);
    return new Install(edited, profile, await openStore(profile, options, options.state, role?.name), log, role);
  }

  get name(): string {
    return installName(this.profile);
  }

  includes(cluster: string): boolean {
    return (
      (!this.options.clusters?.length || this.options.clusters.includes(cluster)) && this.focus?.has(cluster) !== false
    );
  }

  /** `stored` are the vars to inherit, and `source` says where from. */
  snapshot(before: State | undefined, stored = before?.vars, source = this.store.place): Snapshot {
    const vars = editVars(this.profile, stored ?? new Map(), this.options);
    const declared = declaredVars(this.profile);
    const inherited = [...vars.values].filter(([name]) => declared.has(name) && !vars.origins.has(name));
    if (stored === undefined)
      this.log.note(`No state in ${source}, so vars that are not set here have their defaults.`);
    else if (inherited.length > 0) this.log.note(`Vars from ${source}: ${describeVars(inherited)}`);
    for (const name of vars.values.keys()) {
      if (!declared.has(name))
        this.log.warn(`The stored var ${name} is not in this profile. Drop it with --unset ${name}.`);
    }
    const spec = this.role?.expand(vars) ?? expand(this.profile, vars);
    for (const cluster of this.options.clusters ?? []) {
      if (!spec.clusters.includes(cluster))
        fail("usage", `The profile has no cluster ${quote(cluster)}.`, suggest(cluster, spec.clusters));
    }
    for (const warning of spec.warnings) this.log.warn(warning);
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
