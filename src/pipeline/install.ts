// The start of every command: the profile, its state, and the Spec that they give together.
import { basename } from "node:path";
import { CertgenError, type ErrorCode, fail } from "../errors.js";
import { withMembersFrom } from "../fleet/members-from.js";
import type { Api } from "../kube/api.js";
import type { Clusters } from "../kube/clusters.js";
import type { Snapshot } from "../plan/facts.js";
import { givenBackFault } from "../plan/guards/given-back.js";
import { expand, installName } from "../profile/expand.js";
import { withGenerations } from "../profile/generations.js";
import { loadProfile, type Profile } from "../profile/load.js";
import { isGivenBack, type Spec } from "../profile/spec.js";
import { declaredVars, editVars, type SetVars, type VarEdits, type Vars } from "../profile/vars.js";
import { IdReservingStore } from "../state/id-reserving-store.js";
import { readRecord } from "../state/record.js";
import type { State } from "../state/state.js";
import { Conflict } from "../state/store.js";
import type { Logger } from "../text/logger.js";
import { quote, suggest } from "../text/words.js";
import { withAdmission } from "../workloads/rewiring/admission.js";
import { Contexts, type Reach } from "./contexts.js";
import type { FileSinks } from "./job.js";
import { RememberedFlags } from "./remembered-flags.js";
import type { Settings } from "./settings.js";
import { DEFAULT_STATE, openStore, secretPlace } from "./stores.js";

const MAX_ATTEMPTS = 100;
/** Another run's fresh output looks like lost or stale state, until its state is read. */
const LOOKS_RACED: ErrorCode[] = ["state-missing", "state-stale", "foreign-file"];

export class Install {
  /** The last that was taken. */
  #snapshot: Snapshot | undefined;

  private constructor(
    readonly settings: Settings,
    readonly profile: Profile,
    readonly store: IdReservingStore,
    private readonly edits: VarEdits,
    private readonly specOf: (vars: SetVars) => Spec,
    readonly contexts: Contexts = new Contexts(settings, () => this.rememberedFlags?.host),
  ) {}

  /** `nameIn` gives the name in the store, for a part of the profile that is an install of its own. */
  static async open(settings: Settings, nameIn: (profile: Profile) => string = installName): Promise<Install> {
    const { membersFrom, edits, log } = settings;
    const file = (await settings.findProfile?.()) ?? settings.profile;
    const profile = loadProfile(file);
    const store = await openStore(settings, profile, settings.state ?? DEFAULT_STATE, nameIn(profile));
    const install = new Install(settings, profile, store, edits, (vars) => withAdmission(expand(profile, vars)));
    if (membersFrom === undefined) return install;
    const apiOf = async (cluster: string): Promise<Api> => {
      const state = await store.read();
      return (await install.contexts.clusters(install.specWith(state?.vars), state, { partial: true })).api(cluster);
    };
    return install.#with({ edits: await withMembersFrom(profile, edits, membersFrom, apiOf, log.warn) });
  }

  #with({
    settings = this.settings,
    edits = this.edits,
    specOf = this.specOf,
  }: {
    settings?: Settings;
    edits?: VarEdits;
    specOf?: (vars: SetVars) => Spec;
  }): Install {
    return new Install(settings, this.profile, this.store, edits, specOf, this.contexts);
  }

  /** The same state, with another Spec than the profile's whole one. */
  narrowed(specOf: (vars: SetVars) => Spec): Install {
    return this.#with({ specOf });
  }

  /** Undefined for state in a cluster, which many machines share, and for a member that has joined. */
  get rememberedFlags(): RememberedFlags | undefined {
    const { place } = this.store;
    const isOwn = !secretPlace(this.settings.state) && basename(place) === installName(this.profile);
    return isOwn ? new RememberedFlags(place, this.profile, this.log.warn) : undefined;
  }

  recalling(files: FileSinks, state: State | undefined): FileSinks {
    return this.rememberedFlags?.recall(files, state) ?? files;
  }

  get log(): Logger {
    return this.settings.log;
  }

  readonly includes = (cluster: string): boolean =>
    this.settings.only.length === 0 || this.settings.only.includes(cluster);

  /** The same install, with these vars set too. */
  setting(set: NonNullable<VarEdits["set"]>, add: VarEdits["add"] = {}): Install {
    const added = Object.entries(add).map(
      ([name, items]) => [name, [...items, ...(this.edits.add?.[name] ?? [])]] as const,
    );
    const edits = {
      ...this.edits,
      set: { ...this.edits.set, ...set },
      add: { ...this.edits.add, ...Object.fromEntries(added) },
    };
    return this.#with({ edits });
  }

  editing(change: (edits: VarEdits) => VarEdits): Install {
    return this.#with({ edits: change(this.edits) });
  }

  /** The same install, with no work outside these clusters. */
  within(only: readonly string[]): Install {
    return this.#with({ settings: { ...this.settings, only } });
  }

  /** `state` is for the way into the install's own API. */
  clusters(spec: Spec, state = this.#snapshot?.before, reach?: Reach): Promise<Clusters> {
    return this.contexts.clusters(spec, state, reach);
  }

  /** For a command that works on this cluster alone. It says which server that is. */
  async apiOf(cluster: string, { spec, before }: Snapshot): Promise<Api> {
    const clusters = await this.clusters(spec, before, { about: cluster });
    const api = clusters.api(cluster);
    this.log.note(`Working on ${clusters.describe(cluster)}.`);
    return api;
  }

  /** The Spec that these stored vars would give, with nothing said about it. */
  specWith(stored: Vars | undefined): Spec {
    return this.specOf(editVars(this.profile, stored ?? new Map(), this.edits));
  }

  /** `stored` are the vars to inherit, and `source` says where from. */
  snapshot(before: State | undefined, stored = before?.vars, source = this.store.place): Snapshot {
    const { log, only, at, clock } = this.settings;
    // A later snapshot may already show this run's own edits.
    const vars = editVars(this.profile, stored ?? new Map(), this.edits, this.#snapshot ? undefined : log.warn);
    const declared = declaredVars(this.profile);
    if (stored === undefined) {
      if (this.profile.bundled) log.note(`Using the bundled profile ${basename(this.profile.file)}.`);
      log.note(`No state in ${source}, so vars that are not set here have their defaults.`);
    }
    for (const name of vars.values.keys()) {
      if (!declared.has(name)) log.warn(`The stored var ${name} is not in this profile. Drop it with --unset ${name}.`);
    }
    const spec = withGenerations(this.specOf(vars), before?.generations);
    for (const cluster of only) {
      if (!spec.clusters.includes(cluster))
        fail("usage", `The profile has no cluster ${quote(cluster)}.`, suggest(cluster, spec.clusters));
    }
    for (const warning of spec.warnings) log.warn(warning);
    return (this.#snapshot = { before, vars: vars.values, spec, now: at ?? clock.now() });
  }

  /** What is known of the install: from its state, or from this record in its place. */
  async read(recordFile?: string): Promise<Snapshot> {
    if (recordFile === undefined) return this.snapshot(await this.store.read());
    const record = readRecord(recordFile);
    const snapshot = this.snapshot(undefined, new Map(Object.entries(record.vars)), recordFile);
    if (record.name !== snapshot.spec.name)
      fail(
        "usage",
        `It records the profile ${record.name}, not ${snapshot.spec.name}.`,
        "Name the matching --profile.",
        recordFile,
      );
    return { ...snapshot, record, spec: withGenerations(snapshot.spec, record.generations) };
  }

  /** For a command that has nothing to do without state, or after an undo. */
  async readExisting(): Promise<Snapshot & { readonly before: State }> {
    const { before, ...snapshot } = await this.read();
    if (isGivenBack(snapshot.spec)) throw new CertgenError(givenBackFault(snapshot.spec, this.settings.command));
    const remedy = "Check --state. For a running install whose state is lost, run certgen adopt.";
    return { ...snapshot, before: before ?? fail("state-missing", "There is no state.", remedy, this.store.place) };
  }

  /** Stores a note that needs no plan and changes nothing in a cluster. `change` gives the same object for no change. */
  update<T extends State | undefined>(change: (snapshot: Snapshot) => T): Promise<T> {
    return this.transact(async (snapshot) => {
      const after = change(snapshot);
      if (after && after !== snapshot.before) await this.store.commit(snapshot.before, after);
      return after;
    });
  }

  /** Runs `work` on the current state, and again from the start whenever another run got there first. */
  async transact<T>(work: (snapshot: Snapshot) => Promise<T>): Promise<T> {
    for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
      const before = await this.store.read();
      try {
        return await work(this.snapshot(before));
      } catch (error) {
        const raced = error instanceof CertgenError && LOOKS_RACED.includes(error.code);
        if (!(error instanceof Conflict) && !(raced && (await this.store.changedSince(before)))) throw error;
      }
    }
    fail("state-busy", "Other runs keep changing the state.", "Wait for them to end, and run again.", this.store.place);
  }
}
