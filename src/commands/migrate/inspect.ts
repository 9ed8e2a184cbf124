// Everything that a migration finds out and checks before it writes.
import { fail } from "../../errors.js";
import { hasAgent } from "../../fleet/list-members.js";
import { type ClusterView, Inventory } from "../../inventory/inventory.js";
import type { Api } from "../../kube/api.js";
import { undefinedOn } from "../../kube/errors.js";
import { describeRef, isSecret, type KubeObject, refOf } from "../../kube/objects.js";
import type { Install } from "../../pipeline/install.js";
import { observerOf } from "../../pipeline/sources.js";
import { privatePem } from "../../pki/keys.js";
import type { San } from "../../pki/names.js";
import { planAdoption } from "../../plan/adoption/adoption.js";
import { Existing } from "../../plan/adoption/existing.js";
import type { AdoptChoices } from "../../plan/adoption/types.js";
import type { Snapshot } from "../../plan/facts.js";
import type { RewiringMethod, Spec } from "../../profile/spec.js";
import { declaredVars, type VarValue } from "../../profile/vars.js";
import { type State, withEntry } from "../../state/state.js";
import { some } from "../../text/words.js";
import { mountsOf } from "../../workloads/analysis/mounts.js";
import { apiRuleOf, programOf } from "../../workloads/analysis/programs.js";
import { isBeingRewired } from "../../workloads/rewiring/marks.js";
import { installerSecretNames, sharedSecretUsersOf } from "../../workloads/rewiring/shared-secret-users.js";
import { locate, migrationOf, varsFor } from "./find.js";
import { findAddresses, findNames } from "./names.js";
import {
  checkAdmission,
  checkKeys,
  checkNamed,
  checkPermissions,
  checkSharedSecretUsers,
  checkUnclaimed,
  checkVersion,
} from "./preflight.js";
import { chooseRewiringMethod } from "./rewiring-method.js";
import type { MigrateRequest } from "./types.js";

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
  readonly droppedNames: readonly string[];
  /** Members whose agents a rotation will wait for. */
  readonly agents: readonly string[];
  /** An earlier run ended in the middle of a move, which may be why the install's own API is down. */
  readonly isResuming: boolean;
}

const CHOICES: AdoptChoices = { map: {}, newCa: [], trustOnly: ["missing"] };

/** Without what belongs to another instance or application in the namespace. */
function narrowed(spec: Spec, view: ClusterView): Inventory {
  const [inventory, names] = [
    new Inventory(),
    [...installerSecretNames(spec), ...spec.outputs.map(({ name }) => name)],
  ];
  const own = inventory.view(view.cluster, view.source);
  for (const object of view.objects) {
    const uses = isSecret(object) ? [object.metadata.name] : mountsOf(object, "Secret");
    if (uses.some((name) => names.includes(name))) own.add(object);
  }
  own.pods.push(...view.pods);
  return inventory;
}

/** Until ours is issued, the installer's own administrator is the way in. */
function withOldAdministrator(spec: Spec, state: State, existing: Existing): State {
  const wanted = spec.certificates.get(migrationOf(spec).administrator ?? "");
  const [old] = wanted && !state.certificates.has(wanted.id) ? existing.leavesOf(wanted) : [];
  const key = old && existing.keyOf(old.certificate);
  return wanted && key
    ? { ...state, certificates: withEntry(state.certificates, wanted.id, { cert: old.pem, key: privatePem(key) }) }
    : state;
}

/** The objects with a caBundle in the install's own API, and its members. It can be done without if nothing is to be written there. */
async function readOwnApi(
  install: Install,
  spec: Spec,
  state: State,
  rotates: boolean,
  isResuming: boolean,
): Promise<{ bundled: KubeObject[]; agents: string[] }> {
  const [cluster, { source }] = [apiRuleOf(spec)?.endpoint?.cluster ?? "", spec.fleet];
  const clusters = await install.clusters(spec, state);
  const [visit] = await clusters.each([cluster], async (api) => {
    const bundled = await Promise.all(
      spec.bundleTargets.filter((target) => target.cluster === cluster).map((target) => api.get(target)),
    );
    const members = rotates && source?.cluster === cluster ? await api.list(source).catch(undefinedOn(404)) : [];
    const agents = (members ?? []).flatMap((member) =>
      source && hasAgent(member, source) ? member.metadata.name : [],
    );
    return { bundled: bundled.filter((object) => object !== undefined), agents };
  });
  if (visit?.result) return visit.result;
  if (isResuming) return { bundled: [], agents: [] };
  if (rotates || spec.outputs.some((output) => output.cluster === cluster))
    fail(
      "cluster",
      visit?.message ?? "",
      "Nothing was written. That cluster is needed, for a rotation or for the profile's objects there.",
      `cluster ${cluster}`,
    );
  install.log.warn(
    `${cluster} was not read, so neither the names that it dials nor its health after each move are checked. ${visit?.message ?? ""}`,
  );
  return { bundled: [], agents: [] };
}

/** An installer's CAs and keys are all that adopted state has before the first migration. */
function withInherited(state: State): State {
  if (state.inherited || state.adopted === undefined) return state;
  const inherited = [...state.authorities.values(), ...state.keyPairs.values()].flatMap(({ trusted }) => trusted);
  return { ...state, inherited: [...new Set(inherited)] };
}

export async function inspectRunningInstall(
  start: Install,
  snapshot: Snapshot,
  api: Api,
  request: MigrateRequest,
): Promise<Inspection> {
  const { before, vars: given } = snapshot;
  const { install: located, vars: found, anchor } = await locate(start, snapshot, api);
  const vars: Record<string, VarValue> = { ...found };
  const learn = (more: Record<string, string>): Spec => {
    // A var that the user gave, or that state has, is never overruled.
    for (const [name, value] of Object.entries(more)) if (!given.has(name)) vars[name] = value;
    return located.setting({ ...vars, ...pending }).specWith(before?.vars);
  };
  const asked = located.specWith(before?.vars);
  const choice = await chooseRewiringMethod(api, asked, given);
  // Once a way is in place it stays, so that nothing is unguarded while the rest moves.
  const isBound =
    before !== undefined &&
    ![undefined, "none", "pending"].includes(before.vars.get(migrationOf(asked).vars.way ?? "") as string | undefined);
  const [way, pending] = [varsFor(asked, choice), varsFor(asked, isBound ? choice : { way: "pending" })];
  const whole = located.setting(way).specWith(before?.vars);
  await checkPermissions(api, whole, false);
  await checkAdmission(api, whole);

  let spec = learn({});
  const view = await observerOf(spec, undefined)(api, spec.defaultCluster);
  const { objects } = narrowed(spec, view).view(view.cluster, "live");
  const runs = (program: string): boolean => objects.some((each) => programOf(spec, each)?.rule.program === program);
  spec = learn(
    Object.fromEntries(
      [...migrationOf(spec).optional].flatMap(([program, name]) => (runs(program) ? [] : [[name, "false"]])),
    ),
  );
  if (before === undefined) checkUnclaimed(spec, view);
  checkSharedSecretUsers(spec, view);
  const running = [...view.objects, ...view.pods].map(({ metadata }) => metadata.name);
  for (const name of spec.rewiring.except.filter((each) => !running.includes(each)))
    start.log.warn(`${name} is not to be rewired, but nothing of that name runs in ${spec.defaultNamespace}.`);

  const inventory = narrowed(spec, view);
  const adopt = (install: Install): State =>
    before ?? planAdoption(install.snapshot(undefined), inventory, CHOICES, declaredVars(start.profile)).state;
  const [existing, known] = [new Existing(spec, inventory), adopt(located.setting({ ...vars, ...pending }))];
  checkKeys(spec, known, view);
  checkVersion(spec, known, view);

  const home = inventory.view(view.cluster, "live");
  const oldNames = (component: string): readonly San[] => {
    const wanted = asked.certificates.get(component);
    return (wanted && existing.leavesOf(wanted)[0]?.certificate.sans) ?? [];
  };
  const services = await api.list({ apiVersion: "v1", kind: "Service", namespace: spec.defaultNamespace });
  // The way in needs the cluster's domain, and its last resort the outside address, so the host is asked first.
  spec = learn(varsFor(spec, findAddresses({ spec, home, services, oldNames, bundled: [] })));
  const isResuming = home.objects.some(isBeingRewired);
  const { bundled, agents } = await readOwnApi(
    start,
    spec,
    withOldAdministrator(spec, known, existing),
    request.rotate === true,
    isResuming,
  );
  spec = learn(varsFor(spec, findAddresses({ spec, home, services, oldNames, bundled })));
  const naming = isBound
    ? { add: {}, unnamed: [], dropped: [] }
    : findNames({ spec, home, services, oldNames, bundled });
  checkNamed(naming);

  const moving = located.setting({ ...vars, ...pending }, naming.add);
  const bound = moving.setting(way);
  return {
    moving,
    bound,
    spec: bound.specWith(before?.vars),
    way: choice.way,
    vars: { ...vars, ...naming.add, ...way },
    before,
    state: withInherited(adopt(moving)),
    anchor,
    view,
    droppedNames: naming.dropped,
    agents,
    isResuming,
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
  await checkPermissions(api, spec, true);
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
    droppedNames: [],
    agents: [],
    isResuming: false,
  };
}
