// The state that an existing install comes to.
import { fail } from "../../errors.js";
import type { Inventory } from "../../inventory/inventory.js";
import { compareCertificate } from "../../issuers/compare.js";
import {
  describeRef,
  installOf,
  isSecret,
  keyOf,
  type KubeObject,
  PROFILE_LABEL,
  refOf,
  REMOVAL_ANNOTATION,
  revisionOf,
  secretRef,
} from "../../kube/objects.js";
import { chainIn } from "../../pki/certificate.js";
import { whyUnloadable } from "../../pki/judge.js";
import { privatePem } from "../../pki/keys.js";
import { namesHost, sansMissing } from "../../pki/names.js";
import { withGenerations } from "../../profile/generations.js";
import { keptSecretsOf, type Spec } from "../../profile/spec.js";
import { asList, type declaredVars, nameOf, type VarValue } from "../../profile/vars.js";
import { pastOf, unrecorded, withPast } from "../../state/history.js";
import { revisionOfRemoval } from "../../state/removals.js";
import {
  caOf,
  emptyState,
  hasKey,
  type PastCertificate,
  type State,
  type StoredCertificate,
} from "../../state/state.js";
import { groupBy } from "../../text/lists.js";
import { some } from "../../text/words.js";
import type { Snapshot } from "../facts.js";
import { type ObservedUsers, usersInBindings, withObservedUsers } from "../revocation/users.js";
import { authorityBindingsOf, withAuthorityBindings } from "../trust/authority-bindings.js";
import { commonest } from "../trust/infer.js";
import { adoptAuthorities, refuseStuck } from "./authorities.js";
import { Existing } from "./existing.js";
import { adoptKeyPairs } from "./key-pairs.js";
import type { AdoptChoices, AdoptReport, DroppedNames } from "./types.js";

/** An install that certgen made keeps its id and goes on from its revision, so its objects and files stay its own. */
function startingState(spec: Spec, inventory: Inventory): State {
  const ours = [...inventory.clusters.values()].flatMap(({ cluster, objects }) =>
    objects
      .filter((object) => object.metadata.labels?.[PROFILE_LABEL] === spec.name)
      .map((object) => ({ cluster, object })),
  );
  const wanted = new Set(spec.outputs.map((output) => `${output.cluster} ${keyOf(secretRef(output))}`));
  const isWanted = ({ cluster, object }: (typeof ours)[number]): boolean =>
    wanted.has(`${cluster} ${keyOf(refOf(object))}`);
  const ledgers = [...inventory.certDirs.values()];
  const ids = ours.filter(isWanted).flatMap(({ object }) => installOf(object) ?? []);
  const id = commonest(ids.length > 0 ? ids : ledgers.flatMap(({ install }) => install ?? []), String);
  const same = ours.filter(({ object }) => installOf(object) === id);
  const stray = same.find((item) => isSecret(item.object) && !isWanted(item) && !spec.clusters.includes(item.cluster));
  if (stray) {
    const message = `${describeRef(refOf(stray.object))} in ${stray.cluster} is of this install, and with these vars the profile would drop it.`;
    fail(
      "adoption",
      message,
      "Give the vars that the install was made with (--set, --record), or leave that cluster out with --cluster.",
    );
  }
  const state = emptyState(spec.name);
  const removedAt = ({ metadata }: KubeObject): number => revisionOfRemoval(metadata.annotations?.[REMOVAL_ANNOTATION]);
  const revisions = [
    ...same.flatMap(({ object }) => [revisionOf(object), removedAt(object)]),
    ...ledgers.flatMap((each) => (each.install === id ? [each.revision ?? 0, revisionOfRemoval(each.removal)] : [])),
  ];
  const revision = revisions.reduce((most, each) => Math.max(most, each), 0) + 1;
  return {
    ...state,
    id: id ?? state.id,
    revision,
    adopted: revision,
    adoptionId: state.id,
  };
}

/** Wherever the name that a user goes by is written down. */
function observedUsersIn(
  { record, spec }: Snapshot,
  state: State,
  existing: Existing,
  inventory: Inventory,
): ObservedUsers[] {
  const recorded = Object.values(record?.generations ?? {}).map(({ current, also = [] }) => ({
    users: [current, ...also],
    revision: record?.revision ?? 0,
  }));
  const inSecrets = existing.readings.flatMap(({ contents, observed }) =>
    contents.cert?.[0] ? { users: [contents.cert[0].cn], revision: revisionOf(observed) } : [],
  );
  // An installer's Secret has no revision of ours, so any other source overrules it.
  const kept = [...spec.certificates.values()]
    .filter(({ id }) => keptSecretsOf(spec, id).length > 0)
    .flatMap((each) => existing.leavesOf(each).map(({ certificate }) => ({ users: [certificate.cn], revision: 0 })));
  return [...usersInBindings(state, inventory), ...recorded, ...inSecrets, ...kept];
}

function adoptLeaves(
  spec: Spec,
  existing: Existing,
  state: State,
  now: number,
): { stored: Map<string, StoredCertificate>; report: AdoptReport["certificates"]; left: PastCertificate[] } {
  const stored = new Map<string, StoredCertificate>();
  const old = [...spec.certificates.values()].map((wanted) => {
    const active = state.authorities.get(wanted.authority)?.active;
    const ca = active === undefined ? undefined : caOf(state, active);
    return { wanted, ca, leaf: existing.leavesOf(wanted).find(({ certificate }) => ca && certificate.isSignedBy(ca)) };
  });
  const holders = groupBy(old, ({ leaf }) => leaf?.certificate.keyId);
  const report = old
    .filter(({ wanted }) => !wanted.user)
    .map(({ wanted, ca, leaf }): AdoptReport["certificates"][number] => {
      const { id } = wanted;
      const key = leaf && existing.keyOf(leaf.certificate);
      if (!ca || !leaf || !key)
        return { id, action: "issue", reasons: [{ code: "missing", message: "the source has none with its key" }] };
      const reasons = compareCertificate(
        { ...wanted, byRequest: false },
        { certificate: leaf.certificate, chain: chainIn(leaf.pem), key },
        [ca],
        now,
      );
      const unloadable = whyUnloadable(privatePem(key), "key");
      if (leaf.damage.length > 0) reasons.push(...leaf.damage);
      else if (unloadable)
        reasons.push({ code: "unusable", message: `Go cannot load the key: its file ${unloadable}` });
      if (holders.get(leaf.certificate.keyId)?.length !== 1 || state.keys.has(leaf.certificate.keyId))
        reasons.push({ code: "shared-key", message: "its key is also used elsewhere" });
      const keyless = !hasKey(state, ca.fingerprint);
      const action = reasons.length === 0 ? "keep" : keyless ? "borrow" : "issue";
      if (action !== "issue") stored.set(id, { cert: leaf.pem, key: privatePem(key), reason: "adopted" });
      return { id, action, from: leaf.from, reasons };
    });
  const left = old.flatMap(({ wanted, leaf }) => {
    // An earlier state of ours issued one, though the source does not show it.
    if (leaf === undefined) return state.revision > 1 ? unrecorded(state, wanted) : [];
    return stored.has(wanted.id) ? [] : pastOf(state, wanted.id, wanted.authority, leaf.certificate, "adopted");
  });
  return { stored, report, left };
}

function droppedNames(
  spec: Spec,
  existing: Existing,
  valueOf: (name: string) => VarValue | null | undefined,
): DroppedNames[] {
  const dropped = [...spec.certificates.values()].flatMap((wanted) => {
    const held = wanted.role === "client" ? [] : (existing.leavesOf(wanted)[0]?.certificate.sans ?? []);
    const names = sansMissing(held, wanted.sans)
      .map(({ value }) => value)
      .filter((name) => name.startsWith("*") || !namesHost(wanted.sans, name));
    return names.length > 0 ? [{ component: wanted.id, names, list: wanted.sanVars[0] }] : [];
  });
  // Components that share a var get the same --set, since the last one given would win.
  const sets = new Map(
    [...groupBy(dropped, ({ list }) => list)].map(([list, same]) => {
      const all = [...asList(valueOf(list ?? "")).map(nameOf), ...same.flatMap(({ names }) => names)];
      return [list, list && `${list}=${[...new Set(all)].join(",")}`];
    }),
  );
  return dropped.map(({ list, ...each }) => ({ ...each, set: sets.get(list) }));
}

export interface Adoption {
  readonly state: State;
  readonly report: Omit<AdoptReport, "clusters" | "vars">;
}

/** `declared` are the profile's defaults for its vars. */
export function planAdoption(
  snapshot: Snapshot,
  inventory: Inventory,
  choices: AdoptChoices,
  declared: ReturnType<typeof declaredVars>,
): Adoption {
  const { spec, vars, now } = snapshot;
  const existing = new Existing(spec, inventory);

  const cas = adoptAuthorities(spec, existing, choices, { ...startingState(spec, inventory), vars }, now);
  if (
    cas.stuck.length === 0 &&
    cas.report.every(({ action, restartTogether }) => action === "new" && restartTogether.length === 0)
  ) {
    const elsewhere = [...inventory.clusters.values()].flatMap(({ objects }) =>
      objects.filter(isSecret).flatMap(({ metadata }) => metadata.namespace ?? []),
    );
    const remedy = elsewhere.includes(spec.defaultNamespace)
      ? "Its Secrets there have other names or entries than the profile's. Check the profile's vars: linkerd.yaml, for one, has scheme."
      : `If it lies in another namespace, set the profile's var to it. The source has Secrets in: ${some(new Set(elsewhere)) || "none"}.`;
    fail("adoption", `The source holds no install of this profile in ${spec.defaultNamespace}.`, remedy);
  }
  const pairs = adoptKeyPairs(spec, existing, choices, cas.state);
  refuseStuck(spec, [...cas.stuck, ...pairs.stuck]);
  const named = withObservedUsers(snapshot, pairs.state, observedUsersIn(snapshot, pairs.state, existing, inventory));
  const leaves = adoptLeaves(withGenerations(spec, named.generations), existing, named, now);
  const adopted = withAuthorityBindings(
    withPast({ ...named, certificates: leaves.stored }, leaves.left, now),
    authorityBindingsOf(spec),
  );
  const report = {
    authorities: cas.report,
    keyPairs: pairs.report,
    certificates: leaves.report,
    droppedNames: droppedNames(spec, existing, (name) => vars.get(name) ?? declared.get(name)),
  };
  return { state: adopted, report };
}
