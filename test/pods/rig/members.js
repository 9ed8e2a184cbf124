// Following the members of a replicated etcd while something restarts them.
import { createInterface } from "node:readline";
import { NS } from "./manifests.js";

/**
 * When a member stops, an apiserver now and then loses etcd for a while, under `kubectl rollout restart` too
 * (docs/measurements.md). Its dial times out after 20 s, and then it backs off. The news of a stop may come a little late.
 */
const [STALL, NEWS_DELAY] = [35_000, 2000];
const LINE = `{.metadata.name} {.status.conditions[?(@.type=="Ready")].status} {.metadata.deletionTimestamp}{"\\n"}`;

/** A member is down from the deletion of its pod until the next pod of that name is ready. */
async function follow(lines) {
  const [down, stops] = [new Set(), []];
  let mostDown = 0;
  for await (const line of lines) {
    const [name, ready, deleted] = line.split(" ");
    if (deleted && !down.has(name)) stops.push(Date.now());
    if (deleted) down.add(name);
    else if (ready === "True") down.delete(name);
    mostDown = Math.max(mostDown, down.size);
  }
  return { stops, mostDown };
}

/** As `install.watched`. It adds how many members were down at once, and what failed twice with no member just stopped. */
export async function watchedWithMembers(install, ...watched) {
  const pods = ["get", "pods", "-n", NS, "-l", "app=etcd", "--watch", `-ojsonpath=${LINE}`];
  const { child: watch } = install.w.start("kubectl", ["--kubeconfig", install.rig.kubeconfig, ...pods]);
  const followed = follow(createInterface({ input: watch.stdout }));
  const found = await install.watched(...watched).finally(() => watch.kill());
  const { stops, mostDown } = await followed;
  const isNearStop = ({ at }) =>
    stops.some((stop) => Date.parse(at) > stop - NEWS_DELAY && Date.parse(at) < stop + STALL);
  return { ...found, mostDown, unexplained: found.twice.filter((request) => !isNearStop(request)) };
}
