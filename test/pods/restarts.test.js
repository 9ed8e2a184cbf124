// What renewals and rotations cost a running control plane.
import { setTimeout as sleep } from "node:timers/promises";
import { afterEach, beforeEach, expect, it } from "vitest";
import { until } from "../support/control-plane.js";
import { BIN, codes, HOST } from "../support/workspace.js";
import { settingsOf } from "./rig/downtime.js";
import { Install } from "./rig/install.js";
import { NS, withChartDefaults } from "./rig/manifests.js";
import { expectQuorumDuring } from "./rig/members.js";
import { describePods } from "./rig/rig.js";

const names = (list) => list.map(({ name }) => name);

describePods()("on real pods", { timeout: 900_000 }, () => {
  let install, w, args;
  beforeEach(async () => ({ w, args } = install = await Install.bare()));
  afterEach(() => install?.rig.stop());

  it("rotates every CA under two apiservers and three etcd members, one member at a time", async () => {
    await install.create({ store: { replicas: 3 }, api: { replicas: 2 } });
    const [oldAdmin, oldClient] = [install.admin(), await install.held("karmada-apiserver-etcd-client-cert")];
    const strategy = (await install.workload("etcd")).spec.updateStrategy;
    expect(await install.admits("api", oldAdmin)).toBe(true);
    expect(await install.admits("etcd", oldClient)).toBe(true);
    const foreseen = await w.json(["rotate-ca", "all", ...args, "--auto", "--dry-run"]);
    const { restarts } = await expectQuorumDuring(
      install,
      "certs/etcd-etcd-client",
      "rotate-ca all --auto, replicated",
      () => w.json(["rotate-ca", "all", ...args, "--auto"]),
    );
    expect(restarts.filter(({ interrupts }) => interrupts)).toEqual([]);
    const staged = (all) => all.map(({ stage, name }) => `${stage} ${name}`);
    expect(staged(restarts), "the restarts, beside those of the dry run").toEqual(staged(foreseen.restarts));
    expect(await install.admits("api", oldAdmin)).toBe(false);
    expect(await install.admits("etcd", oldClient)).toBe(false);
    expect((await install.workload("etcd")).spec.updateStrategy).toEqual(strategy);
    await install.expectIntact();
  });

  it("never restarts an etcd on emptyDir, and does all the rest", async () => {
    await install.create({ store: { data: { emptyDir: {} } } });
    const [before, etcdCa, oldAdmin] = [await install.incarnations("etcd"), w.ca("etcd"), install.admin()];
    const blocked = ({ objects }) =>
      objects.filter(({ action }) => action === "blocked").map((item) => [item.name, ...codes(item)]);
    const untouched = w.snapshot();
    for (const how of [["--auto"], ["--auto", "--force"]])
      expect(blocked(await w.json(["rotate-ca", "etcd", ...args, ...how], 1))).toEqual([["etcd", "data"]]);
    expect(w.snapshot()).toEqual(untouched);

    // Neither someone else's write nor a template that waits for a deletion calls for its restart.
    await w.ok(["--profile", "karmada.yaml", "--renew", "etcd"]);
    await install.rig.kubectl(["apply", "--server-side", "--force-conflicts", "-f", w.path(HOST, "etcd-cert.yaml")]);
    const waiting = {
      updateStrategy: { type: "OnDelete", rollingUpdate: null },
      template: { metadata: { labels: { a: "b" } } },
    };
    await install.rig.kubectl(["patch", "-n", NS, "statefulset/etcd", "-p", JSON.stringify({ spec: waiting })]);
    await w.ok(["apply", ...args, "--renew", "all", "--restart"]);
    expect(await install.shownBy("etcd")).toBe((await install.held("etcd-cert")).cert);
    const { failed, run } = await install.watched("rotate-ca all --auto, etcd on emptyDir", () =>
      w.json(["rotate-ca", "all", ...args, "--auto"], 1),
    );
    expect(blocked(run)).toEqual([["etcd", "data"]]);
    expect(w.ca("etcd")).toEqual(etcdCa);
    expect(await install.admits("api", oldAdmin)).toBe(false);
    // The one apiserver restarts three times, each beside its successor.
    expect(failed.filter(({ again }) => again)).toEqual([]);

    // With no cluster named, a stage cannot know. apply then does.
    await w.ok(["rotate-ca", "etcd", "--profile", "karmada.yaml", "--stage", "trust"]);
    expect(blocked(await w.json(["apply", ...args, "--restart"], 1))).toEqual([["etcd", "data"]]);
    await w.ok(["rotate-ca", "etcd", ...args, "--abort", "--auto"]);
    expect(await install.incarnations("etcd")).toEqual(before);
    await install.expectIntact();
  });

  it("says what a lone etcd will cost, finishes after a kill in each kind of restart, and puts all back", async () => {
    await install.create({ shape: withChartDefaults });
    const { rig } = install;
    const [oldClient, before] = [await install.held("karmada-apiserver-etcd-client-cert"), await settingsOf(install)];
    const limited = await install.onShippedRoles("rbac.yaml");
    const command = ["rotate-ca", "etcd", ...args.map((word) => (word === rig.kubeconfig ? limited : word)), "--auto"];
    await w.refuses(command, "let certgen list nodes");
    await install.onShippedRoles("lone-servers.yaml");
    const { restarts } = await w.json([...command, "--dry-run"]);
    expect(restarts.filter(({ interrupts }) => interrupts)).toEqual([]);
    expect(restarts.filter(({ delays }) => delays).map(({ name, stage }) => [name, stage])).toEqual([
      ["etcd", "trust"],
      ["etcd", "drop"],
    ]);
    const isPublished = async () => (await rig.get("-n", NS, "service/etcd-client")).spec.publishNotReadyAddresses;
    const hasPod = async (labels) => (await rig.get("-n", NS, "pods", "-l", labels)).items.length > 0;
    const start = (moment) => {
      const run = w.start(process.execPath, [BIN, ...command]);
      return until(() => run.output.stderr, moment, 120).then(() => run);
    };

    // With the old etcd out of its Service, and then with the new one on its way.
    (await start(() => hasPod("app=etcd,!apps.kubernetes.io/pod-index"))).child.kill("SIGKILL");
    expect((await install.workload("etcd")).metadata.generation).toBe(1);
    expect(await settingsOf(install)).toContainEqual(expect.objectContaining({ name: "etcd-client-certgen-ipv4" }));
    await install.expectIntact();
    const first = await start(async () => (await install.workload("etcd")).metadata.generation > 1);
    // As the operator's reconcile does.
    const spec = { publishNotReadyAddresses: null, selector: { "apps.kubernetes.io/pod-index": null } };
    const reset = { metadata: { annotations: null }, spec };
    await rig.kubectl(["patch", "-n", NS, "service/etcd-client", "-p", JSON.stringify(reset)]);
    await until("the Service to be published again", isPublished, 5);
    first.child.kill("SIGKILL");
    expect(first.output.stderr).toMatch(/DELAYS the Karmada API: it has one replica[^]*run three members/);
    expect(await settingsOf(install)).not.toEqual(before);

    // With the old apiserver out of its ReplicaSet, and then out of its Service too.
    for (const labels of ["certgen/outgoing", "certgen/outgoing,!app"]) {
      (await start(() => hasPod(labels))).child.kill("SIGKILL");
      expect(await hasPod(labels)).toBe(true);
      await install.expectIntact();
    }
    // The run that resumes may find no apiserver at all.
    await rig.kubectl(["delete", "pods", "-n", NS, "-l", "app=karmada-apiserver", "--force"]);
    await w.ok(command);
    expect(await settingsOf(install)).toEqual(before);
    expect((await install.workload("etcd")).metadata.generation).toBe(3);
    expect(await install.admits("etcd", oldClient)).toBe(false);
    await install.expectIntact();
  });

  it("revokes an etcd client by the rotation that it takes, and sees etcd refuse the old key", async () => {
    await install.create();
    const old = await install.held("karmada-apiserver-etcd-client-cert");
    expect(await w.json(["revoke", "karmada-apiserver-etcd-client", ...args, "--auto"])).toMatchObject({
      rotations: ["etcd"],
      finished: true,
      trials: [{ server: "pod etcd-0", refused: true }],
    });
    expect(await install.admits("etcd", old)).toBe(false);
    await install.expectIntact();

    // Whoever annotates a Secret moves its dates, and changes nothing that etcd has read.
    await sleep(2000);
    await install.rig.kubectl(["annotate", "-n", NS, "secret/etcd-cert", "--field-manager=certgen", "note=later"]);
    const { restarts, reloads } = await w.json(["apply", ...args, "--renew", "etcd", "--restart"]);
    expect(restarts).toEqual([]);
    expect(names(reloads)).toEqual(["etcd"]);
  });

  it("judges a pod by its own age when its workload is made anew, and announces a restart that is overdue", async () => {
    await install.create();
    const { apiVersion, kind, spec } = await install.workload("etcd");
    // A stage restarts nothing, so a restart that would be refused is only reported.
    await install.rig.kubectl(["cordon", "node"]);
    const { stdout } = await w.ok(["rotate-ca", "etcd", ...args, "--stage", "trust"]);
    expect(stdout).toMatch(/etcd, at trust\n +CANNOT RESTART: its node node takes no new pods/);
    const pods = await install.incarnations("etcd");
    const stopped = await w.run(["apply", ...args, "--restart"]);
    expect(stopped).toMatchObject({ code: 2, stderr: expect.stringMatching("might not come back") });
    expect(await install.incarnations("etcd")).toEqual(pods);
    await install.rig.kubectl(["uncordon", "node"]);
    await sleep(2000);
    await install.rig.kubectl(["delete", "-n", NS, "statefulset/etcd", "--cascade=orphan"]);
    await install.rig.apply({ apiVersion, kind, metadata: { name: "etcd", namespace: NS }, spec });
    await install.settled();
    await w.refuses(
      ["rotate-ca", "etcd", ...args, "--stage", "issue"],
      "StatefulSet karmada-system/etcd in karmada-host has not restarted",
    );
    const { restarts } = await w.json(["rotate-ca", "main", ...args, "--auto", "--dry-run"]);
    expect(names(restarts.filter(({ delays }) => delays))).toEqual(["etcd"]);
  });

  it("stops at a partition, holds the rotation there, and takes no member from a cluster that has one down", async () => {
    await install.create({ store: { replicas: 3 } });
    const patch = (body) =>
      install.rig.kubectl(["patch", "-n", NS, "statefulset/etcd", "-p", JSON.stringify({ spec: body })]);
    await patch({ updateStrategy: { rollingUpdate: { partition: 2 } } });
    const before = await install.incarnations("etcd");
    const stage = (name) => ["rotate-ca", "etcd", ...args, "--stage", name];
    await w.ok(stage("trust"));
    expect((await w.ok(["apply", ...args, "--restart"])).stderr).toMatch("has partition 2");
    expect((await install.incarnations("etcd")).map((pod) => before.includes(pod))).toEqual([true, true, false]);
    await w.refuses(stage("issue"), "has pods below its partition");

    await patch({ updateStrategy: { rollingUpdate: { partition: 0 } } });
    await install.settled();
    await w.ok(stage("issue"));
    await w.ok(["apply", ...args, "--restart"]);
    await w.ok(stage("drop"));
    await install.rig.kubectl(["cordon", "node"]);
    await install.rig.kubectl(["delete", "pod", "-n", NS, "etcd-0"]);
    const left = (await install.incarnations("etcd")).slice(1);
    const { code, stderr } = await w.run(["apply", ...args, "--restart", "--timeout", "5s"]);
    expect(code).toBe(2);
    expect(stderr).toEqual(expect.stringMatching("could cost the quorum"));
    expect((await install.incarnations("etcd")).slice(1)).toEqual(left);
    await install.expectIntact();
  });
});
