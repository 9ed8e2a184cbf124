// Following the members of a replicated etcd while something restarts them.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { expect } from "vitest";
import { NS } from "./manifests.js";

/** A leader's stop takes an election. */
const LONGEST_ELECTION = 3;
/**
 * When a member stops, an apiserver now and then loses etcd for up to 23 s, under `kubectl rollout restart` too
 * (docs/measurements.md). So a whole run may have one such gap, and no more.
 */
const MOST_SECONDS_AWAY = 25;
const REQUESTS_A_SECOND = 5;
const LINE = `{.metadata.name} {.status.podIP} {.status.conditions[?(@.type=="Ready")].status} {.metadata.deletionTimestamp}{"\\n"}`;

/** A member is down from the deletion of its pod until the next pod of that name is ready. */
async function mostDownIn(lines) {
  const down = new Set();
  let most = 0;
  for await (const line of lines) {
    const [name, , ready, deleted] = line.split(" ");
    if (deleted) down.add(name);
    else if (ready === "True") down.delete(name);
    most = Math.max(most, down.size);
  }
  return most;
}

/**
 * As `install.watched`, and expects that the members went one at a time, kept their quorum, and kept the API up.
 * `client` names the files, without `.crt` and `.key`, of a credential that etcd accepts throughout.
 */
export async function expectQuorumDuring(install, client, ...watched) {
  const { w, rig } = install;
  const pods = ["get", "pods", "-n", NS, "-l", "app=etcd", "--watch", `-ojsonpath=${LINE}`];
  const { child: watch } = w.start("kubectl", ["--kubeconfig", rig.kubeconfig, ...pods]);
  const files = ["crt", "key"].map((ending) => w.path(`${client}.${ending}`));
  const [program, ...words] = [...w.wrapper, process.execPath, `${import.meta.dirname}/quorum.js`, ...files];
  const asker = spawn(program, words, { stdio: ["pipe", "pipe", "inherit"] });
  watch.stdout.pipe(asker.stdin);
  const [mostDown, printed] = [mostDownIn(createInterface({ input: watch.stdout })), asker.stdout.toArray()];
  const { run, twice } = await install.watched(...watched).finally(() => watch.kill());
  const { samples, secondsWithoutQuorum } = JSON.parse(Buffer.concat(await printed));
  process.stderr.write(`The longest time with no quorum: ${secondsWithoutQuorum} s, in ${samples} samples\n`);
  expect(samples, "times that the members were asked").toBeGreaterThan(10);
  expect(await mostDown, "members down at once").toBe(1);
  expect(secondsWithoutQuorum, "the longest time with no quorum").toBeLessThanOrEqual(LONGEST_ELECTION);
  expect(twice.length / REQUESTS_A_SECOND, "seconds without the API").toBeLessThanOrEqual(MOST_SECONDS_AWAY);
  return run;
}
