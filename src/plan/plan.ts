// The plan: everything that a run will do, and every reason not to, decided before anything is made or written.
// It is a function of its arguments. It is asynchronous only because the heavy libraries load on first use.
import type { Inventory } from "../inventory/inventory.js";
import { keyOf } from "../kube/objects.js";
import { withGenerations } from "../profile/generations.js";
import type { Vars } from "../profile/vars.js";
import { caStepId } from "../report/ca-steps.js";
import { type Rendering, renderOutputs } from "../render/outputs.js";
import { pemFiles } from "../render/pem-files.js";
import type { FileChange } from "../sinks/files.js";
import { recordText } from "../state/record.js";
import { withRemoval } from "../state/removals.js";
import { emptyState, type State } from "../state/state.js";
import type { Draft, Guard, Plan } from "./draft.js";
import type { Facts, IssuanceStep, PlanOptions, PlanRefusal } from "./facts.js";
import { planCertDir } from "./files/cert-dir.js";
import { planOutDir, writeFile } from "./files/out-dir.js";
import { withRemovedMembers } from "./fleet/removal.js";
import { exceptedAfterRewiring } from "./guards/excepted.js";
import { foreignFile, foreignInstall } from "./guards/foreign.js";
import { givenBack } from "./guards/given-back.js";
import { misplacedKey } from "./guards/key-places.js";
import { lostState } from "./guards/lost-state.js";
import { unattendedMasters } from "./guards/masters.js";
import { swappedTrust } from "./guards/overwrite.js";
import { unsignable } from "./guards/signing.js";
import { staleState } from "./guards/stale-state.js";
import { changedAuthority, changedAuthorityBinding } from "./guards/trust.js";
import { removalMarks } from "./secrets/changes.js";
import type { PlannedObject } from "./secrets/objects.js";
import { planAuthorities, plannedKeys, withOrigins } from "./trust/authorities.js";
import { authorityBindingsOf, withAuthorityBindings } from "./trust/authority-bindings.js";
import { type Expected, expectedFromState } from "./trust/expected.js";
import { planIntermediates, verdictsUnder } from "./trust/intermediates.js";
import { planLeaves, withAnswers } from "./trust/leaves.js";
import { plannedProbeCertificates } from "./trust/probe-certificates.js";
import { warningsOf } from "./warnings.js";

/** In this order, so that the first to object names the cause and not a consequence. */
const GUARDS: readonly Guard[] = [
  lostState,
  staleState,
  givenBack,
  misplacedKey,
  changedAuthority,
  changedAuthorityBinding,
  swappedTrust,
  foreignInstall,
  exceptedAfterRewiring,
  unattendedMasters,
  foreignFile,
  unsignable,
];

async function firstRefusal(
  guards: readonly Guard[],
  facts: Facts,
  draft: Draft,
  planOptions: PlanOptions,
): Promise<PlanRefusal | undefined> {
  for (const guard of guards) {
    const refusal = await guard(facts, draft, planOptions);
    if (refusal) return refusal;
  }
  return undefined;
}

/** Gives the same object if the vars are those that state has. */
export function withVars(state: State, vars: Vars): State {
  return JSON.stringify([...vars]) === JSON.stringify([...state.vars]) ? state : { ...state, vars };
}

/** The next revision, unless nothing at all differs from `before`. */
function nextState(
  { spec, before, profile, bundled }: Facts,
  state: State,
  rendering: Rendering,
  makes: boolean,
): State {
  const bindings = authorityBindingsOf(spec);
  // Format 1 has no authority bindings, and is not rewritten for their sake.
  const bindingsChange = state.ties.size > 0 && bindings.some(({ holder, name }) => state.ties.get(holder) !== name);
  if (state === before && !rendering.changed && !makes && !bindingsChange) return state;
  const next = {
    ...withOrigins(spec, withAuthorityBindings(state, bindings)),
    profile,
    bundled,
    revision: state.revision + 1,
  };
  return withRemoval(
    next,
    [...state.outputs.keys()].filter((path) => !rendering.outputs.has(path)),
  );
}

/** What format 1 took away, or what was found at adoption, has no removal on record until it is pruned. */
function withFirstRemoval(facts: Facts, state: State, rendering: Rendering, objects: readonly PlannedObject[]): State {
  const pruned = objects.filter(({ change }) => change?.kind === "delete-orphan").map(({ ref }) => keyOf(ref));
  if (pruned.length === 0 || state.removals.length > 0) return state;
  return withRemoval(state === facts.before ? nextState(facts, state, rendering, true) : state, pruned);
}

/** Each template is tried once, so that a fault in it shows before a key is made for it. */
async function tryTemplates({ rendered }: Rendering, issuing: ReadonlySet<string>): Promise<void> {
  const untried = [...rendered.values()].filter(
    ({ output: { holds } }) => holds.kind === "certificate" && issuing.has(holds.certificate.id),
  );
  for (const item of new Map(untried.map((each) => [each.output.template, each])).values()) await item.objects();
}

function planRecord({ before, recordFile }: Facts, state: State): FileChange[] {
  if (recordFile === undefined || (recordFile.held?.revision === state.revision && state === before)) return [];
  return [writeFile(recordFile.target, 0o644, (product) => recordText(product.state))];
}

function onceIssued(known: Expected, issuing: ReadonlySet<string>): Expected {
  const authorities = [...known.authorities].map(
    ([name, each]) => [name, issuing.has(caStepId(name)) ? { ...each, isRenewing: true } : each] as const,
  );
  return {
    ...known,
    authorities: new Map(authorities),
    fingerprint: (id) => (issuing.has(id) ? undefined : known.fingerprint(id)),
  };
}

/** `start` is the state as it was read, with the vars and whatever else the command itself changes. */
export async function makePlan(facts: Facts, start: State, planOptions: PlanOptions): Promise<Plan> {
  const { spec, survey, command } = facts;
  const own = planAuthorities(facts, withRemovedMembers(facts, start));
  const { state: trusting, steps: cas, requests } = planIntermediates(facts, own, planOptions);
  const leaves = planLeaves(facts, trusting, planOptions, verdictsUnder(trusting, cas));
  const issuance: IssuanceStep[] = [
    ...plannedKeys(spec, trusting),
    ...requests,
    ...plannedProbeCertificates(facts, trusting),
    ...leaves.flatMap(({ makes, certificate, endsBy }) => (makes ? { kind: makes, certificate, endsBy } : [])),
  ];
  const renewing = planOptions.renewals ? [] : cas.flatMap(({ renewal }) => renewal?.name ?? []);
  const issuing = new Set([
    ...leaves.flatMap(({ makes, certificate }) => (makes === "leaf" ? certificate.id : [])),
    ...renewing.map(caStepId),
  ]);
  const answered = withAnswers(trusting, leaves);
  const rendering = await renderOutputs(spec.outputs, answered, answered.revision + 1, { issuing });
  await tryTemplates(rendering, issuing);
  const next = nextState(facts, answered, rendering, issuance.length > 0);
  const expected = onceIssued(expectedFromState(facts, next, command), issuing);

  const fleet = planOptions.clusters && survey?.fleet && (await import("./fleet/plan.js"));
  const agents = fleet ? fleet.planFleet(facts, next, issuing, planOptions) : [];
  const renamed = fleet ? fleet.withDeliveryUsers(start, next, agents, issuing, planOptions) : start;
  if (renamed !== start)
    return makePlan({ ...facts, spec: withGenerations(spec, renamed.generations) }, renamed, planOptions);

  const material = { state: next, issuance, cas, leaves, expected, rendering };
  const inventory = planOptions.clusters && survey?.inventory;
  const { objects, restarts, consumers } = inventory
    ? await (
        await import("./secrets/clusters.js")
      ).planClusters(facts, inventory, material, issuing, planOptions.clusters)
    : { objects: [], restarts: [], consumers: [] };
  const state = withFirstRemoval(facts, material.state, rendering, objects);
  const draft: Draft = {
    ...material,
    state,
    objects,
    outDir:
      facts.outDir && planOptions.manifests
        ? planOutDir(facts.outDir, state, rendering, planOptions.includes)
        : undefined,
    certDir: facts.certDir && planCertDir(facts.certDir, state, pemFiles(spec, facts.certDir, state, issuing)),
  };
  return {
    ...draft,
    refusal: await firstRefusal(GUARDS, facts, draft, planOptions),
    warnings: warningsOf(facts, draft, planOptions),
    fileChanges: [...(draft.outDir?.changes ?? []), ...(draft.certDir?.changes ?? []), ...planRecord(facts, state)],
    clusterChanges: inventory
      ? [...draft.objects.flatMap(({ change }) => change ?? []), ...removalMarks(spec, state, inventory, draft.objects)]
      : [],
    restarts: fleet ? fleet.withoutAgents(restarts, agents) : restarts,
    consumers,
    agents,
    spec,
  };
}

/** For diff with no state. There is nothing to issue from, so it only compares. */
export async function makeComparison(facts: Facts, inventory: Inventory, planOptions: PlanOptions): Promise<Plan> {
  const { spec, record } = facts;
  const state = { ...emptyState(spec.name), removals: record?.removals ?? [] };
  const rendering = await renderOutputs([], state, 0);
  const compared = await (await import("./secrets/clusters.js")).compareWithoutState(facts, inventory, state);
  const draft = {
    ...compared,
    state,
    issuance: [],
    cas: [],
    leaves: [],
    rendering,
    outDir: undefined,
    certDir: undefined,
  };
  return {
    ...draft,
    refusal: await firstRefusal(record ? [staleState, foreignInstall] : [], facts, draft, planOptions),
    warnings:
      spec.rewiring.by && spec.migration?.installer.keeps.length
        ? ["Without state, the installer's own Secrets were not compared."]
        : [],
    fileChanges: [],
    clusterChanges: [],
    agents: [],
    spec,
  };
}
