// The one answer to "which earlier credentials still open anything?". State knows what was replaced, renamed and
// dropped. Only the clusters know whether that has locked anyone out.
import { bundleSlots } from "../../inventory/ca-bundles.js";
import { placeOf } from "../../inventory/entries.js";
import type { ClusterView, Found, Inventory } from "../../inventory/inventory.js";
import type { Place } from "../../inventory/place.js";
import { dataOf, describeRef, installOf, isSecret, keyOf, refOf, secretRef } from "../../kube/objects.js";
import {
  type Binding,
  bindingsBy,
  DEFAULT_RULES,
  describeRule,
  EVERY_USER,
  type Rule,
  rulesBeyond,
} from "../../kube/rbac.js";
import { parseCached } from "../../pki/certificate.js";
import { isCertificateBlock, scanPem } from "../../pki/pem.js";
import { baseOf, isRetired } from "../../profile/generations.js";
import type { ApprovalRule, Spec } from "../../profile/spec.js";
import { followsGap, type KnownCertificate, knownCertificates, trustersOf, whyNoBinding } from "../../state/history.js";
import { caOf, type PastCertificate, type State } from "../../state/state.js";
import { groupBy, sameSet } from "../../text/lists.js";
import { matches, quote } from "../../text/words.js";
import { digList } from "../../yaml/read.js";
import type { Snapshot } from "../facts.js";
import { bindingClusters } from "./grants.js";

/** A binding that serves a retired user, or a place that trusts a dropped CA. */
export interface Opening {
  readonly cluster: string;
  readonly where: Place;
  /** The retired user, or the CA's fingerprint. */
  readonly subject: string;
  /** It names the object. */
  readonly message: string;
  readonly remedy: string;
  readonly admits: (certificate: PastCertificate) => boolean;
}

export interface JudgedCertificate extends KnownCertificate {
  readonly openings: readonly Opening[];
}

type Install = Pick<Snapshot, "spec" | "now">;
type Identity = Pick<PastCertificate, "cn" | "o">;

const REQUESTS = { apiGroups: ["certificates.k8s.io"], resources: ["certificatesigningrequests"] };

/** The rules under which this identity may ask for its own next certificate. */
export function renewalRules({ approval }: Spec, { cn, o }: Identity): ApprovalRule[] {
  return approval.filter((rule) => rule.self && matches(rule.cn, cn) && sameSet(rule.o, o));
}

/** What a revoked identity may keep. A renewal has the same retired name, and so gives no more. */
export function harmlessRules(spec: Spec, identity: Identity): Rule[] {
  const renewals = renewalRules(spec, identity).map(({ permission }) => `certificatesigningrequests/${permission}`);
  if (renewals.length === 0) return [...DEFAULT_RULES];
  const resources = [...REQUESTS.resources, ...renewals];
  return [...DEFAULT_RULES, { ...REQUESTS, resources, verbs: ["create", "get", "list", "watch"] }];
}

function mayAskForCertificate({ rules = [] }: Binding): boolean {
  const has = (rule: unknown, field: string, value: string): boolean =>
    digList(rule, field).some((item) => item === value || item === "*");
  return rules.some((rule) => has(rule, "verbs", "create") && has(rule, "resources", "certificatesigningrequests"));
}

/** Whether someone can still log in with it, or with a renewal of it that we never saw. */
export function logsIn({ spec, now }: Install, state: State, certificate: PastCertificate): boolean {
  const outlasts = now <= certificate.notAfter || renewalRules(spec, certificate).length > 0;
  return outlasts && trustersOf(state, certificate.ca).length > 0;
}

function bindingOpenings(
  install: Install,
  state: State,
  retired: readonly PastCertificate[],
  view: ClusterView,
): Opening[] {
  const { spec } = install;
  const byUser = bindingsBy(view.objects, "User", baseOf);
  // Another cluster has groups of the same names, and knows nothing of our CAs.
  const byGroup = bindingsBy(bindingClusters(spec).includes(view.cluster) ? view.objects : [], "Group");
  const files = new Map(view.found.map(({ object, file }) => [object, file]));
  const openings = new Map<string, Opening>();
  const identities = groupBy(retired, ({ cn, o }) => JSON.stringify([baseOf(cn), o]));
  for (const certificates of identities.values()) {
    const [identity] = certificates as [PastCertificate];
    const base = baseOf(identity.cn);
    const named = (byUser.get(base) ?? []).filter(({ subject }) => isRetired(state.generations, subject));
    const grouped = [...identity.o, EVERY_USER].flatMap((group) => byGroup.get(group) ?? []);
    // Whoever may ask for a renewal follows a rotation to the new CA.
    const renews = renewalRules(spec, identity).length > 0 && [...named, ...grouped].some(mayAskForCertificate);
    if (!renews && !certificates.some((each) => logsIn(install, state, each))) continue;
    const limits = harmlessRules(spec, identity);
    for (const binding of [...named, ...grouped]) {
      const { subject, object, rules } = binding;
      const isByName = named.includes(binding);
      const [rule] = rulesBeyond(rules ?? [], limits);
      // A role that is missing can be made later, and a binding to a retired name has no other use.
      if (!isByName && rule === undefined) continue;
      const name = describeRef(refOf(object));
      openings.set(`${name} ${subject} ${base}`, {
        cluster: view.cluster,
        where: placeOf(view.cluster, { object, file: files.get(object) }),
        subject: isByName ? subject : base,
        message: isByName
          ? `${name} still names the retired user ${quote(subject)}`
          : `${name} lets the group ${quote(subject)} ${describeRule(rule)}, and a revoked ${quote(base)} stays in that group`,
        remedy: !isByName
          ? "Take that rule out of the role, or bind the role to users by name."
          : installOf(object) === state.id
            ? "Run certgen apply --prune."
            : "Take that user out of the binding.",
        admits: ({ cn, o }) =>
          isByName
            ? cn === subject
            : baseOf(cn) === base && isRetired(state.generations, cn) && [...o, EVERY_USER].includes(subject),
      });
    }
  }
  return [...openings.values()];
}

/** The bundles that certgen keeps in an object, each with how to put it right. */
function bundlesIn(
  spec: Spec,
  state: State,
): (found: Found) => { key: string; pem: string; remedy: string; isIdle: boolean }[] {
  const wanted = new Set(spec.outputs.map((output) => keyOf(secretRef(output))));
  const targets = groupBy(spec.bundleTargets, keyOf);
  return ({ object }) => {
    const entry = (key: string): { key: string; pem: string } => ({
      key,
      pem: dataOf(object).get(key)?.toString() ?? "",
    });
    const id = keyOf(refOf(object));
    const held = targets
      .get(id)
      ?.flatMap(({ key }) =>
        key === undefined ? bundleSlots(object).map(({ field, pem }) => ({ key: field, pem })) : entry(key),
      );
    if (held) return held.map((each) => ({ ...each, remedy: "Run certgen apply.", isIdle: false }));
    if (installOf(object) !== state.id) return [];
    const isIdle = isSecret(object) && !wanted.has(id);
    const remedy = isIdle
      ? "The profile no longer has this Secret. Delete it with certgen apply --prune."
      : "Run certgen apply --restart.";
    return [{ ...entry("ca.crt"), remedy, isIdle }];
  };
}

function trustOpenings({ spec, now }: Install, state: State, inventory: Inventory): Opening[] {
  const signers = new Set(state.history?.flatMap(({ ca, notAfter }) => (notAfter >= now ? ca : [])));
  const dropped = [...signers].filter((ca) => state.cas.has(ca) && trustersOf(state, ca).length === 0);
  if (dropped.length === 0) return [];
  const bundlesOf = bundlesIn(spec, state);
  return [...inventory.clusters.values()].flatMap(({ cluster, found }) =>
    found.flatMap((each) =>
      bundlesOf(each).flatMap(({ key, pem, remedy, isIdle }) => {
        const blocks = scanPem(pem).blocks.filter(isCertificateBlock);
        const trusted = blocks.map((block) => parseCached(block.pem)?.fingerprint);
        return dropped
          .filter((ca) => trusted.includes(ca))
          .map((ca) => ({
            cluster,
            where: { ...placeOf(cluster, each), key },
            subject: ca,
            message: `${describeRef(refOf(each.object))} still trusts the dropped CA ${caOf(state, ca).label}`,
            remedy,
            // No server of the profile reads a Secret that has left it.
            admits: (certificate: PastCertificate) => !isIdle && certificate.ca === ca && certificate.notAfter >= now,
          }));
      }),
    ),
  );
}

/** Whether every role and binding that could serve one of our users was read from the servers. */
export function hasSeenAllBindings(spec: Spec, { clusters }: Inventory): boolean {
  return bindingClusters(spec).every((name) => clusters.get(name)?.hasAllBindings);
}

export interface CredentialStatus {
  readonly certificates: readonly JudgedCertificate[];
  readonly openings: readonly Opening[];
}

/** With an empty inventory, it is what state says. `picks` chooses by name. */
export function credentialStatusOf(
  install: Install,
  state: State,
  inventory: Inventory,
  picks?: (name: string) => boolean,
): CredentialStatus {
  const { spec, now } = install;
  const known = knownCertificates(state, spec, now, picks);
  const retired = known.filter(({ cn }) => isRetired(state.generations, cn));
  const views = retired.length > 0 ? [...inventory.clusters.values()] : [];
  const byName = groupBy(
    views.flatMap((view) => bindingOpenings(install, state, retired, view)),
    ({ subject }) => baseOf(subject),
  );
  const byCa = groupBy(trustOpenings(install, state, inventory), ({ subject }) => subject);
  const sawBindings = retired.length > 0 && hasSeenAllBindings(spec, inventory);
  // A component may have been in system:masters out of our sight. A member's subject is the same under all our profiles.
  const inDoubt = new Set(
    known.flatMap((each) => (!each.name.includes("/") && followsGap(state, each) ? each.name : [])),
  );
  const judged = (each: KnownCertificate): JudgedCertificate => {
    const candidates = [...(byName.get(baseOf(each.cn)) ?? []), ...(byCa.get(each.ca) ?? [])];
    const openings = each.state === "expired" ? [] : candidates.filter(({ admits }) => admits(each));
    if (openings.length > 0) return { ...each, openings, state: each.state === "revoked" ? "superseded" : each.state };
    const isUnbound =
      sawBindings &&
      each.state === "superseded" &&
      !inDoubt.has(each.name) &&
      isRetired(state.generations, each.cn) &&
      !whyNoBinding(state, each);
    return { ...each, openings, state: isUnbound ? "revoked" : each.state };
  };
  return { certificates: known.map(judged), openings: [...byName.values(), ...byCa.values()].flat() };
}

export function describeOpening({ cluster, message, remedy }: Opening): string {
  return `In ${cluster}, ${message}. ${remedy}`;
}
