// Moves an Inventory into state. It writes nothing else, and nothing to a cluster.
import { CertgenError, explain, fail } from "../errors.js";
import { FOUND_ANNOTATION } from "../fleet/modes.js";
import { Inventory, type Survey } from "../inventory/inventory.js";
import { namedFilesOf, parseKubeconfig } from "../kube/kubeconfig-entries.js";
import { dataOf, installOf, secretRef } from "../kube/objects.js";
import { Install } from "../pipeline/install.js";
import type { Sources } from "../pipeline/job.js";
import { findMigrationVars } from "../pipeline/migration/recover.js";
import { withRecipients } from "../pipeline/recipients.js";
import type { Settings } from "../pipeline/settings.js";
import { observerOf, requireReachable, requireSource, survey, warnOfUnread } from "../pipeline/sources.js";
import { type Adoption, planAdoption } from "../plan/adoption/adoption.js";
import { checkNames } from "../plan/adoption/authorities.js";
import { Existing } from "../plan/adoption/existing.js";
import { notMadeHere } from "../plan/adoption/inherited.js";
import type { AdoptChoices, AdoptReport } from "../plan/adoption/types.js";
import type { Snapshot } from "../plan/facts.js";
import { regainsMasters } from "../plan/guards/masters.js";
import { bindingClusters } from "../plan/revocation/grants.js";
import { credentialStatusOf, describeOpening } from "../plan/revocation/openings.js";
import { usersIn } from "../plan/users/bindings.js";
import { withGeneration } from "../profile/generations.js";
import { parentOf, type Spec } from "../profile/spec.js";
import { declaredVars, nameOf } from "../profile/vars.js";
import type { InstallRecord } from "../state/record.js";
import { caOf, type KeyRef, rootOf, type State } from "../state/state.js";
import { onConflict } from "../state/store.js";
import { some } from "../text/words.js";

export interface AdoptRequest {
  readonly sources: Sources;
  readonly choices: AdoptChoices;
  /** Take the vars from this record. */
  readonly record: string | undefined;
  readonly dryRun: boolean | undefined;
}

function lostHistoryWarnings(snapshot: Snapshot, inventory: Inventory, state: State): string[] {
  const unseen = bindingClusters(snapshot.spec).filter((name) => !inventory.clusters.has(name));
  const halfway = Object.entries(state.generations ?? {}).flatMap(([user, { also }]) => (also ? user : []));
  const rotating = [...state.authorities].flatMap(([name, { trusted }]) => (trusted.length > 1 ? name : []));
  return [
    ...rotating.map(
      (name) =>
        `${name} trusts more than one CA, as in a rotation. To leave just one: certgen rotate-ca ${name} --auto`,
    ),
    "The history is lost with the old state. From now on, a member that has no rights gets a new user name with them, so that no old key comes back.",
    ...(unseen.length > 0
      ? [
          `The bindings in ${some(unseen)} were not seen, and they know who was revoked. Run certgen apply there before you apply any manifest from this state.`,
        ]
      : []),
    ...(halfway.length > 0
      ? [`A revocation of ${some(halfway)} was under way, and the old key still works. Run certgen revoke again.`]
      : []),
    ...credentialStatusOf(snapshot, state, inventory).openings.map(describeOpening),
  ];
}

/** What the lost state knew, and the Secrets only hint at. */
function adoptionWarnings(snapshot: Snapshot, inventory: Inventory, state: State): string[] {
  const { spec } = snapshot;
  const { clusters } = inventory;
  const reloading = spec.outputs.filter(({ kubeconfig, cluster, namespace, name, dataKey }) => {
    const secret = kubeconfig && !kubeconfig.reload && clusters.get(cluster)?.get(secretRef({ namespace, name }));
    return secret && namedFilesOf(parseKubeconfig(dataOf(secret).get(dataKey)?.toString() ?? "")).length > 0;
  });
  const hardened = [...spec.certificates.values()].flatMap((each) => (regainsMasters(state, each) ? each.id : []));
  const intermediates = [...state.authorities].flatMap(([name, { active }]) => {
    const isOwn = spec.authorities.get(name)?.source.kind === "own" && !parentOf(spec.authorities.get(name));
    return isOwn && !caOf(state, active).isSelfSigned ? name : [];
  });
  const rootless = [...state.authorities].flatMap(([name, { active }]) =>
    state.cas.get(active)?.signedBy && !rootOf(state, active).isSelfSigned ? name : [],
  );
  return [
    ...(intermediates.length > 0
      ? [
          `Another CA has signed that of ${some(intermediates)}, and a rotation would leave it. To stay under it, adopt with signedBy set.`,
        ]
      : []),
    ...(rootless.length > 0
      ? [
          `No Secret holds the root above ${some(rootless)}. Give it to state with that CA's own file: certgen ca accept CA_FILE --root FILE`,
        ]
      : []),
    ...(hardened.length > 0
      ? [
          `This profile would put ${some(hardened, 3)} in system:masters, where they are not now. If the install is hardened, pass that profile to the next apply.`,
        ]
      : []),
    ...(reloading.length > 0
      ? [
          "The install's kubeconfigs name files beside them, and these vars would embed those. With a Karmada profile, pass --set reload=true next.",
        ]
      : []),
    // Only an install that certgen wrote has earlier revisions.
    ...(state.revision > 1 ? lostHistoryWarnings(snapshot, inventory, state) : []),
  ];
}

function attachedMembers({ members }: Spec, { clusters }: Inventory, { id }: State): string[] {
  const ours = [...clusters.values()].flatMap(({ objects }) => objects).filter((object) => installOf(object) === id);
  const names = ours.flatMap(({ kind, metadata }) =>
    kind === "Namespace" ? [] : (metadata.annotations?.[FOUND_ANNOTATION] ?? []),
  );
  return [...new Set(names)].filter((name) => !members.has(name));
}

/** A revoked user has no binding to be found by. One that has, was let in again after the record was written. */
function withRevokedUsers(state: State, record: InstallRecord | undefined, bound: readonly string[]): State {
  return Object.entries(record?.generations ?? {})
    .filter(([name, { isRevoked }]) => isRevoked && !bound.includes(name))
    .reduce((next, [, generation]) => withGeneration(next, generation), state);
}

async function migrationVars(install: Install, snapshot: Snapshot): Promise<Record<string, string> | undefined> {
  const { spec } = snapshot;
  const clusters = await install.clusters(spec);
  const home = spec.defaultCluster;
  if (!install.includes(home) || clusters.contextOf(home) === undefined) return undefined;
  return findMigrationVars(install, snapshot, clusters.api(home));
}

/** By key id. The store is the profile's: a URI that a cluster named could have certgen load any module. */
async function findStoredKeys(
  { settings: { keys, log } }: Install,
  spec: Spec,
  inventory: Inventory,
  { trustOnly, newCa }: AdoptChoices,
): Promise<Map<string, KeyRef>> {
  const places = [...spec.authorities.values()].flatMap(({ source }) =>
    source.kind === "own" ? (source.keyStore ?? []) : [],
  );
  const existing = places.length > 0 ? new Existing(spec, inventory) : undefined;
  const wanted = existing?.cas.filter((ca) => !existing.keyOf(ca)) ?? [];
  const found = new Map<string, KeyRef>();
  for (const place of wanted.length > 0 ? new Set(places) : []) {
    const refs = await keys.recover(place, `certgen-${spec.name}-`, wanted).catch((error: unknown) => {
      // The user has said what to do without a key.
      if (!(error instanceof CertgenError) || trustOnly.length + newCa.length === 0) throw error;
      log.warn(`The CAs' keys were not looked for in ${place}. ${explain(error)}`);
      return [];
    });
    for (const [id, ref] of refs) found.set(id, ref);
  }
  return found;
}

export async function adopt(
  settings: Settings,
  { sources, choices, record, dryRun }: AdoptRequest,
): Promise<AdoptReport> {
  const install = await Install.open(settings);
  const { store } = install;
  const exists = (): never =>
    fail(
      "state-exists",
      "There is already state for this profile.",
      "adopt never overwrites it. Use it as it is, or pass another --state.",
      store.place,
    );
  requireSource(sources);
  if (await store.changedSince(undefined)) exists();
  const given = await install.read(record);
  const vars = sources.live && record === undefined ? await migrationVars(install, given) : undefined;
  let found = install.setting(vars ?? {});
  let snapshot = vars ? found.snapshot(undefined) : given;
  const { spec } = snapshot;
  checkNames(spec, choices);
  const look = (): Promise<Survey> =>
    survey(found, spec, { ...sources, readsBindings: true }, observerOf(spec, undefined));
  let seen = await look();
  requireReachable(seen.statuses);
  warnOfUnread(seen.inventory, install.log.warn);
  const storedKeys = await findStoredKeys(install, spec, seen.inventory, choices);
  const plan = (): Adoption =>
    planAdoption(snapshot, seen.inventory, { ...choices, storedKeys }, declaredVars(install.profile));
  let { state, report } = plan();
  if (vars && seen.statuses.some(({ name, status }) => status === "skipped" && !spec.members.has(name))) {
    // What was adopted has a way into the install's own API, whose bindings know later revisions and who was revoked.
    found.snapshot(state);
    const wider = await look();
    if (wider.statuses.every(({ status }) => status !== "unreachable")) seen = wider;
    ({ state, report } = plan());
  }
  const users = usersIn(seen.inventory.clusters.get(spec.users.cluster)?.objects ?? [], state);
  const lists = [
    [spec.agents?.list, attachedMembers(spec, seen.inventory, state)],
    [spec.users.list, users.filter((user) => !spec.users.listed.has(nameOf(user)))],
  ] as const;
  const added = lists.flatMap(([list, items]) => (list && items.length > 0 ? [[list, items] as const] : []));
  if (added.length > 0) {
    found = found.setting({}, Object.fromEntries(added));
    snapshot = found.snapshot(undefined);
    ({ state, report } = plan());
  }
  if (vars) {
    // These certificates are ours, so each of their names was once in a var.
    const names = Object.fromEntries(
      report.droppedNames.flatMap(({ set }) => (set ? [set.split(/=(.*)/s, 2) as [string, string]] : [])),
    );
    snapshot = found.setting(Object.assign(vars, names)).snapshot(undefined);
    ({ state, report } = plan());
    state = { ...state, inherited: notMadeHere(snapshot.spec, state) };
  }
  state = withRevokedUsers(state, given.record, users.map(nameOf));
  for (const warning of adoptionWarnings(snapshot, seen.inventory, state)) install.log.warn(warning);
  const remember = (): Promise<void> => Promise.resolve(install.rememberedFlags?.keep({ host: install.contexts.host }));
  if (!dryRun) await store.commit(undefined, await withRecipients(settings, state), remember).catch(onConflict(exists));
  return { ...report, vars: vars ?? {}, clusters: seen.statuses };
}
