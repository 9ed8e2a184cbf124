// The workloads that go on using a push member's old token. Once that ends, the member stays Ready and they are blind to
// it, so they must restart first.
import { fail } from "../errors.js";
import { describeRef, refOf } from "../kube/objects.js";
import type { Snapshot } from "../plan/facts.js";
import { emptyState } from "../state/state.js";
import { some } from "../text/words.js";
import { approachFor } from "../workloads/analysis/availability.js";
import { isWorkload } from "../workloads/analysis/mounts.js";
import { obstacleToReturn, obstacleToRolling } from "../workloads/analysis/obstacles.js";
import { programOf } from "../workloads/analysis/programs.js";
import { isScaledToZero } from "../workloads/analysis/rollout-status.js";
import { rolloutRestart } from "../workloads/rollout/rolling-restart.js";
import type { Install } from "./install.js";
import { narrowed } from "./migration/host-vars.js";
import { proberOf, ROLLOUT_TIMEOUT } from "./run-rollouts.js";
import { observerOf } from "./sources.js";

export interface TokenKeepers {
  readonly names: readonly string[];
  restart(): Promise<void>;
}

export async function findTokenKeepers(
  install: Install,
  { spec, before }: Snapshot,
  timeout = ROLLOUT_TIMEOUT,
): Promise<TokenKeepers> {
  const programs = spec.workloads.flatMap(({ program, keepsTokens }) => (keepsTokens ? program : []));
  if (programs.length === 0) return { names: [], restart: () => Promise.resolve() };
  const cluster = spec.defaultCluster;
  const refuse = (why: string, remedy: string): never =>
    fail(
      "token",
      `${some(programs)} must restart to take a new token up, and ${why}. No token was replaced.`,
      `${remedy}\nIf your release rereads tokens, as Karmada does after v1.18, pass --set restartForTokens=false.`,
    );
  const clusters = await install.clusters(spec, before);
  if (clusters.contextOf(cluster) === undefined)
    refuse(`no context leads to ${cluster}`, `Pass --context ${cluster}=CONTEXT.`);
  const prober = proberOf(clusters, cluster, spec, before ?? emptyState(spec.name), install.settings.clock);
  const view = await observerOf(spec, undefined)(prober.api, cluster);
  const keeps = (from: typeof view): typeof view.objects =>
    from.objects.filter((each) => isWorkload(each) && programOf(spec, each)?.rule.keepsTokens);
  // Where the vars do not say which Secrets are this install's, those of every instance in the namespace restart.
  const own = keeps(narrowed(spec, view).view(cluster, "live"));
  const workloads = own.length > 0 ? own : keeps(view);
  if (workloads.length === 0)
    refuse(
      `none of them was found in ${spec.defaultNamespace} of ${cluster}`,
      "Check the context, the namespace, and that you may list workloads there.",
    );
  for (const workload of workloads) {
    const { namespace, name } = workload.metadata;
    const asked = { group: "apps", resource: `${workload.kind.toLowerCase()}s`, namespace, name, verb: "patch" };
    const obstacle = (await prober.api.allows(asked))
      ? (obstacleToReturn(spec, workload, view) ?? obstacleToRolling(workload))
      : { why: "you may not patch it", avoid: "get that right" };
    if (obstacle)
      refuse(`${describeRef(refOf(workload))} cannot be rolled: ${obstacle.why}`, `First ${obstacle.avoid}.`);
  }
  const running = workloads.filter((each) => !isScaledToZero(each));
  return {
    names: running.map(({ metadata }) => metadata.name),
    async restart() {
      for (const planned of running) {
        // As it is now, since a restart from before the new token does not count.
        const workload = (await prober.api.get(refOf(planned))) ?? planned;
        const consumer = { cluster, workload, mounts: [] };
        install.log.tell(`Restarting ${workload.kind} ${workload.metadata.name} in ${cluster}, for the new tokens.`);
        await rolloutRestart({
          prober,
          consumer,
          approach: approachFor(spec, consumer, view),
          stamp: {},
          neighbours: [],
          timeout,
          onWait: install.log.waiting,
        });
      }
    },
  };
}
