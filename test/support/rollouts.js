import { Agent, request } from "node:https";
import { setTimeout as sleep } from "node:timers/promises";

export const NEVER_READY = Symbol();
const RESOURCES = ["statefulsets", "deployments"];

/** Calls `onChange` at each event, and whenever the watch has to begin anew. */
async function watch(plane, path, onChange, signal) {
  while (!signal.aborted) {
    await new Promise((settle) => {
      const options = { host: "127.0.0.1", port: plane.ports.api, path: `${path}?watch=1`, ...plane.admin, signal };
      request(options, (reply) => reply.on("data", onChange).on("error", settle).on("close", settle))
        .on("error", settle)
        .end();
    });
    onChange();
    await sleep(100);
  }
}

/** Stands in for the workload controllers and the kubelet: calls `restart` for each changed workload, then reports it ready. */
export function runRollouts(plane, namespace, restart = () => {}) {
  const order = [];
  const [templates, stuck] = [new Map(), new Set()];
  // A handshake for each look would cost more than all that the test does.
  const agent = new Agent({ keepAlive: true });
  const stopping = new AbortController();
  const pathOf = (resource) => `/apis/apps/v1/namespaces/${namespace}/${resource}`;
  let [rounds, isDue] = [0, true];
  for (const resource of RESOURCES) void watch(plane, pathOf(resource), () => (isDue = true), stopping.signal);
  const loop = (async () => {
    for (let looked = 0; !stopping.signal.aborted; await sleep(20)) {
      // A request may have failed, after which no event need come.
      if (!isDue && Date.now() - looked < 1000) continue;
      [isDue, looked] = [false, Date.now()];
      for (const path of RESOURCES.map(pathOf)) {
        for (const { metadata, spec, status } of (await plane.api(path, { agent })).body.items ?? []) {
          if (status.observedGeneration === metadata.generation) continue;
          // A Deployment's generation also counts changes to its annotations.
          const isNew = templates.get(metadata.name) !== JSON.stringify(spec.template);
          templates.set(metadata.name, JSON.stringify(spec.template));
          if (metadata.generation > 1 && isNew) {
            order.push(metadata.name);
            const outcome = await restart(
              metadata.name,
              spec.template.spec.volumes?.flatMap(({ secret }) => secret?.secretName ?? []) ?? [],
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
      rounds++;
    }
  })().finally(() => agent.destroy());
  /** Until a whole round has begun and ended, or for one that waits in `restart`, a second. */
  async function caughtUp() {
    for (let [left, target] = [20, rounds + 2]; rounds < target && left > 0; left--) {
      isDue = true;
      await sleep(50);
    }
  }
  return { order, caughtUp, stop: () => (stopping.abort(), loop) };
}
