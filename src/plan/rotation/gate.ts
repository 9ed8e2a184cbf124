// Whether the last stage has taken effect everywhere. The next one is safe only then.
import { describeRef, refOf } from "../../kube/objects.js";
import { renderOutputs } from "../../render/outputs.js";
import { hasReason, type ReasonCode } from "../../report/report.js";
import { consumersOf } from "../../workloads/analysis/consumers.js";
import { strayMeshedPods } from "../../workloads/analysis/freshness.js";
import { authoritiesUnder, sharedSecretUsersOf } from "../../workloads/rewiring/shared-secret-users.js";
import type { GateResult } from "../facts.js";
import { type FileReading, judgeLooseFiles } from "../files/loose-files.js";
import { isLeftBehind } from "../fleet/readiness.js";
import { planInstallerSecrets } from "../secrets/installer-secrets.js";
import { judgeObjects, type PlannedObject, readSecrets } from "../secrets/objects.js";
import { dependsOn } from "../trust/authority-bindings.js";
import { expectedFromState } from "../trust/expected.js";
import { laggingChildren } from "../trust/hierarchy.js";
import { rolloutOf } from "../workloads/plan-rollouts.js";
import { sharedSecretUserLine } from "../workloads/rewiring.js";
import type { Rollout } from "../workloads/rollout.js";
import type { GateFacts } from "./gate-facts.js";
import { hostFiles, unseenHosts } from "./hosts.js";
import { laggingKubeconfigs, lagsOf } from "./kubeconfigs.js";
import { judgedAgents, laggingMembers, signsForMembers } from "./members.js";

const LAGGING: ReasonCode[] = ["missing", "missing-key", "unreadable", "trust", "issuer", "key-mismatch", "old-layout"];

const UNSEEN = "has not been seen to reread its Secret";
const LAGS: Record<Rollout["kind"], string> = {
  restart: "has not restarted since its Secret changed",
  "refresh-and-verify": UNSEEN,
  "refresh-volume": UNSEEN,
  await: "is still rolling",
  rewire: "is still being moved",
  partitioned: "has pods below its partition that have not restarted",
};

/** Our own way in must outlast the next stage, or we could not finish. */
function ownKubeconfigs({ spec, state, names, ownCredentials }: GateFacts): string[] {
  return [...ownCredentials].flatMap(([cluster, held]) =>
    lagsOf(spec, state, names, held).map(
      (lag) => `our own kubeconfig for ${cluster} ${lag}. Use the kubeconfig that --cert-dir writes`,
    ),
  );
}

/** The installer's Secrets must have this stage, and a workload that cannot leave them holds back only the CAs that it reads. */
function laggingInstaller({ spec, state, names, now, survey }: GateFacts): string[] {
  const view = survey.inventory.clusters.get(spec.defaultCluster);
  if (view === undefined || spec.rewiring.by === undefined) return [];
  const holders = sharedSecretUsersOf(spec, view).filter(
    (holder) =>
      holder.outcome.kind !== "skipped-ephemeral-data" ||
      authoritiesUnder(spec, state, view, holder).some((name) => names.includes(name)),
  );
  const stale = planInstallerSecrets({ spec, now, state, view }).filter(({ verdict }) =>
    hasReason(verdict, "trust", "missing"),
  );
  return [...holders.map((holder) => sharedSecretUserLine(spec, holder)), ...stale].map(
    ({ cluster, ref, verdict }) => `${describeRef(ref)} in ${cluster}: ${verdict.reasons[0]?.message ?? ""}`,
  );
}

/** `judged` are the members whose agents were seen by another way. */
function unseenClusters(
  { spec, state, names, survey, confirmed, unattended }: GateFacts,
  judged: ReadonlyMap<string, unknown>,
): GateResult {
  const holding = new Set(spec.outputs.filter(({ holds }) => dependsOn(holds, names)).map(({ cluster }) => cluster));
  const bundling = new Set(
    spec.bundleTargets.filter(({ authority }) => names.includes(authority)).map(({ cluster }) => cluster),
  );
  const listing = signsForMembers(spec, names) ? spec.fleet.source?.cluster : undefined;
  const gate: GateResult = { unmet: [], warnings: [] };
  for (const { name, status, message = "" } of survey.statuses) {
    const isExcused = confirmed.includes(name) || judged.has(name) || isLeftBehind(state, name);
    if (status === "ok" || isExcused || !(holding.has(name) || bundling.has(name) || name === listing)) continue;
    if (holding.has(name) || unattended || status === "unreachable") {
      const remedy = spec.members.has(name)
        ? ` If it has the last stage, pass --confirm-member ${name}`
        : status === "skipped"
          ? ` Pass --context ${name}=CONTEXT`
          : "";
      gate.unmet.push(`${name} was not seen: ${message.replace(/\.?$/, ".")}${remedy}`);
      continue;
    }
    if (bundling.has(name))
      gate.warnings.push(
        `The caBundles in ${name} were not checked (${message}). They must trust both CAs until the stage drop.`,
      );
    if (name === listing)
      gate.warnings.push(
        `${name} was not asked who its members are (${message}). An agent that the vars do not list must have this stage too.`,
      );
  }
  return gate;
}

export async function laggingObjects(
  facts: Pick<GateFacts, "spec" | "now" | "command" | "state" | "survey" | "names">,
): Promise<string[]> {
  const { spec, state, names, now, command } = facts;
  const { inventory } = facts.survey;
  const expected = expectedFromState(facts, state, command);
  const objects = judgeObjects(spec, inventory, { expected, now, command, secrets: readSecrets(spec, inventory) });
  const isRelated = ({ cluster, output, target }: PlannedObject): boolean => {
    if (isLeftBehind(state, cluster)) return false;
    if (output) return dependsOn(output.holds, names);
    // A member's agent on an older layout is judged by the kubeconfig that it has.
    return target
      ? names.includes(target.authority) && target.key === undefined
      : cluster === spec.defaultCluster || !spec.members.has(cluster);
  };
  const rendering = await renderOutputs(spec.outputs, state, state.revision);
  // What the old CA could never issue has no user yet, and comes with the new one.
  const isUnborn = ({ output, observed }: PlannedObject): boolean =>
    observed === undefined && rendering.waiting.some((waiting) => waiting === output);
  const behind = objects
    .filter((planned) => isRelated(planned) && !isUnborn(planned))
    .flatMap(({ cluster, ref, verdict, output }) => {
      const reason = verdict.reasons.find(
        ({ code }) =>
          LAGGING.includes(code) || (code === "stale" && (output?.holds.kind === "keyPair" || output?.holds.lineage)),
      );
      return reason ? `${describeRef(ref)} in ${cluster}: ${reason.message}` : [];
    });

  const situation = { spec, state, now, inventory, rendering, issuance: [] };
  const consumers = consumersOf(inventory, objects).filter(({ mounts }) => mounts.some(isRelated));
  const rolling = (await Promise.all(consumers.map((consumer) => rolloutOf(situation, consumer)))).flatMap((rollout) =>
    rollout ? `${describeRef(refOf(rollout.workload))} in ${rollout.cluster} ${LAGS[rollout.kind]}` : [],
  );
  const blind = [...inventory.clusters.values()]
    .filter(({ unseen }) => unseen.has("workloads"))
    .map(({ cluster }) => `${cluster} forbids listing workloads, so their restarts cannot be checked`);
  const strays = [...inventory.clusters.values()].flatMap((view) =>
    strayMeshedPods(state, view, objects.filter(isRelated)).map(
      (pod) =>
        `${describeRef(refOf(pod))} in ${view.cluster} is in the mesh and older than this stage, and certgen cannot restart it: delete it, or wait for its end`,
    ),
  );
  return [...behind, ...blind, ...rolling, ...strays];
}

function laggingFiles(facts: GateFacts, files: readonly FileReading[]): string[] {
  const { state, now, command } = facts;
  return judgeLooseFiles(files, expectedFromState(facts, state, command), now).flatMap(({ ref, verdict }) => {
    const reason = verdict.reasons.find(({ code }) => LAGGING.includes(code));
    return reason ? `${ref.name}: ${reason.message}` : [];
  });
}

export async function checkGate(facts: GateFacts): Promise<GateResult> {
  const files = hostFiles(facts.spec, facts.survey.inventory, facts.names);
  const agents = judgedAgents(facts);
  const [clusters, hosts] = [unseenClusters(facts, agents), unseenHosts(facts, files)];
  const members = laggingMembers(facts, agents);
  const unmet = [
    ...clusters.unmet,
    ...hosts.unmet,
    ...ownKubeconfigs(facts),
    ...facts.memberList.faults,
    ...members.map(({ line }) => line),
    ...laggingChildren(facts.spec, facts.state, facts.names),
    ...laggingInstaller(facts),
    ...laggingKubeconfigs(facts),
    ...laggingFiles(facts, files),
    ...(await laggingObjects(facts)),
  ];
  const isFinal = unmet.length > members.filter(({ mayPass }) => mayPass).length;
  return { unmet, warnings: [...clusters.warnings, ...hosts.warnings], isFinal };
}
