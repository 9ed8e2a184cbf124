// Agents whose members certgen cannot reach, and members that hold their own key.
import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { afterEach, expect, it, onTestFinished } from "vitest";
import { freePort, until } from "./support/control-plane.js";
import { Fleet } from "./support/fleet.js";
import { describeLive } from "./support/tools.js";
import { BIN, encode, Workspace } from "./support/workspace.js";

const CLUSTERS = "/apis/cluster.karmada.io/v1alpha1/clusters";
const userOf = ({ cert }) => /CN=(.*)/.exec(new X509Certificate(cert).subject)[1];

let fleet, w;
const certgen = (...words) => [...words, ...fleet.args];
const rotate = (...more) => certgen("rotate-ca", "main", "--auto", ...more);
const told = () => ["--set", `agentServer=${fleet.url}`];
async function start(options) {
  fleet = new Fleet();
  ({ w } = await fleet.start(options));
}
afterEach(() => fleet?.stop());

async function expectOnNewFiles(member) {
  await member.leads();
  const held = await member.credential();
  expect(held.ca).toBe(fleet.admin().ca);
  expect([...member.led.values()].at(-1)).toEqual(held);
  const { subjects } = await fleet.karmada.get("clusterrolebinding", `system:karmada:${member.name}:agent`);
  expect(subjects.map(({ name }) => name)).toEqual([userOf(held)]);
}

describeLive()("agents out of reach", { timeout: 400_000 }, () => {
  const leftovers = () => fleet.karmada.kubectl(["get", "works,validatingadmissionpolicies", "-A", "-o", "name"]);

  it("are asked about before the first change, and then moved by Works, every replica", async () => {
    await start();
    const firewall = createServer(() => {}).listen(await freePort(), "127.0.0.1");
    onTestFinished(() => firewall.close());
    await once(firewall, "listening");
    const members = await fleet.attach({
      a: { installer: "register", endpoint: `https://127.0.0.1:${firewall.address().port}` },
      b: { isFar: true },
      c: { installer: "script", replicas: 2, isFar: true },
    });
    fleet.args.push("--request-timeout", "3s");
    await w.refuses(
      rotate(),
      /a is out of reach: .*does not answer/,
      /- a, b, c: certgen cannot reach.*--set agentServer=/,
    );
    await w.refuses(
      rotate("--set", "agentServer=https://elsewhere.example"),
      /dials elsewhere.example.*--add apiserverSans=elsewhere.example/,
    );
    await w.refuses(
      rotate(...told(), "--set", "agentSecret=m-b/typo/kubeconfig"),
      /a, b, c: It has no Secret m-b\/typo/,
    );
    await w.refuses(rotate(...told()), /- c: Its agent reads karmada-agent-config.*--set agentContext=/);
    expect(await leftovers()).toBe("");

    const { stderr } = await w.ok(rotate(...told(), "--set", "agentContext=its-own"));
    expect(stderr).toMatch(/The new key was in a Work.*for a \(\d+ s\)\. A context for the member avoids that/);
    for (const member of members) await expectOnNewFiles(member);
    expect(await leftovers()).toBe("");
    await w.ok(certgen("diff"));

    // The replica that stands by has the new files too: it can take over.
    const [, , pair] = members;
    const leader = (
      await fleet.karmada.get("lease", "-n", pair.namespace, "karmada-agent-c")
    ).spec.holderIdentity.split("_")[0];
    pair.pods.get(leader).abort();
    await pair.leads(Date.now() + 1000);
    expect([...pair.led].filter(([pod]) => pod !== leader).map(([, held]) => held)).toEqual([await pair.credential()]);

    const upgrade = await fleet.host.patch(members[1].secretPath, { data: { kubeconfig: encode("old values") } });
    expect(upgrade.body.message).toMatch("certgen keeps the agent's kubeconfig");
  });

  it("do not pass the stage trust on their old files, although their certificate would still work", async () => {
    await start();
    const [member] = await fleet.attach({ a: { isFar: true } });
    await w.ok(certgen("apply", "--restart", "--add", "agents=a", ...told()));
    member.isVolumeStale = true;
    const { code, stderr } = await w.run(rotate("--timeout", "12s"));
    expect([code, w.state().authorities.main.rotation.stage]).toEqual([2, "trust"]);
    expect(stderr).toMatch(/Its agent did not come back as system:karmada:agent:a:g/);
    await member.leads();
    member.isVolumeStale = false;
    await w.ok(rotate());
    await expectOnNewFiles(member);
  });

  it("survive kill -9 at ten moments, and keep their Secrets", async () => {
    await start();
    const members = await fleet.attach({ a: { isFar: true }, b: {} });
    async function killedAfter(delay) {
      const { child, output, done } = w.start(process.execPath, [BIN, ...rotate(...told())]);
      await until(
        () => output.stderr,
        () => child.exitCode !== null || /Moving \d agent/.test(output.stderr),
        120,
      );
      await sleep(delay * 1000);
      child.kill("SIGKILL");
      return done;
    }
    for (const delay of [0.4, 0.6, 0.9, 1.4, 2, 2.8, 3.6, 4.6, 6, 0.7]) {
      let ended = await killedAfter(delay);
      // A run that had little left to do may end first. The next begins a rotation anew, which takes longer.
      if (ended.code === 0) ended = await killedAfter(delay);
      expect(ended.signal, ended.stderr).toBe("SIGKILL");
      // Karmada deletes what a Work holds only if it has a finalizer, and does not say to preserve that.
      for (const { metadata, spec } of (await fleet.karmada.api("/apis/work.karmada.io/v1alpha1/works")).body.items ??
        [])
        expect([metadata.finalizers, spec.preserveResourcesOnDeletion]).toEqual([undefined, true]);
      // The next run would wait for this lock to run out.
      await fleet.karmada.api("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/certgen-agents", {
        method: "DELETE",
      });
    }
    await w.ok(rotate(...told()));
    for (const member of members) await expectOnNewFiles(member);
    expect(await leftovers()).toBe("");
  });

  it("are not called revoked after a Work, and are once their Secret is carried there", async () => {
    await start();
    const [member] = await fleet.attach({ a: { isFar: true } });
    await w.ok(certgen("apply", "--restart", "--add", "agents=a", ...told()));
    const stolen = await member.credential();
    const { finished, next } = await w.json(certgen("revoke", "a"), 1);
    expect([finished, (await fleet.karmada.api(CLUSTERS, stolen)).status]).toEqual([false, 403]);
    expect(next[0]).toMatch(
      /went in a Work, which the old key could read for \d+ s.*--leave-behind a.*readmit a --print/,
    );
    await w.json(certgen("revoke", "a", "--check"), 1);

    const exposed = await member.credential();
    expect(await w.json(certgen("revoke", "a", "--leave-behind", "a"))).toMatchObject({ finished: true });
    expect((await fleet.karmada.api(CLUSTERS, exposed)).status).toBe(403);
    await until("a to be down", async () =>
      /is down/.test((await w.run(certgen("readmit", "a", "--timeout", "2s"))).stderr),
    );
    const secret = await w.must("certgen", certgen("readmit", "a", "--print"));
    await fleet.host.kubectl(["apply", "--server-side", "--force-conflicts", "-f", "-"], secret);
    await member.leads();
    const carried = await member.credential();
    await w.ok(certgen("readmit", "a"));
    expect(await member.credential()).toEqual(carried);
    await w.ok(certgen("revoke", "a", "--check"));
  });

  it("have their heartbeats sent for them while they restart", async () => {
    await start();
    const [member] = await fleet.attach({ a: {} });
    const beat = async () => (await fleet.karmada.get("lease", "-n", "karmada-cluster", "a")).spec.renewTime;
    const during = [];
    member.onRollout = async () => {
      for (const life of member.pods.values()) life.abort();
      await sleep(1000);
      const last = await beat();
      during.push(await until("a heartbeat", async () => (await beat()) > last, 20).catch(() => false));
    };
    await w.ok(certgen("apply", "--restart", "--add", "agents=a"));
    expect(during).toEqual([true]);
  });
});

describeLive()("a member that holds its own key", { timeout: 400_000 }, () => {
  it.each(["controller-manager", "certgen"])(
    "comes through --auto in one run and asks once, with %s as the signer",
    async (signer) => {
      await start({ vars: [`csrSigner=${signer}`], controllers: true });
      const [member] = await fleet.attach({ a: { installer: "join" } });
      // The signer restarts well after the server has its new certificate.
      fleet.onRestart = (pod) => pod === "manager" && sleep(3000);
      const { command } = await w.json(certgen("token", "create", "--member", "a"));
      const approver = w.start(process.execPath, [BIN, ...certgen("approve", "--watch")]);
      const there = new Workspace();
      const flags = `--set namespace=${member.namespace} --kubeconfig ${fleet.host.kubeconfigFor(fleet.host.admin, "a", ["a"])} --watch --restart --interval 1s`;
      const joined = there.start("sh", ["-c", `exec ${command} ${flags}`]);
      onTestFinished(() => [approver, joined].forEach(({ child }) => child.kill()));
      const row = async () => (await w.json(certgen("status"))).fleet[0];
      await until(
        () => joined.output.stderr,
        async () => (await row()).credential,
      );
      approver.child.kill();
      await approver.done;
      expect(await row()).toMatchObject({ mode: "joined", credential: "system:karmada:agent:a", ready: true });

      const requests = async () => (await fleet.karmada.get("certificatesigningrequests")).items.length;
      const before = await requests();
      await w.ok(rotate());
      expect((await requests()) - before).toBe(1);
      await member.leads();
      expect((await member.credential()).key).not.toBe(w.state().certificates["agent/a"]?.key);
    },
  );
});
