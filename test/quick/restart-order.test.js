import { expect, it } from "vitest";
import { restartOrder } from "../../src/workloads/analysis/restart-order.ts";

/** Each link is `ROLE AUTHORITY`. */
function consumer(name, ...links) {
  const mounts = links.map((link) => {
    const [role, authority] = link.split(" ");
    return { output: { holds: { kind: "certificate", certificate: { role, authority } } } };
  });
  return { name, mounts, workload: { kind: "Deployment" } };
}

it.each([
  [
    "puts each server before its clients",
    [
      consumer("scheduler", "client main"),
      consumer("apiserver", "server main", "client etcd"),
      consumer("etcd", "peer etcd"),
    ],
    [["etcd"], ["apiserver"], ["scheduler"]],
  ],
  [
    "rolls two that call each other together",
    [consumer("a", "server x", "client y"), consumer("b", "server y", "client x")],
    [["a", "b"]],
  ],
  [
    "does not hang on a ring",
    [
      consumer("a", "server x", "client y"),
      consumer("b", "server y", "client z"),
      consumer("c", "server z", "client x"),
    ],
    [["a", "b", "c"]],
  ],
  ["holds nothing back for a server that is not restarting", [consumer("a", "client x"), consumer("b")], [["a", "b"]]],
])("the order of restarts %s", (_, consumers, waves) => {
  expect(restartOrder(consumers).map((wave) => wave.map(({ name }) => name))).toEqual(waves);
});
