import { Agent } from "node:https";
import { setTimeout as sleep } from "node:timers/promises";

export const NEVER_READY = Symbol();

/** Stands in for the workload controllers and the kubelet: calls `restart` for each changed workload, then reports it ready. */
export function runRollouts(plane, namespace, restart = () => {}) {
  const order = [];
  const [templates, stuck] = [new Map(), new Set()];
  // A handshake for each look would cost more than all that the test does.
  const agent = new Agent({ keepAlive: true });
  let running = true;
  let rounds = 0;
  const loop = (async () => {
    for (; running; rounds++, await sleep(100)) {
      for (const resource of ["statefulsets", "deployments"]) {
        const path = `/apis/apps/v1/namespaces/${namespace}/${resource}`;
        for (const { metadata, spec, status } of (await plane.api(path, { agent })).body.items ?? []) {
          if (status.observedGeneration === metadata.generation) continue;
          // A Deployment's generation also counts changes to its annotations.
          const isNew = templates.get(metadata.name) !== JSON.stringify(spec.template);
          templates.set(metadata.name, JSON.stringify(spec.template));
          if (metadata.generation > 1 && isNew) {
            order.push(metadata.name);
            const outcome = await restart(
              metadata.name,
              spec.template.spec.volumes.flatMap(({ secret }) => secret?.secretName ?? []),
            );
            if (outcome === NEVER_READY) stuck.add(metadata.name);
            else stuck.delete(metadata.name);
          }
          if (stuck.has(metadata.name)) continue;
          const { replicas } = spec;
          const ready = {
            observedGeneration: metadata.generation,
            replicas,
            updatedReplicas: replicas,
            readyReplicas: replicas,
            availableReplicas: replicas,
          };
          await plane.patch(`${path}/${metadata.name}/status`, { status: ready });
        }
      }
    }
  })().finally(() => agent.destroy());
  /** Until a whole round has begun and ended, or for one that waits in `restart`, a second. */
  async function caughtUp() {
    for (let [left, target] = [20, rounds + 2]; rounds < target && left > 0; left--) await sleep(50);
  }
  return { order, caughtUp, stop: () => ((running = false), loop) };
}
