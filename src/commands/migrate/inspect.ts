// Everything that a migration finds out and checks before it writes.
import { fail } from "../../errors.js";
import { entriesOfObject } from "../../inventory/entries.js";
import type { ClusterView } from "../../inventory/inventory.js";
import type { Api } from "../../kube/api.js";
import { describeRef, isSecret, type KubeObject, refOf } from "../../kube/objects.js";
import type { Install } from "../../pipeline/install.js";
import { locate, migrationOf, varsFor } from "../../pipeline/migration/find.js";
import {
  boundKubeconfigs,
  hostVars,
  managerOf,
  narrowed,
  otherKubeconfigs,
} from "../../pipeline/migration/host-vars.js";
import { findAddresses, findNames, type Naming } from "../../pipeline/migration/names.js";
import { observerOf } from "../../pipeline/sources.js";
import { privatePem } from "../../pki/keys.js";
import type { San } from "../../pki/names.js";
import { planAdoption } from "../../plan/adoption/adoption.js";
import { Existing } from "../../plan/adoption/existing.js";
import { inheritedIn, originalsOf, withServersTrust } from "../../plan/adoption/inherited.js";
import type { AdoptChoices } from "../../plan/adoption/types.js";
import type { Snapshot } from "../../plan/facts.js";
import { isRewiringMethod, type RewiringMethod, type Spec } from "../../profile/spec.js";
import { declaredVars, type VarValue } from "../../profile/vars.js";
import { type State, withEntry } from "../../state/state.js";
import { some } from "../../text/words.js";
import { isBeingRewired } from "../../workloads/rewiring/marks.js";
import { sharedSecretsOf } from "../../workloads/rewiring/rewire.js";
import { sharedSecretUsersOf } from "../../workloads/rewiring/shared-secret-users.js";
import { type OwnApi, readOwnApi } from "./own-api.js";
import {
  checkAdmission,
  checkClients,
  checkKeys,
  checkNamed,
  checkPermissions,
  checkSharedSecretUsers,
  checkUnclaimed,
  checkVersion,
} from "./preflight.js";
import { chooseRewiringMethod } from "./rewiring-method.js";

export interface Inspection {
  /** With every var that was found, and the way still pending. */
  readonly moving: Install;
  /** The same, with the way. */
  readonly bound: Install;
  readonly spec: Spec;
  readonly way: RewiringMethod;
  readonly vars: Record<string, VarValue>;
  readonly before: State | undefined;
  /** What to store first. Undefined for a new install, whose first apply makes it. */
  readonly state: State | undefined;
  readonly anchor: KubeObject | undefined;
  readonly view: ClusterView;
  readonly naming: Naming;
  readonly ownApi: OwnApi;
  /** A way of rewiring is already in place. */
  readonly isBound: boolean;
  /** An earlier run ended in the middle of a move, which may be why the install's own API is down. */
  readonly isResuming: boolean;
}

const CHOICES: AdoptChoices = { map: {}, newCa: [], trustOnly: ["missing"] };

const NO_NAMES: Naming = { add: {}, unnamed: [], dropped: [], unkept: [] };

/** Until ours is issued, the installer's own administrator is the way in. */
function withOldAdministrator(spec: Spec, state: State, existing: Existing): State {
  const wanted = spec.certificates.get(migrationOf(spec).administrator ?? "");
  const [old] = wanted && !state.certificates.has(wanted.id) ? existing.leavesOf(wanted) : [];
  const key = old && existing.keyOf(old.certificate);
  return wanted && key
    ? { ...state, certificates: withEntry(state.certificates, wanted.id, { cert: old.pem, key: privatePem(key) }) }
    : state;
}

/** On the first run, and on the first after an undo, the install is as its installer left it. */
function withOriginals(
  spec: Spec,
  state: State,
  view: ClusterView,
  anchor: KubeObject,
  before: State | undefined,
): State {
  const way = before?.vars.get(migrationOf(spec).vars.way ?? "") ?? "none";
  if (sharedSecretsOf(spec, anchor).length > 0 && (way === "none" || way === "undone"))
    return { ...state, inherited: inheritedIn(spec, state, view), originals: originalsOf(spec, view) };
  if (state.inherited || state.adopted === undefined) return state;
  const inherited = [...state.authorities.values(), ...state.keyPairs.values()].flatMap(({ trusted }) => trusted);
  return { ...state, inherited: [...new Set(inherited)] };
}

/** A migration that begins now gives people an administrator who can be revoked, if the installer keeps one for them. */
function boundAdministratorVars(
  install: Install,
  view: ClusterView,
  before: State | undefined,
): Record<string, string> {
  const spec = install.specWith(before?.vars);
  const vars = varsFor(spec, { boundAdministrator: "true" });
  const isNew = before?.vars.get(migrationOf(spec).vars.way ?? "") !== "pending";
  const [secret] = boundKubeconfigs(install.setting(vars).specWith(before?.vars), view);
  return isNew && secret ? vars : {};
}

/** Another program's kubeconfig shows a name that is dialled, too. */
function kubeconfigsTrusting(state: State, view: ClusterView): KubeObject[] {
  return view.objects.filter(
    (object) =>
      isSecret(object) &&
      entriesOfObject(view.cluster, { object }).some(
        ({ where, certificates }) => where.entry && certificates.some(({ fingerprint }) => state.cas.has(fingerprint)),
      ),
  );
}

export async function inspectRunningInstall(start: Install, snapshot: Snapshot, api: Api): Promise<Inspection> {
  const { before, vars: given } = snapshot;
  const { install: located, vars: found, anchor } = await locate(start, snapshot, api);
  const names = migrationOf(snapshot.spec).vars;
  const vars: Record<string, VarValue> = { ...found };
  const add: Record<string, string[]> = {};
  let pending: Record<string, string> = {};
  const current = (): Install => located.setting({ ...vars, ...pending }, add);
  const learn = (more: Record<string, string>): Spec => {
    // A var that the user gave, or that state has, is never overruled.
    for (const [name, value] of Object.entries(more)) if (!given.has(name)) vars[name] = value;
    return current().specWith(before?.vars);
  };
  const asked = learn(varsFor(snapshot.spec, { manager: managerOf(anchor) }));
  const choice = await chooseRewiringMethod(api, asked, given);
  const way = varsFor(asked, choice);
  // Once a way is in place it stays, so that nothing is unguarded while the rest moves.
  const isBound = isRewiringMethod(before?.vars.get(names.way ?? ""));
  const sharing = given.has(names.sharing ?? "") ? "false" : undefined;
  pending = isBound ? way : varsFor(asked, { way: "pending", sharing });

  const view = await observerOf(learn({}), undefined)(api, asked.defaultCluster);
  const others = otherKubeconfigs(learn({}), view);
  if (names.kubeconfigs && others.length > 0) add[names.kubeconfigs] = others;
  let spec = learn(hostVars(learn({}), view, anchor));
  if (!isBound) spec = learn(boundAdministratorVars(current(), view, before));
  const whole = current().setting(way).specWith(before?.vars);
  await checkPermissions(api, whole, "move");
  await checkAdmission(api, whole);
  if (before === undefined) checkUnclaimed(spec, view);
  checkSharedSecretUsers(spec, view);
  checkClients(spec, view);
  const running = [...view.objects, ...view.pods].map(({ metadata }) => metadata.name);
  for (const [list, what] of [
    [spec.rewiring.except, "is not to be rewired"],
    [[...spec.rewiring.clients.keys()], "is to get a kubeconfig"],
  ] as const)
    for (const name of list.filter((each) => !running.includes(each)))
      start.log.warn(`${name} ${what}, but nothing of that name runs in ${spec.defaultNamespace}.`);

  const inventory = narrowed(spec, view);
  const home = inventory.view(view.cluster, "live");
  const adopt = (): State => {
    if (before) return before;
    const { state } = planAdoption(current().snapshot(undefined), inventory, CHOICES, declaredVars(start.profile));
    return withServersTrust(spec, state, home);
  };
  const [existing, known] = [new Existing(spec, inventory), adopt()];
  checkKeys(spec, known, view);
  checkVersion(spec, known, view);

  const oldNames = (component: string): readonly San[] => {
    const wanted = asked.certificates.get(component);
    return (wanted && existing.leavesOf(wanted)[0]?.certificate.sans) ?? [];
  };
  const services = await api.list({ apiVersion: "v1", kind: "Service", namespace: spec.defaultNamespace });
  const evidence = { home, services, oldNames, kubeconfigs: kubeconfigsTrusting(known, view) };
  // The way in needs the cluster's domain, and its last resort the outside address, so the host is asked first.
  spec = learn(varsFor(spec, findAddresses({ ...evidence, spec, bundled: [] })));
  const ownApi = await readOwnApi(start, spec, withOldAdministrator(spec, known, existing));
  spec = learn(varsFor(spec, findAddresses({ ...evidence, spec, bundled: ownApi.bundled })));
  // Later on, a name that our certificate has and the vars lack is one that the user is taking out.
  const naming = findNames({ ...evidence, spec, bundled: ownApi.bundled, ...(isBound && { oldNames: () => [] }) });
  checkNamed(naming);
  Object.assign(add, naming.add);

  const bound = current().setting(way);
  return {
    moving: current(),
    bound,
    spec: bound.specWith(before?.vars),
    way: choice.way,
    vars: { ...vars, ...add, ...way },
    before,
    state: withOriginals(spec, adopt(), view, anchor, before),
    anchor,
    view,
    naming,
    ownApi,
    isBound,
    isResuming: home.objects.some(isBeingRewired),
  };
}

export async function inspectNewInstall(start: Install, snapshot: Snapshot, api: Api): Promise<Inspection> {
  const { spec: asked, before, vars: given } = snapshot;
  const { installer, vars: names, installers } = migrationOf(asked);
  if (installer.install === undefined) {
    const message = given.has(names.installer ?? "")
      ? `${installer.name} cannot be given its certificates beforehand.`
      : "--new needs to know the installer.";
    fail(
      "usage",
      message,
      `Pass --set ${names.installer ?? "installer"}=NAME, of ${some(installers)}. If that one always makes its own, run it first, and then certgen migrate --rotate.`,
    );
  }
  const choice = await chooseRewiringMethod(api, asked, given);
  const vars = varsFor(asked, choice);
  const bound = start.setting(vars);
  const spec = bound.specWith(before?.vars);
  await checkPermissions(api, spec, "new");
  await checkAdmission(api, spec);
  const view = await observerOf(spec, undefined)(api, spec.defaultCluster);
  const [holder] = sharedSecretUsersOf(spec, view);
  if (holder)
    fail(
      "usage",
      `${describeRef(refOf(holder.workload))} is already installed.`,
      `Migrate it: ${start.settings.command(["migrate"])}`,
      "--new",
    );
  return {
    moving: bound,
    bound,
    spec,
    way: choice.way,
    vars,
    before,
    state: undefined,
    anchor: undefined,
    view,
    naming: NO_NAMES,
    ownApi: { cluster: "", bundled: [], members: [] },
    isBound: false,
    isResuming: false,
  };
}
