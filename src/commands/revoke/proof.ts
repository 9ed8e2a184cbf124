// The evidence that a name's earlier credentials open nothing. Whatever is not shown counts against it.
import { deliveryKind } from "../../fleet/delivery.js";
import { Inventory } from "../../inventory/inventory.js";
import type { Reconciled } from "../../pipeline/reconcile.js";
import { requireReachable } from "../../pipeline/sources.js";
import { readCertificate } from "../../pki/certificate.js";
import { bindingClusters, type Grant } from "../../plan/revocation/grants.js";
import { type Rename, rotationsFor, undocumentedCas } from "../../plan/revocation/method.js";
import {
  credentialStatusOf,
  harmlessRules,
  hasSeenAllBindings,
  type JudgedCertificate,
  logsIn,
} from "../../plan/revocation/openings.js";
import { laggingObjects } from "../../plan/rotation/gate.js";
import { trustNameOf } from "../../plan/trust/authority-bindings.js";
import { baseOf, isRetired } from "../../profile/generations.js";
import { isForHosts } from "../../profile/spec.js";
import { NO_HOLDERS } from "../../report/holders.js";
import { agentRecord } from "../../state/agents.js";
import { keyPairOf, type KnownCertificate, knownCertificates, trustersOf, whyNoBinding } from "../../state/history.js";
import type { KeyAndCertificate, State } from "../../state/state.js";
import { day } from "../../text/time.js";
import { some } from "../../text/words.js";
import { readClusters, type RevokeContext, type RevokeOutcome } from "./context.js";
import { findLeftovers } from "./leftovers.js";
import { concludeRevocation } from "./progress.js";
import { clustersOf } from "./rename.js";
import { type Review, type TrialContext, tryDistrusted, tryRetiredUser } from "./trials.js";
import { latestOf } from "../../state/renewals.js";
import { lineageOf } from "../../profile/spec.js";

const PATIENCE = 10_000;
const PAST = "What was read or changed with the old credential is not undone.";

export interface Claim {
  /** Whether this is one of the certificates that are to be locked out. */
  readonly covers: (certificate: KnownCertificate) => boolean;
  readonly rename?: Rename | undefined;
  /** For a user, who gets no new name: the bindings that it had. */
  readonly grants?: readonly Grant[];
  /** The CAs or keys that were dropped for it. */
  readonly distrusted: readonly string[];
  readonly old: KeyAndCertificate | undefined;
}

interface Evidence {
  readonly trials: readonly Review[];
  /** Each keeps it from counting as revoked, and says what would help. */
  readonly doubts: readonly string[];
  readonly caveats: readonly string[];
}

const NONE: Evidence = { trials: [], doubts: [], caveats: [] };

function isCredential({ serial }: KnownCertificate, old: KeyAndCertificate | undefined): boolean {
  return old !== undefined && readCertificate(old.cert)?.serial === serial;
}

/** What state itself shows to be still good. */
function workingCertificates(
  { install, target }: RevokeContext,
  state: State,
  earlier: readonly JudgedCertificate[],
): string[] {
  const again = `To lock that out: ${install.settings.command(["revoke", target.name])}`;
  return earlier
    .filter((each) => each.state !== "expired" && (trustersOf(state, each.ca).length > 0 || keyPairOf(state, each)))
    .filter((each) => !isRetired(state.generations, each.cn) || whyNoBinding(state, each))
    .slice(-1)
    .map(({ notAfter }) => `An earlier certificate of ${target.name} still works, until ${day(notAfter)}. ${again}`);
}

async function userEvidence(
  given: RevokeContext,
  context: TrialContext,
  { rename, old, grants = rename?.grants }: Claim,
  earlier: readonly JudgedCertificate[],
): Promise<Evidence> {
  const { facts, state } = context.run;
  const { spec } = facts;
  const { name } = given.target;
  const retired = earlier.filter((each) => isRetired(state.generations, each.cn) && logsIn(facts, state, each));
  const tried = retired.find((each) => isCredential(each, old) && each.state !== "expired");
  const identity = tried ?? retired.at(-1);
  if (identity === undefined) return NONE;
  const reviews = bindingClusters(spec)
    .filter(given.install.includes)
    .filter((cluster) => !grants?.length || grants.some((grant) => grant.cluster === cluster))
    .map((cluster) =>
      tryRetiredUser(context, cluster, {
        identity,
        old: tried && old,
        grants: grants?.filter((grant) => grant.cluster === cluster) ?? [],
        limits: harmlessRules(spec, identity),
      }),
    );
  const trials = (await Promise.all(reviews)).flat();
  const { command } = given.install.settings;
  const rotation = `Only a new CA settles it: ${command(["rotate-ca", identity.authority, "--auto"])}`;
  const hasGap = undocumentedCas(facts, state, name).length > 0;
  const gap = `The history does not reach back to the start of this install. If ${name} was ever in system:masters, or had another name, that certificate STILL WORKS.`;
  // A component can come from a profile that had it in that group. A member's subject is the same under all of ours.
  const isMember = name.includes("/");
  return {
    trials,
    doubts: [
      ...(trials.length === 0 ? ["No server was asked what the old user may do."] : []),
      ...(hasSeenAllBindings(spec, facts.survey?.inventory ?? new Inventory())
        ? []
        : [
            `Not every role and binding in ${some(bindingClusters(spec))} could be listed. Grant list on all four kinds.`,
          ]),
      ...trials.flatMap(({ server, isIncomplete }) =>
        isIncomplete ? `${server} has an authorizer that does not say what it allows. ${rotation}` : [],
      ),
      ...(hasGap && !isMember ? [`${gap} ${rotation}`] : []),
    ],
    caveats: [
      "While its CA is trusted, the old certificate still logs in, with what Kubernetes gives every user.",
      ...(hasGap && isMember ? [`${gap} ${rotation}`] : []),
    ],
  };
}

/** Whether a workload mounts its Secrets, so that certgen has seen to their readers. */
function isMounted({ plan }: Reconciled, name: string): boolean {
  return plan.consumers.some(({ mounts }) => mounts.some(({ output }) => output && trustNameOf(output.holds) === name));
}

async function trustEvidence(
  { target, install }: RevokeContext,
  context: TrialContext,
  distrusted: readonly string[],
  old: KeyAndCertificate | undefined,
): Promise<Evidence> {
  const { run } = context;
  const { facts, state } = run;
  const { command } = install.settings;
  const open = rotationsFor(state, distrusted);
  if (open.length > 0)
    return {
      ...NONE,
      doubts: open.map((each) => `${each} still trusts it. To go on: ${command(["rotate-ca", each, "--auto"])}`),
    };
  const names = [...state.authorities, ...state.keyPairs].flatMap(([each, { retired = [] }]) =>
    distrusted.some((id) => retired.includes(latestOf(state, id))) ? each : [],
  );
  if (names.length === 0 || facts.survey === undefined) return NONE;
  const tried = await Promise.all(names.map(async (each) => (old ? tryDistrusted(context, each, old) : [])));
  const unseen = names.filter((each, index) => tried[index]?.length === 0 && !isMounted(run, each));
  const own = target.certificate?.authority ?? target.name;
  const unmounted = `No workload was seen to mount the Secrets of ${some(unseen)}, so none was restarted. The old credential works until you give their servers the new files, and restart them.`;
  const isOwnUnseen = unseen.includes(own) || unseen.length === names.length;
  const lagging = await laggingObjects({
    ...facts,
    state,
    survey: facts.survey,
    names: names.flatMap((each) => lineageOf(facts.spec.authorities, each)),
  });
  const trials = tried.flat();
  return {
    trials,
    doubts: [
      ...(lagging.length > 0
        ? [`The new CA is not in use everywhere: ${some(lagging, 3)}. Run: ${command(["apply", "--restart"])}`]
        : []),
      ...(isOwnUnseen ? [unmounted] : []),
    ],
    caveats: [
      ...(unseen.length > 0 && !isOwnUnseen ? [unmounted] : []),
      ...(trials.length === 0
        ? ["The old credential was tried on no server: certgen lacks its key, or knows no server that it can ask."]
        : []),
    ],
  };
}

/** A delivery through the API that the old key worked in proves nothing against whoever held that key. */
function agentEvidence({ install, target }: RevokeContext, { facts: { spec }, state }: Reconciled): Evidence {
  const { member = "", cn } = spec.certificates.get(target.name) ?? {};
  const { delivery, component } = spec.agents ?? {};
  if (target.name !== `${component ?? ""}/${member}`) return NONE;
  const { exposed, running } = agentRecord(state, member);
  const command = (...words: string[]): string => install.settings.command(words, { bare: true });
  const tokens = `The old key could read ${member}'s own administrator token, which can read the new key there. To replace it, from a machine that reaches that member: ${command("token", "push", "--member", member, "--pull", "--ttl", "24h", "--force")}`;
  const caveats = running === undefined ? [] : [tokens];
  if (delivery === undefined || exposed === undefined || exposed.user !== cn) return { ...NONE, caveats };
  const window = exposed.seconds === undefined ? "until a later run" : `for ${exposed.seconds} s`;
  const doubt = `Its new key went in a ${deliveryKind(delivery)}, which the old key could read ${window}, so a thief may have the new one too. To avoid that, revoke it again with --context ${member}=CONTEXT. Or revoke it with --leave-behind ${member}, and carry its Secret there: ${command("readmit", member, "--print")}`;
  return { trials: [], doubts: [doubt], caveats };
}

async function evidenceFromClusters(given: RevokeContext, claim: Claim): Promise<[Evidence[], JudgedCertificate[]]> {
  const { install, spec, before, target } = given;
  const { rename, covers, old } = claim;
  // A new name alone must not wait for a host that is down.
  const known = knownCertificates(before, spec, given.now, (name) => name === target.name);
  const isByName =
    known.every((each) => !covers(each)) || known.some((each) => covers(each) && logsIn(given, before, each));
  const holding = rename ? clustersOf(spec, rename).holding : claim.grants && [];
  const isNarrow = holding && (isByName || !rename) && claim.distrusted.length === 0;
  const concerned = isNarrow ? install.within([...bindingClusters(spec), ...holding]) : install;
  const run = await readClusters(concerned, true);
  const { facts, state, report } = run;
  requireReachable(report.clusters.filter(({ name }) => !spec.members.has(name)));
  const inventory = facts.survey?.inventory ?? new Inventory();
  const { certificates, openings } = credentialStatusOf(facts, state, inventory);
  const earlier = certificates.filter((each) => each.name === target.name && covers(each));
  const users = new Set(earlier.map(({ cn }) => baseOf(cn)));
  const open = openings.filter(({ subject, admits }) => users.has(baseOf(subject)) || earlier.some(admits));
  const context = {
    run,
    clusters: await install.clusters(facts.spec, state),
    clock: install.settings.clock,
    patience: open.length > 0 ? 0 : PATIENCE,
  };
  const user = await userEvidence({ ...given, install: concerned }, context, claim, earlier);
  const dropped = earlier.flatMap(({ ca, state: standing }) =>
    standing === "expired" || trustersOf(state, ca).length > 0 ? [] : ca,
  );
  const distrusted = claim.distrusted.length > 0 || user !== NONE ? claim.distrusted : dropped;
  // One from a CA that is still trusted logs in, and is stopped by its name alone.
  const isOldDropped = earlier.some((each) => isCredential(each, old) && trustersOf(state, each.ca).length === 0);
  const trust = await trustEvidence(given, context, distrusted, isOldDropped ? old : undefined);
  const found = {
    ...NONE,
    trials: open.map(({ cluster, message, remedy }) => ({
      server: cluster,
      refused: false,
      answer: `${message}. ${remedy.slice(0, -1)}`,
    })),
    doubts: workingCertificates(given, state, earlier),
  };
  const judged = certificates.filter((each) => users.has(baseOf(each.cn)) && trustersOf(state, each.ca).length > 0);
  return [[user, trust, found, agentEvidence(given, run)], judged];
}

/** Hosts outside Kubernetes cannot be asked, so the evidence is the gates that their rotation has passed. */
function evidenceFromState(given: RevokeContext, { covers, distrusted }: Claim): Evidence {
  const { spec, now, before, target } = given;
  const { certificates } = credentialStatusOf({ spec, now }, before, new Inventory(), (name) => name === target.name);
  return {
    trials: [],
    doubts: [
      ...rotationsFor(before, distrusted).map((each) => `${each} still trusts it.`),
      ...workingCertificates(given, before, certificates.filter(covers)),
    ],
    caveats: [
      "The old credential was tried on no server. A host refuses it once it has the files of the stage drop, and has restarted.",
      "Certificates from the new CA still work. If one of those has leaked, run this again.",
    ],
  };
}

export async function prove(given: RevokeContext, claim: Claim): Promise<RevokeOutcome> {
  const { install, spec, target, request } = given;
  const [evidence, judged] =
    !isForHosts(spec) || target.user
      ? await evidenceFromClusters(given, claim)
      : [[evidenceFromState(given, claim)], []];
  const trials = evidence
    .flatMap((each) => each.trials)
    .map(({ server, refused, answer }) => ({ server, refused, answer }));
  const doubts = evidence.flatMap((each) => each.doubts);
  const finished = doubts.length === 0 && trials.every(({ refused }) => refused);
  const proofs = {
    proved: finished ? judged.filter(({ state }) => state === "revoked") : [],
    disproved: judged.filter(({ revoked, openings }) => revoked && openings.length > 0),
  };
  if (!request.dryRun) await concludeRevocation(given, finished, proofs);
  const again = `Then check again: ${install.settings.command(["revoke", target.name, "--check"])}`;
  return {
    finished,
    trials,
    unproved: [...evidence.flatMap(({ caveats }) => caveats), PAST],
    leftovers:
      isForHosts(spec) && !target.user
        ? NO_HOLDERS
        : await findLeftovers(given, claim.grants ?? claim.rename?.grants ?? []),
    next: finished ? [] : [...doubts, again],
  };
}
