// The one pipeline: read, plan, issue and verify, render, store, and write to the sinks.
import { basename } from "node:path";
import { CertgenError, fail } from "../errors.js";
import { followLinks, isInside } from "../files/read.js";
import type { Survey } from "../inventory/inventory.js";
import type { Plan } from "../plan/draft.js";
import type { Facts, PlanOptions, PlanRefusal, Snapshot } from "../plan/facts.js";
import { fileLines } from "../plan/files/report-lines.js";
import type { AgentMoves } from "../plan/fleet/report.js";
import { staleState } from "../plan/guards/stale-state.js";
import { makeComparison, makePlan, withVars } from "../plan/plan.js";
import { withInheritedTrust } from "../plan/trust/authority-bindings.js";
import { renewedIds, returningOwners } from "../plan/trust/forced-renewals.js";
import { whyIssued } from "../plan/trust/leaves.js";
import { costOf } from "../plan/workloads/rollout.js";
import { withGenerations } from "../profile/generations.js";
import { isGivenBack, type Spec } from "../profile/spec.js";
import { productOf, renderOutputs } from "../render/outputs.js";
import { checkFileNames, listPemFiles } from "../render/pem-files.js";
import { costLines } from "../report/cost.js";
import { mergeReports } from "../report/merge.js";
import type { Report } from "../report/report.js";
import { readCertDir } from "../sinks/cert-dir.js";
import { readOutDir } from "../sinks/out-dir.js";
import type { RenderedOutputs } from "../sinks/product.js";
import { readRecordFile } from "../sinks/record.js";
import { writeFiles } from "../sinks/write-files.js";
import { withReplaced } from "../state/history.js";
import { emptyState, type State } from "../state/state.js";
import type { ClusterWrites } from "./apply-to-clusters.js";
import { CaIssuer } from "./ca-issuance.js";
import type { Install } from "./install.js";
import { collectAnswers, IssuanceCache } from "./issuance.js";
import { Issuers } from "./issuers.js";
import type { FileSinks, Job } from "./job.js";
import { clustersReport, filesReport } from "./outcome.js";
import { withRecipients } from "./recipients.js";
import { hasSource, lookForInstall, observerOf, survey, surveyMirrors, warnOfUnread } from "./sources.js";

export interface Reconciled {
  readonly facts: Facts;
  readonly plan: Plan;
  /** As stored. If the run stopped after the plan, as planned. */
  readonly state: State;
  readonly report: Report;
  readonly moves?: AgentMoves;
}

/** What lasts from one attempt to the next, when another run commits first. */
interface Progress {
  readonly issuanceCache: IssuanceCache;
  /** Once state is stored, the job's edit and renewals are in it, and must not be made again. */
  stored: boolean;
}

function certDirOf({ certDir, certFiles, certLayout, isCertDirRemembered }: FileSinks, spec: Spec): Facts["certDir"] {
  if (!certDir && (certFiles ?? certLayout))
    fail("usage", "It needs a folder.", "Add --cert-dir DIR.", certFiles ? "--cert-files" : "--cert-layout");
  if (!certDir) return undefined;
  const asked = { root: certDir, only: certFiles, layout: certLayout, isRemembered: isCertDirRemembered === true };
  const listing = readCertDir(asked, spec.name, (choice) => listPemFiles(spec, choice).map(({ name }) => name));
  checkFileNames(spec, listing, certFiles ?? []);
  return listing;
}

/** Even with no manifests to write, the output is where lost state shows. */
function outDirOf({ includes }: Install, files: FileSinks, { spec, before }: Snapshot): Facts["outDir"] {
  if (!files.manifests && before !== undefined) return undefined;
  const listing = readOutDir(files.outDir, spec.name, before ? includes : () => true);
  const isUnnamed = files.output !== undefined && files.output.outDir === undefined && !isInside(".", files.outDir);
  // A link can come with a repository, and must not say where the keys of a running install go.
  if (before && isUnnamed && !listing.stamps.some(({ install }) => install === before.id))
    fail(
      "usage",
      `It is a link to ${followLinks(files.outDir)}, outside this folder.`,
      `If the keys are to go there, pass --out-dir ${files.outDir}`,
      files.outDir,
    );
  return listing;
}

/** Only a job that is about agents, or has some to keep, asks for them. */
async function withFleet(install: Install, { spec, before }: Snapshot, job: Job, seen: Survey): Promise<Survey> {
  const { agents } = spec;
  if (!agents || !before || job.clusters?.agents === "skip" || isGivenBack(spec)) return seen;
  if (seen.inventory.clusters.get(agents.source.cluster)?.source !== "live") return seen;
  const { checkAttached, keepsAgentOf } = await import("../plan/fleet/agents.js");
  const isKept = (name: string): boolean => keepsAgentOf(spec, name) && install.includes(name);
  const isWanted = job.surveysAll
    ? before.authorities.get(agents.authority)?.rotation !== undefined
    : [...spec.members.keys()].some(isKept);
  if (!isWanted && !job.readsFleet) return seen;
  const { readFleet } = await import("./fleet/read.js");
  const looksAt = ({ name }: { name: string }): boolean =>
    isKept(name) || (job.readsFleet === true && !spec.members.has(name));
  const fleet = await readFleet(install, { ...spec, agents }, before, looksAt);
  checkAttached({ ...spec, agents }, before, fleet);
  return { ...seen, fleet };
}

async function readFacts(
  install: Install,
  snapshot: Snapshot,
  job: Job,
  start: State,
  renew: ReadonlySet<string>,
): Promise<Facts> {
  const { spec, before, record } = snapshot;
  const { sources } = job;
  const files = job.files && install.recalling(job.files, before);
  const [sourced, whole] = [hasSource(sources), job.clusters !== undefined || job.surveysAll === true];
  const lookout = sourced && !whole && before === undefined ? await lookForInstall(install, spec, sources) : undefined;
  const seen = !sourced
    ? undefined
    : whole
      ? await survey(install, spec, sources, observerOf(spec, (before ?? record)?.id))
      : await surveyMirrors(install, spec, sources);
  if (seen) warnOfUnread(seen.inventory, install.log.warn);
  return {
    ...snapshot,
    profile: basename(install.profile.file),
    bundled: install.profile.bundled,
    command: install.settings.command,
    survey: seen && whole ? await withFleet(install, snapshot, job, seen) : seen,
    lookout,
    offers: await new Issuers(install, snapshot, job, seen?.inventory).offers(start, renew),
    outDir: files && outDirOf(install, files, snapshot),
    certDir: files && certDirOf(files, spec),
    recordFile: files?.record ? readRecordFile(files.record) : undefined,
  };
}

function enforce(refusal: PlanRefusal | undefined): void {
  if (refusal) throw new CertgenError(refusal);
}

async function decide(
  install: Install,
  snapshot: Snapshot,
  job: Job,
  answers: PlanOptions["answers"],
): Promise<[Facts, Plan, PlanOptions]> {
  const { spec, before, vars } = snapshot;
  const renew = renewedIds(spec, job.renew ?? [], install.settings.command);
  let start = await withRecipients(
    install.settings,
    withInheritedTrust(spec, withVars(before ?? emptyState(spec.name), vars)),
  );
  let facts = await readFacts(install, snapshot, job, start, renew);
  const returning = returningOwners(spec, before);
  if (returning.length > 0 || start.adopted !== undefined)
    start = (await import("../plan/revocation/users.js")).withUsers(facts, start, returning);
  const rotating = job.rotating?.names(facts, start) ?? [];
  if (job.edit) {
    // An edit has checks of its own, whose complaints about an old copy of state would mislead.
    enforce(staleState(facts));
    start = await job.edit(facts, start);
  }
  if (start.generations !== before?.generations) facts = { ...facts, spec: withGenerations(spec, start.generations) };
  const planOptions = {
    renew: new Set([...renew, ...returning.map(({ id }) => id)]),
    answers,
    rotating,
    manifests: job.files?.manifests === true,
    clusters: job.clusters,
    includes: install.includes,
  };
  const compared = job.mode === "compare" && before === undefined ? facts.survey?.inventory : undefined;
  let plan = await (compared ? makeComparison(facts, compared, planOptions) : makePlan(facts, start, planOptions));
  // CAs are signed again once nothing refuses the run, and the plan is then made from what their parents have given.
  const due = job.mode === "write" && !plan.refusal ? plan.cas.flatMap(({ renewal }) => renewal ?? []) : [];
  if (due.length > 0) {
    const renewals = await new CaIssuer(install, snapshot).renewAll(job.asking ? due : [], plan.state);
    plan = await makePlan(facts, start, { ...planOptions, renewals });
  }
  return [{ ...facts, spec: plan.spec }, plan, planOptions];
}

async function store(
  install: Install,
  job: Job,
  { before, spec, survey }: Facts,
  plan: Plan,
  product: RenderedOutputs,
  onStored: () => void,
): Promise<void> {
  const { state } = product;
  const sawHost = survey?.inventory.clusters.get(spec.defaultCluster)?.source === "live";
  const named = job.files && { ...job.files, host: sawHost ? install.contexts.host : undefined };
  // With nothing to do it takes no lock, so not even a folder's time changes.
  const isIdle = state === before && plan.fileChanges.length === 0;
  if (isIdle && !(named && install.rememberedFlags?.isOutdated(named))) return install.store.sweep(state);
  install.settings.connections.beforeWrite?.();
  const committing = install.store.commit(before, state, async (fence) => {
    onStored();
    await writeFiles(plan.fileChanges, product, fence);
    if (named) install.rememberedFlags?.keep(named);
  });
  await committing.catch((error: unknown) => {
    // State that may only be read still serves a run that changes nothing in it.
    if (!isIdle || !(error instanceof CertgenError) || error.code !== "file") throw error;
  });
}

async function attempt(
  install: Install,
  snapshot: Snapshot,
  job: Job,
  answers: PlanOptions["answers"],
  progress: Progress,
): Promise<Reconciled> {
  const [facts, plan, planOptions] = await decide(install, snapshot, job, answers);
  const { spec, before, now } = facts;
  if (job.mode !== "compare") enforce(plan.refusal);
  for (const warning of plan.warnings) install.log.warn(warning);
  const lines =
    job.files && !job.clusters ? await fileLines(facts, plan, planOptions, job.files.listUnchanged ?? true) : [];
  const reportOf = async (delivery?: ClusterWrites): Promise<Report> =>
    job.clusters ? clustersReport(facts, plan, delivery) : filesReport(facts, plan, lines, install.includes);
  if (job.mode !== "write") return { facts, plan, state: plan.state, report: await reportOf() };
  if (job.clusters?.restart && !job.clusters.announced)
    for (const line of costLines(costOf(plan.restarts))) install.log.tell(line);

  const issued = await progress.issuanceCache.make(
    plan,
    new Issuers(install, snapshot, job),
    new CaIssuer(install, snapshot),
    now,
  );
  const rendering =
    issued === plan.state
      ? plan.rendering
      : await renderOutputs(spec.outputs, issued, issued.revision, { planned: plan.rendering });
  const reasons = new Map(plan.leaves.map((step) => [step.certificate.id, step]));
  const recorded = (next: State): State => withReplaced(before, next, spec, (id) => whyIssued(reasons.get(id)), now);
  const state = issued === before ? before : recorded({ ...issued, outputs: rendering.outputs });
  const product = productOf(spec, state, rendering, facts.certDir ?? {});
  await store(install, job, facts, plan, product, () => {
    progress.stored = true;
    progress.issuanceCache.clear();
    job.onStored?.();
  });
  if (job.clusters === undefined) return { facts, plan, state, report: await reportOf() };
  const { applyToClusters } = await import("./apply-to-clusters.js");
  const delivery = await applyToClusters(install, facts, { spec, plan, product, rendering }, job.clusters, job.signal);
  return { facts, plan, state, report: await reportOf(delivery), moves: delivery.moves };
}

async function pass(install: Install, job: Job, answers: PlanOptions["answers"]): Promise<Reconciled> {
  const progress = { issuanceCache: new IssuanceCache(), stored: false };
  if (job.record !== undefined) return attempt(install, await install.read(job.record), job, answers, progress);
  if (job.assumed) return attempt(install, install.snapshot(job.assumed), job, answers, progress);
  return install.transact((snapshot) =>
    attempt(install, snapshot, progress.stored ? followUp(job) : job, answers, progress),
  );
}

function followUp(job: Job): Job {
  return { ...job, edit: undefined, rotating: undefined, renew: [] };
}

function warnOfStateInOutput({ store: { place }, log }: Install, { files }: Job): void {
  if (files && isInside(files.outDir, place))
    log.warn(
      `The state lies inside the output folder. Removing ${files.outDir} would lose the CAs: use another --state.`,
    );
}

/** If agents have moved to new user names, a second pass takes the old ones out of the bindings. */
async function passAndUnbind(install: Install, job: Job): Promise<Reconciled> {
  const first = await pass(install, job, new Map());
  const home = first.facts.spec.agents?.source.cluster;
  if (!first.moves?.hasEndedUsers || home === undefined) return first;
  const clusters = { only: job.clusters?.only, agents: "skip" } as const;
  const { state, report } = await pass(install.within([home]), { ...followUp(job), clusters }, new Map());
  const failed = report.clusters.find(({ name, status }) => name === home && status === "unreachable");
  const statuses = first.report.clusters.map((each) => (each.name === home ? (failed ?? each) : each));
  return { ...first, state, report: { ...first.report, clusters: statuses } };
}

/** If the first pass leaves requests with a cluster's signer, a second takes in the answers. A refusal is stored, then thrown. */
export async function reconcile(install: Install, job: Job): Promise<Reconciled> {
  warnOfStateInOutput(install, job);
  const first = await passAndUnbind(install, job);
  if (job.mode !== "write" || !job.asking || !first.plan.leaves.some(({ action }) => action === "pending"))
    return first;
  const answers = await collectAnswers(first.plan, first.state, new Issuers(install, first.facts, job), install.log);
  const second = await pass(install, followUp(job), answers);
  const [fault, ...others] = [...answers.values()].flatMap((answer) =>
    answer.kind === "refused" || (answer.kind === "pending" && answer.overdue) ? answer : [],
  );
  for (const { message, remedy } of others) install.log.warn(`${message} ${remedy}`);
  if (fault) fail("signer", fault.message, fault.remedy);
  return {
    ...second,
    facts: { ...second.facts, before: first.facts.before },
    report: mergeReports(first.report, second.report),
  };
}
