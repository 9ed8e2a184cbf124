// What a run should say although it goes on.
import { mirrorsOf } from "../issuers/mirror.js";
import { isLocalCa } from "../issuers/origin.js";
import { describeRef } from "../kube/objects.js";
import { renewalTime } from "../pki/certificate.js";
import { isForHosts, isGivenBack, parentOf } from "../profile/spec.js";
import { asList, nameOf } from "../profile/vars.js";
import { expiryOfCertificate } from "../render/material.js";
import { hasReason, type ReasonCode } from "../report/report.js";
import { trustersOf } from "../state/history.js";
import { knownCertificates } from "../state/history.js";
import { hasKey, rootOf, trustIn } from "../state/state.js";
import { groupBy } from "../text/lists.js";
import { day, DAY, span, timestamp } from "../text/time.js";
import { count, some } from "../text/words.js";
import { isWorkload } from "../workloads/analysis/mounts.js";
import type { Draft } from "./draft.js";
import type { Facts, PlanOptions } from "./facts.js";
import { leavingMembers } from "./fleet/removal.js";
import { caKeyPlacements } from "./guards/key-places.js";
import { mastersRegained } from "./guards/masters.js";
import { leftAloneWarnings } from "./secrets/installer-secrets.js";
import type { LeafStep } from "./trust/leaves.js";
import { openRequests, requestCommand, wantedSignatures } from "./trust/requests.js";
import { userWarnings } from "./users/warnings.js";

const SHORTEST_NOTICE = 30 * DAY;
const URGENT: ReasonCode[] = ["missing", "expiring", "expired", "requested"];

function expiryWarnings({ spec, now, command }: Facts, { state, expected, cas }: Draft): string[] {
  const stepped = new Set(cas.map(({ name }) => name));
  const due = wantedSignatures(spec, state, now).flatMap(({ name, state: wanted }) => (wanted === "due" ? name : []));
  return [...spec.authorities.values()].flatMap((authority) => {
    const { name, source } = authority;
    const { active, ends = Infinity } = expected.authorities.get(name) ?? {};
    // What ends with an authority of the profile has that one's warning.
    if (active === undefined || !isLocalCa(source) || stepped.has(name) || parentOf(authority)?.authority) return [];
    if (due.includes(name))
      return `The CA of ${name} ${now >= ends ? "ended" : "ends"} on ${day(ends)}. Have it signed again, which changes no other certificate: ${requestCommand(command)}`;
    const [ca, remedy] = [`The CA of ${name}, ${active.label},`, `Replace it with: ${command(["rotate-ca", name])}`];
    if (now >= ends) return `${ca} expired on ${day(ends)}. ${remedy}`;
    const notice = parentOf(authority) ? 0 : SHORTEST_NOTICE;
    return now < Math.min(renewalTime({ notBefore: active.notBefore, notAfter: ends }), ends - notice)
      ? []
      : `${ca} expires on ${day(ends)}, in ${span(ends - now)}, and its certificates with it. ${remedy}`;
  });
}

function leafWarnings({ now, spec }: Facts, { leaves, expected, state }: Draft): string[] {
  const ids = (steps: readonly LeafStep[]): string =>
    some(
      steps.map(({ certificate }) => certificate.id),
      4,
    );
  const changing = leaves.filter(({ action }) => action !== "keep");
  return [...groupBy(changing, ({ certificate }) => certificate.authority)].flatMap(([name, steps]) => {
    const { obstacle, ends = Infinity } = expected.authorities.get(name) ?? {};
    // An installer keeps no key for some of its CAs, and its certificates then serve as they are.
    const isServing = !steps.some((step) => hasReason(step, ...URGENT));
    if (obstacle && spec.rewiring.by && isServing && !hasKey(state, state.authorities.get(name)?.active ?? ""))
      return `The installer kept no key for the CA of ${name}, so ${ids(steps)} stays as it is until that CA is rotated. migrate --rotate does that.`;
    if (obstacle !== undefined) return `${name} cannot issue ${ids(steps)}. ${obstacle}`;
    const cut = steps.filter(({ makes, certificate }) => makes === "leaf" && now - 1000 + certificate.validity > ends);
    return cut.length > 0 ? `The CA of ${name} expires on ${day(ends)}, which shortens the life of ${ids(cut)}.` : [];
  });
}

function renewalWarnings({ before, now, command }: Facts, { leaves }: Draft): string[] {
  const asked = leaves.filter(
    (step) =>
      step.makes && (step.certificate.user ? hasReason(step, "requested") : step.reasons[0]?.code === "requested"),
  );
  const ids = asked.map(({ certificate }) => certificate.id);
  if (before === undefined || ids.length === 0) return [];
  // With a shorter life than before, the last certificate is not the last to end.
  const named = new Set(asked.map(({ certificate: { id, cn } }) => `${id} ${cn}`));
  const earlier = (before.history ?? []).filter(
    ({ name, cn, ca, serial }) => serial && named.has(`${name} ${cn}`) && trustersOf(before, ca).length > 0,
  );
  const ends = [
    ...ids.map((id) => expiryOfCertificate(before, id) ?? 0),
    ...earlier.map(({ notAfter }) => notAfter),
  ].reduce((last, end) => Math.max(last, end));
  if (ends <= now) return [];
  return [
    `The old certificate of ${some(ids, 4)} still works, until ${timestamp(ends)}. If it has leaked: ${command(["revoke", ids.length > 1 ? "NAME" : ids.join()])}`,
  ];
}

/** Such a certificate is of use only as a file. */
function unwrittenWarnings({ before, certDir }: Facts, { leaves }: Draft): string[] {
  const stale = leaves.filter(
    ({ makes, certificate }) => makes && certificate.kubeconfig && before?.certificates.has(certificate.id),
  );
  const files = stale.flatMap(({ certificate }) => certificate.kubeconfig?.file ?? []);
  return certDir || files.length === 0
    ? []
    : [`Any copy of ${some(files)} still holds the old certificate. Pass --cert-dir DIR to write the new one.`];
}

/** Outside Kubernetes there is no binding to delete, so taking a host off the list locks nothing out. */
function departureWarnings({ spec, now, command }: Facts, { state, certDir }: Draft): string[] {
  if (!isForHosts(spec) || !certDir?.counts.removed) return [];
  const left = knownCertificates(state, spec, now, (id) => !spec.certificates.has(id));
  const ids = [...new Set(left.flatMap((each) => (each.state === "superseded" ? each.name : [])))];
  return ids.length === 0
    ? []
    : [
        `The certificate of ${some(ids, 4)} has left the profile, and still works. To lock it out: ${command(["revoke", ids.length > 1 ? "NAME" : ids.join()], { stored: true })}`,
      ];
}

function leftoverWarnings(facts: Facts): string[] {
  const [gone, { leftovers }] = [leavingMembers(facts), facts.spec.fleet];
  const [first = "", second] = gone;
  return leftovers && first
    ? [`${some(gone)} ${second ? "are" : "is"} removed. ${leftovers.replaceAll("MEMBER", second ? "NAME" : first)}`]
    : [];
}

/** Changing the namespace looks like a way to a second install, and is not. */
function moveWarnings({ before, spec, vars, command }: Facts, { rendering }: Draft): string[] {
  const left = new Map(
    [...(before?.outputs.keys() ?? [])]
      .filter((path) => !rendering.outputs.has(path))
      .map((path) => path.split("/"))
      .map(([cluster, namespace = "", file]) => [`${cluster ?? ""}/${file ?? ""}`, namespace]),
  );
  const moved = spec.outputs.filter(
    ({ kind, path, cluster, name }) =>
      kind === "secret" && !before?.outputs.has(path) && left.has(`${cluster}/${name}.yaml`),
  );
  const [first] = moved;
  if (first === undefined) return [];
  const [from = "", to] = [left.get(`${first.cluster}/${first.name}.yaml`), first.namespace];
  const [name] = [...vars].find(([each, value]) => value === to && before?.vars.get(each) !== value) ?? [];
  const undo = name === undefined ? "" : ` To undo it, pass --set ${name}=${from}.`;
  const second = [
    "--state",
    `.certgen-${to}`,
    "--out-dir",
    `out-${to}`,
    ...(name === undefined ? [] : ["--set", `${name}=${to}`]),
  ];
  return [
    `This moves the install: ${count(moved.length, "Secret")} will be in the namespace ${to}, and those in ${from} become orphans, which apply --prune deletes.${undo} A second instance needs a state of its own: ${command(second, { elsewhere: true })}`,
  ];
}

function profileWarnings(facts: Facts, draft: Draft): string[] {
  const last = facts.before?.profile;
  const next = draft.state.profile;
  const isSwitch = last !== undefined && last !== next;
  return [
    ...(isSwitch ? [`This install was last changed with ${last}. It now follows ${next ?? ""}.`] : []),
    ...[mastersRegained(facts, draft) ?? []].flat(),
  ];
}

function startsAsWarnings({ spec, before }: Facts): string[] {
  return [...spec.authorities.values(), ...spec.keyPairs.values()].flatMap(({ name, startsAs }) =>
    before && startsAs !== undefined && !trustIn(before, name) && !trustIn(before, startsAs)
      ? `${name} starts as ${startsAs}, which state does not have, so it gets new keys.`
      : [],
  );
}

/** Where clusters are compared, such a source is a blocked object instead. */
function mirrorWarnings({ spec, offers }: Facts, { objects }: Draft): string[] {
  return mirrorsOf(spec).flatMap(({ name, source }) => {
    const fault = offers.get(name)?.fault;
    return fault && objects.length === 0 ? `${describeRef(source.ref)}, the source of ${name}: ${fault.message}.` : [];
  });
}

function installerWarnings({ spec, now, survey, command }: Facts, { state }: Draft): string[] {
  const [{ by }, view] = [spec.rewiring, survey?.inventory.clusters.get(spec.defaultCluster)];
  if (view === undefined || by === "pending") return [];
  if (by !== undefined) return leftAloneWarnings({ spec, now, state, view });
  const isEmpty = view.source === "live" && !view.unseen.has("workloads") && !view.objects.some(isWorkload);
  return isEmpty && spec.migration?.installer.install
    ? [
        `The installer's pods use these Secrets only if they are rewired. To see to that first: ${command(["migrate", "--new"])}`,
      ]
    : [];
}

function keyWarnings({ spec, command }: Facts, { state }: Draft, { rotating }: PlanOptions): string[] {
  const exposed = caKeyPlacements(spec).filter(({ authority }) => {
    const [wanted, active = ""] = [spec.authorities.get(authority), state.authorities.get(authority)?.active];
    const isUnderOthers = parentOf(wanted)?.authority === undefined && state.cas.get(active)?.signedBy !== undefined;
    return (wanted?.source.kind === "import" || isUnderOthers) && hasKey(state, active);
  });
  const unmoved = [...spec.authorities.values()].filter(({ name, source }) => {
    const { active = "", rotation } = state.authorities.get(name) ?? {};
    const key = state.cas.get(active)?.key;
    return (
      source.kind === "own" &&
      source.keyStore &&
      key &&
      !rotation &&
      !rotating.includes(name) &&
      (key.kind !== "uri" || key.from !== source.keyStore)
    );
  });
  // A migration has its own advice.
  const names = spec.rewiring.by === "pending" ? [] : unmoved.map(({ name }) => name);
  return [
    ...exposed.map(
      ({ authority, secret }) =>
        `The Secret ${secret} holds the key of the ${parentOf(spec.authorities.get(authority)) ? "intermediate" : "imported"} CA of ${authority}. Whoever reads it can sign as that CA, for all who trust it${parentOf(spec.authorities.get(authority)) ? " or its root" : ""}. With a Karmada profile, --set csrSigner=certgen keeps it out.`,
    ),
    ...(names.length > 0
      ? [
          `The key of ${some(names)} is not in its keyStore yet. Only a rotation moves it: ${command(["rotate-ca", names.length > 1 ? "all" : names.join()])}`,
        ]
      : []),
  ];
}

function parentWarnings({ spec, command }: Facts, { state, cas }: Draft, { rotating }: PlanOptions): string[] {
  const stepped = new Set(cas.map(({ name }) => name));
  const elsewhere = [...spec.authorities.values()].filter((authority) => {
    const { active = "", rotation } = state.authorities.get(authority.name) ?? {};
    const isSettled =
      authority.source.kind === "own" && state.cas.has(active) && !rotation && !stepped.has(authority.name);
    return isSettled && state.cas.get(active)?.signedBy !== parentOf(authority)?.uri;
  });
  const answered = openRequests(spec, state).flatMap(([name, { answer }]) => (answer ? name : []));
  const unmoved = elsewhere.flatMap(({ name }) => (answered.includes(name) || rotating.includes(name) ? [] : name));
  const rotate = (names: readonly string[]): string => command(["rotate-ca", names.length > 1 ? "all" : names.join()]);
  // A migration has its own advice.
  if (spec.rewiring.by === "pending") return [];
  return [
    ...(unmoved.length > 0
      ? [
          `The CA of ${some(unmoved)} is not signed as its signedBy says. Only a rotation changes that: ${rotate(unmoved)}`,
        ]
      : []),
    ...(answered.length > 0 && stepped.size === 0
      ? [`The new CA of ${some(answered)} is signed, and waits for its rotation: ${rotate(answered)}`]
      : []),
  ];
}

/** No Secret need hold the root above a CA, so adopted state may lack it. */
function rootWarnings({ spec, command }: Facts, { state }: Draft): string[] {
  const wanted = [...spec.certificates.values()].flatMap(({ kubeconfig }) =>
    kubeconfig?.withRoot ? kubeconfig.trust : [],
  );
  const rootless = [...new Set(wanted)].filter((name) => {
    const { active = "" } = state.authorities.get(name) ?? {};
    return state.cas.has(active) && !rootOf(state, active).isSelfSigned && parentOf(spec.authorities.get(name));
  });
  const accept = command(["ca", "accept", "CA_FILE", "--root", "FILE"], { bare: true });
  return rootless.map((name) => `State lacks the root above ${name}, so no kubeconfig has it. Give it: ${accept}`);
}

function hierarchyWarnings({ spec, before, command }: Facts): string[] {
  const parents = new Set([...spec.authorities.values()].map((each) => parentOf(each)?.authority));
  const exposed = caKeyPlacements(spec).find(({ authority }) => parents.has(authority));
  const listed = new Set(asList(before?.vars.get(spec.fleet.list)).map(nameOf));
  const left = [...(before?.authorities.keys() ?? [])].filter((name) => {
    const [, member = ""] = name.split("/");
    return listed.has(member) && !spec.members.has(member);
  });
  const revoke = command(["revoke", left.length > 1 ? "NAME" : left.join()]);
  return [
    ...(exposed
      ? [`The Secret ${exposed.secret} holds the key of ${exposed.authority}, which can make any CA under it.`]
      : []),
    ...(left.length > 0
      ? [`The CA of ${some(left)} is off the list, and works while its root is trusted. To end that: ${revoke}`]
      : []),
  ];
}

function folderWarnings(_: Facts, { outDir, certDir }: Draft): string[] {
  return [...(outDir?.warnings ?? []), ...(certDir?.warnings ?? [])];
}

export function warningsOf(facts: Facts, draft: Draft, planOptions: PlanOptions): string[] {
  // An undo has warnings of its own, and none of these would still hold after it.
  if (isGivenBack(facts.spec)) return [];
  return [
    expiryWarnings,
    leafWarnings,
    renewalWarnings,
    unwrittenWarnings,
    departureWarnings,
    leftoverWarnings,
    userWarnings,
    moveWarnings,
    profileWarnings,
    startsAsWarnings,
    mirrorWarnings,
    installerWarnings,
    keyWarnings,
    parentWarnings,
    rootWarnings,
    hierarchyWarnings,
    folderWarnings,
  ].flatMap((check) => check(facts, draft, planOptions));
}
