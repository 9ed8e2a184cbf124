// Locking out every earlier credential of one name: a new user, new CAs, or both, and then the proof.
import { CertgenError, explain, fail } from "../../errors.js";
import { checkMemberNames, leaveBehind } from "../../pipeline/fleet/enlist.js";
import { Install } from "../../pipeline/install.js";
import type { Settings } from "../../pipeline/settings.js";
import { requireReachable } from "../../pipeline/sources.js";
import { ClosedGate, runSteps, type Step } from "../../pipeline/steps.js";
import {
  type RevocationMethod,
  revocationMethodOf,
  rotationsFor,
  underOutsideRoot,
  undocumentedCas,
} from "../../plan/revocation/method.js";
import { handOutSteps, peoplesKubeconfigs } from "../../plan/rotation/people.js";
import { baseOf, nextGeneration } from "../../profile/generations.js";
import { isForHosts, keptSecretsOf } from "../../profile/spec.js";
import { NO_HOLDERS } from "../../report/holders.js";
import { isSameCertificate, type KnownCertificate, knownCertificates } from "../../state/history.js";
import { type Revocation, trustIn } from "../../state/state.js";
import { heldCredential, readClusters, type RevokeContext, type RevokeOutcome } from "./context.js";
import { beginRevocation, unfinishedRevocation } from "./progress.js";
import { prove } from "./proof.js";
import { clustersOf, consumersOf, deleteJoinTokens, renamePlan, renameSteps } from "./rename.js";
import { rotateUntilDistrusted, rotationAdvice, stepsByHand } from "./rotate.js";
import { findTarget, findUser } from "./target.js";
import type { RevokeReport, RevokeRequest } from "./types.js";
import { revokeUser } from "./user.js";

const ENDS_KUBECONFIGS = "Kubeconfigs that people hold stop working during this rotation.";
const RESUMES = "This finishes an earlier revocation. If its new certificate has leaked too, revoke again afterwards.";

function certificatesOf({ before, spec, now, target }: RevokeContext): KnownCertificate[] {
  return knownCertificates(before, spec, now, (name) => name === target.name);
}

/** Takes no step, and leaves the certificate that is in use alone. */
function check(given: RevokeContext, { rename }: RevocationMethod): Promise<RevokeOutcome> {
  const { before, target, install } = given;
  const { old, distrusted } = before.revocations?.[target.name] ?? {};
  const retired = target.certificate ? undefined : trustIn(before, target.name)?.retired;
  const covers = ({ state }: KnownCertificate): boolean => state !== "current";
  if (!retired?.length && !certificatesOf(given).some(covers))
    fail(
      "usage",
      `${target.name} has no earlier credential that certgen knows of.`,
      `To revoke the one that is in use: ${install.settings.command(["revoke", target.name])}`,
      "--check",
    );
  return prove(given, { covers, rename, old, distrusted: distrusted ?? retired ?? [] });
}

/** Someone who runs the command again to check it must not take the answer for a failure, and rotate again. */
function rotationPlan(given: RevokeContext, why: string, rotations: readonly string[]): string[] {
  const states = certificatesOf(given).map(({ state }) => state);
  const isClean = states.includes("revoked") && !states.includes("superseded") && states.includes("current");
  const proof = given.install.settings.command(["revoke", given.target.name, "--check"]);
  return [
    `No binding can stop it: ${why}.`,
    ...(isClean
      ? [
          `By the state, its earlier certificates are locked out already. Go on only if the current one has leaked. To prove that they are: ${proof}`,
        ]
      : []),
    ...rotations.map((each) => `Rotate ${each}, and restart what that needs.`),
  ];
}

/** The rest of a dry run needs no cluster. */
function unknownCost(error: unknown): string[] {
  if (!(error instanceof CertgenError) || error.code !== "cluster") throw error;
  return [`What that restarts is not known. ${explain(error)}`];
}

async function takeSteps(
  given: RevokeContext,
  way: RevocationMethod,
  rotations: readonly string[],
  begun: Revocation | undefined,
): Promise<RevokeOutcome> {
  const { install, spec, before, target, request } = given;
  const { rename, why } = way;
  const opening = begun ? [RESUMES] : [];
  const rotating = why !== undefined && rotations.length > 0 ? rotationPlan(given, why, rotations) : [];
  const people = peoplesKubeconfigs(spec, rotations).length > 0 ? [ENDS_KUBECONFIGS] : [];
  const known = certificatesOf(given);
  // What this revocation issues is not what it revokes.
  const earlier = known.filter(({ state }) => state !== "current" || !begun);
  const covers = (each: KnownCertificate): boolean =>
    each.reason === "unrecorded" || earlier.some((other) => isSameCertificate(each, other));

  if (rotations.length > 0 && isForHosts(spec)) {
    if (!request.dryRun) await beginRevocation(given, { distrusted: way.distrusted });
    return { plan: [...opening, ...rotating, ...people], next: stepsByHand(given, rotations) };
  }
  if (rotations.length > 0 && (request.dryRun || !request.auto)) {
    const costs = request.auto ? await rotateUntilDistrusted(given, way.distrusted).catch(unknownCost) : [];
    return { plan: [...opening, ...rotating, ...costs, ...people], next: rotationAdvice(given, rotations) };
  }
  if (rename === undefined && rotations.length === 0) {
    if (!begun && known.every(({ state }) => state === "expired"))
      return { plan: ["No certificate of that name works any more."], finished: true };
    const plan = ["Its CA has been dropped, so no step is left."];
    return request.dryRun
      ? { plan }
      : { plan, ...(await prove(given, { ...way, covers, old: begun?.old ?? heldCredential(given) })) };
  }

  const own = rename && rotations.length === 0 ? clustersOf(spec, rename) : undefined;
  const leaving = own ? (request.leaveBehind ?? []) : [];
  checkMemberNames(leaving, own?.holding ?? [], "--leave-behind");
  await leaveBehind(install, leaving, request.dryRun);
  const first = await readClusters(
    own ? install.within([...own.granting, ...own.holding]) : install,
    rename !== undefined,
  );
  requireReachable(
    first.report.clusters.filter(({ name }) => (own ? !leaving.includes(name) : name === spec.defaultCluster)),
    own && "Nothing was written.",
  );
  // A confirmation that was meant for an earlier attempt is not about the Secret that this one makes.
  const confirmed = before.revocations?.[target.name] && !begun ? [] : request.confirmed;
  const stepsTo = (user: string): Step[] => (rename ? renameSteps(given, rename, user, first, confirmed) : []);
  const planFor = async (user: string): Promise<string[]> => [
    ...opening,
    ...(rename ? await renamePlan(given, rename, stepsTo(user), first) : []),
    ...(rotating.length > 0 ? rotating : ["No CA changes."]),
  ];
  const wanted = {
    old: heldCredential(given),
    successor: rename && nextGeneration(rename.certificate.cn),
    distrusted: way.distrusted,
  };
  if (request.dryRun) {
    const user = begun?.successor ?? wanted.successor ?? "";
    // The real run draws another mark.
    const shown = begun ? user : `${baseOf(user)}:g…`;
    return { plan: (await planFor(user)).map((line) => line.replace(user, () => shown)) };
  }

  if (rename && !begun) await deleteJoinTokens(given, rename);
  const { old, successor = "", distrusted = [] } = await beginRevocation(given, wanted);
  const announced = await planFor(successor);
  // The rotation itself says whom it locks out.
  for (const line of announced) install.log.tell(line);
  const plan = [...announced, ...people];
  try {
    await runSteps(stepsTo(successor), { state: before, taken: [] });
  } catch (error) {
    if (!(error instanceof ClosedGate)) throw error;
    return { plan, unproved: [error.message], next: [...error.unmet] };
  }
  await rotateUntilDistrusted(given, distrusted);

  const { unproved = [], next = [], ...proof } = await prove(given, { covers, rename, distrusted, old });
  const kept = rename ? keptSecretsOf(spec, target.name) : [];
  const isUnused =
    rename &&
    kept.length === 0 &&
    rename.holders.length > 0 &&
    consumersOf(rename, first).length === 0 &&
    !first.plan.agents.some(({ certificate }) => certificate.id === target.name);
  const after = await install.readExisting();
  return {
    ...proof,
    plan,
    unproved: [
      ...(isUnused
        ? [`No workload was seen to mount ${target.name}. Whatever uses it needs the new certificate now.`]
        : []),
      ...unproved,
    ],
    next: [
      ...next,
      ...kept.map((secret) => `The Secret ${secret} has the new kubeconfig.`),
      ...handOutSteps({ ...after, state: after.before, command: install.settings.command }, rotations),
    ],
  };
}

async function revokeComponent(given: RevokeContext): Promise<RevokeOutcome> {
  const { before, target, request } = given;
  const begun = unfinishedRevocation(given, before);
  const least = revocationMethodOf(given, before, target, begun);
  const doubted =
    request.auto && !least.why && !target.name.includes("/") ? undocumentedCas(given, before, target.name) : [];
  const way =
    doubted.length > 0 ? { ...least, distrusted: doubted, why: "the history may lack a certificate of it" } : least;
  const rotations = request.check ? [] : rotationsFor(before, way.distrusted);
  const [outside] = underOutsideRoot(given.spec, before, rotations);
  if (outside !== undefined)
    fail(
      "rotation",
      `Every cluster trusts the root above ${outside}, and so takes the old CA of ${target.name} after any rotation under that root. Nothing was written.`,
      `Move to a root of certgen's own, by leaving out the signedBy of ${outside}. With a bundled profile: ${given.install.settings.command(["revoke", target.name, "--auto", "--set", "signedBy=none"], { bare: true })}`,
    );
  const outcome = await (request.check ? check(given, way) : takeSteps(given, way, rotations, begun));
  return { way: way.why === undefined ? "binding" : "rotation", rotations, ...outcome };
}

export async function revoke(settings: Settings, request: RevokeRequest): Promise<RevokeReport> {
  if (request.check && request.auto) fail("usage", "--check takes no step.", "Leave out --auto.");
  const install = await Install.open(settings);
  const snapshot = await install.readExisting();
  const { spec, before, now } = snapshot;
  const target = request.removesUser
    ? findUser(spec, before, request.name)
    : await findTarget(install, snapshot, before, request.name);
  const given = { install, spec, before, now, target, request };
  const outcome = await (target.user === undefined ? revokeComponent(given) : revokeUser(given, target.user));
  return {
    name: target.name,
    way: "binding",
    rotations: [],
    plan: [],
    finished: false,
    trials: [],
    unproved: [],
    leftovers: NO_HOLDERS,
    next: [],
    ...outcome,
  };
}
