// revoke exits 0 only on evidence, and status, history, adopt and audit give the same answer.
import { afterEach, beforeEach, describe, expect, it, onTestFinished } from "vitest";
import { decodeState, encodeState } from "../src/state/format.ts";
import { ControlPlane, crd, memberCluster, until } from "./support/control-plane.js";
import { groupReaders, opened } from "./support/credentials.js";
import { deployment, LAYOUTS, list } from "./support/layouts.js";
import { makeRequest, verify } from "./support/openssl.js";
import { runRollouts } from "./support/rollouts.js";
import { describeLive } from "./support/tools.js";
import {
  BIN,
  credential,
  encode,
  KARMADA,
  kubeconfigCredential,
  profile,
  WEB,
  Workspace,
} from "./support/workspace.js";

const NS = "karmada-system";
const AGENTS = "system:karmada:agents";
const HARDENED = ["--profile", "karmada-hardened.yaml"];
const states = ({ certificates }) => certificates.map(({ reason, state }) => `${reason} ${state}`);

describeLive()("on a real apiserver", { timeout: 240_000 }, () => {
  let w, plane, live;
  beforeEach(async () => {
    w = new Workspace({
      "members.yaml": { members: ["a", "b"].map((name) => ({ name, vars: { namespace: `in-${name}` } })) },
    });
    plane = await ControlPlane.generated(w, { args: [...HARDENED, "--values", "members.yaml"], controllers: true });
    live = ["--kubeconfig", plane.kubeconfigFor(plane.admin, "all", ["karmada-host", "karmada-apiserver", "a", "b"])];
    await plane.apply(crd("cluster.karmada.io", "clusters", "Cluster", "Cluster"));
    await w.ok(["apply", ...live]);
  });
  afterEach(() => plane?.stop());
  const held = async (name, namespace = NS) => credential(await plane.get("secret", "-n", namespace, name));
  const agent = (name) => held("karmada-agent-config", `in-${name}`);
  const opens = async (who) => (await opened(plane, who)).length > 0;
  /** The folder of someone who has lost the state, and taken the install over again. */
  async function adopted(...more) {
    const elsewhere = new Workspace();
    const vars = ["--set", `apiserverUrl=${plane.url}`, ...more];
    await elsewhere.ok(["adopt", ...HARDENED, ...live, ...vars, "--trust-only", "missing"]);
    return elsewhere;
  }

  it.each([
    ["its group, cluster-wide", AGENTS, undefined],
    ["its group, in one namespace", AGENTS, "karmada-cluster"],
    ["every user", "system:authenticated", undefined],
  ])("a binding to %s keeps a key from being called revoked, until it is gone", async (_, group, namespace) => {
    const stolen = await agent("a");
    await plane.apply(...groupReaders("fleet-readers", group, namespace));
    const report = await w.json(["revoke", "a", ...live], 1);
    expect(await opens(stolen)).toBe(true);
    expect(report.trials.filter(({ refused }) => !refused).at(-1).answer).toMatch(
      /fleet-readers lets the group .* list secrets/,
    );
    expect(states(await w.json(["history", "a"]))).toEqual(["new superseded", "subject current"]);

    await plane.kubectl([
      "delete",
      namespace ? "rolebinding" : "clusterrolebinding",
      "-n",
      namespace ?? NS,
      "fleet-readers",
    ]);
    const current = await agent("a");
    await w.must("sh", ["-c", /check again: (.*)/.exec(report.next.at(-1))[1]]);
    expect({ stolen: await opens(stolen), current: await agent("a") }).toEqual({ stolen: false, current });
    expect(states(await w.json(["history", "a"]))).toEqual(["new revoked", "subject current"]);
    expect((await w.json(["status"])).revocations).toEqual([]);
  });

  it("status, history, audit and adopt all name a binding that lets a revoked key back in", async () => {
    await w.ok(["revoke", "a", ...live]);
    await plane.apply(...groupReaders("fleet-readers", AGENTS));
    const named = expect.stringContaining("fleet-readers");
    expect(await w.json(["status", ...live])).toMatchObject({ superseded: [{ name: "agent/a" }], openings: [named] });
    expect((await w.json(["history", "a", ...live])).certificates[0]).toMatchObject({
      state: "superseded",
      opens: [named],
    });
    const { findings } = await w.json(["audit", ...HARDENED, ...live], 1);
    expect(findings.filter(({ rule }) => rule === "revoked-works")).toMatchObject([{ message: named }]);
    const adopting = ["adopt", ...HARDENED, ...live, "--values", w.path("members.yaml"), "--trust-only", "missing"];
    expect((await new Workspace().ok(adopting)).stderr).toMatch("fleet-readers");

    await w.json(["revoke", "a", "--check", ...live], 1);
    expect(await w.json(["status"])).toMatchObject({ superseded: [{ name: "agent/a" }], revocations: ["agent/a"] });
  });

  it("believes the server over the bindings, where something else authorizes too", async () => {
    plane.command = (
      (command) => (name) =>
        command(name).map((word) => word.replace("Node,RBAC", "RBAC,AlwaysAllow"))
    )(plane.command.bind(plane));
    await plane.restart("apiserver");
    expect((await w.json(["revoke", "a", ...live], 1)).trials).toMatchObject([{ refused: false }]);
  });

  it("does not call a key revoked when it may not list the bindings of others", async () => {
    const rules = [
      {
        apiGroups: [
          "",
          "apps",
          "admissionregistration.k8s.io",
          "apiregistration.k8s.io",
          "apiextensions.k8s.io",
          "config.karmada.io",
        ],
        resources: ["*"],
        verbs: ["*"],
      },
      { apiGroups: ["rbac.authorization.k8s.io"], resources: ["*"], verbs: ["get", "update", "bind", "escalate"] },
    ];
    await plane.apply({
      apiVersion: "rbac.authorization.k8s.io/v1",
      kind: "ClusterRole",
      metadata: { name: "limited" },
      rules,
    });
    await plane.kubectl(["create", "serviceaccount", "limited"]);
    await plane.kubectl([
      "create",
      "clusterrolebinding",
      "limited",
      "--clusterrole=limited",
      "--serviceaccount=default:limited",
    ]);
    const token = (await plane.kubectl(["create", "token", "limited"])).trim();
    const kubeconfig = plane.kubeconfigFor({ token }, "limited", ["karmada-host", "karmada-apiserver", "a", "b"]);
    expect((await w.json(["revoke", "a", "--kubeconfig", kubeconfig], 1)).next[0]).toMatch(
      "Not every role and binding",
    );
  });

  it("lets no revocation whose proof failed absorb the next", async () => {
    await plane.apply(...groupReaders("fleet-readers", AGENTS));
    await w.json(["revoke", "a", ...live], 1);
    const stolenLater = await agent("a");
    await plane.kubectl(["delete", "clusterrolebinding", "fleet-readers"]);
    await w.ok(["revoke", "a", ...live]);
    expect({ stolen: await opens(stolenLater), current: await opens(await agent("a")) }).toEqual({
      stolen: false,
      current: true,
    });
  });

  it("gives an old name no rights back that someone has taken away by hand", async () => {
    await w.ok(["apply", ...live, "--add", "members=far:offline"]);
    const stolen = w.state().certificates["agent/far"];
    await plane.kubectl(["delete", "clusterrolebinding", "system:karmada:far:agent"]);
    await plane.kubectl(["delete", "rolebinding", "-n", "karmada-cluster", "system:karmada:far:agent-secret"]);
    await plane.kubectl(["delete", "rolebinding", "-n", "karmada-es-far", "system:karmada:far:agent-work"]);
    await w.run(["revoke", "far", ...live]);
    expect(await opens(stolen)).toBe(false);
  });

  it("moves every component that has the same CN, and locks none of them out", async () => {
    const components = { twin: { role: "client", authority: "main", cn: "system:karmada:karmada-scheduler" } };
    w.write("p.yaml", { extends: "karmada-hardened.yaml", components });
    await w.ok(["apply", "--profile", "p.yaml", ...live]);
    await plane.apply(deployment("scheduler", ["karmada-scheduler-config"]), deployment("twin", ["twin-cert"]));
    const rollouts = runRollouts(plane, NS);
    onTestFinished(rollouts.stop);
    const stolen = await held("karmada-scheduler-config");
    expect((await w.json(["revoke", "karmada-scheduler-config", ...live])).plan[0]).toMatch("shares its CN with twin");
    expect({
      stolen: await opens(stolen),
      twin: await opens(await held("twin-cert")),
      restarted: rollouts.order.sort(),
    }).toEqual({
      stolen: false,
      twin: true,
      restarted: ["scheduler", "twin"],
    });
  });

  describe("a member that holds its own key", () => {
    let member;
    const own = () => kubeconfigCredential(member.read("out/m/agent.kubeconfig"));
    async function join(home = w) {
      const { command } = await home.json(["token", "create", "--member", "m", ...live]);
      const approver = home.start(process.execPath, [BIN, "approve", ...live, "--watch"]);
      await member.must("sh", ["-c", command]).finally(() => (approver.child.kill(), approver.done));
      await until("its rights", () => opens(own()), 5);
    }
    beforeEach(async () => {
      member = new Workspace();
      await join();
    });

    it.each([
      ["is listed", ["--add", "members=m:joined"]],
      ["is not listed", []],
    ])("and %s joins again under a new name, and only then loses the old one", async (_, listing) => {
      await w.ok(["apply", ...live, ...listing]);
      const stolen = own();
      expect((await w.json(["revoke", "m", ...live], 1)).next[0]).toMatch("token create --member m");
      expect(await opens(stolen)).toBe(true);
      await join();
      const report = await w.json(["revoke", "m", ...live, "--confirm-member", "m"]);
      await w.ok(["apply", ...live, "--prune"]);
      expect({ stolen: await opens(stolen), current: await opens(own()), trials: report.trials }).toMatchObject({
        stolen: false,
        current: true,
        trials: [{ refused: true }],
      });
      expect(states(await w.json(["history", "m"]))).toEqual(["unrecorded revoked"]);
    });

    it("is not let back in by a request in its old name, also after state is lost", async () => {
      const stolen = own();
      await w.ok(["revoke", "m", ...live, "--confirm-member", "m"]);
      const elsewhere = await adopted();
      const spec = {
        request: encode(makeRequest({ cn: "system:karmada:agent:m", o: [AGENTS] })),
        signerName: "kubernetes.io/kube-apiserver-client",
        usages: ["digital signature", "client auth"],
      };
      await plane.api("/apis/certificates.k8s.io/v1/certificatesigningrequests", {
        method: "POST",
        body: { metadata: { name: "old" }, spec },
      });
      for (const home of [w, elsewhere])
        expect((await home.run(["approve", ...live, "--dry-run"])).stdout).toMatch("was revoked");
      await join(elsewhere);
      expect({ stolen: await opens(stolen), current: await opens(own()) }).toEqual({ stolen: false, current: true });
    });
  });

  it("says what it cannot know of a member that has no rights under its own name", async () => {
    await plane.apply(memberCluster("shared", "Pull"), memberCluster("pushed", "Push"));
    await w.refuses(["revoke", "shared", ...live], "no binding shows which user", "rotate-ca main");
    await w.refuses(["revoke", "pushed", ...live], "token push --member pushed");
    await w.refuses(["revoke", "nobody", ...live], "There is no component or member");
  });

  it.each([
    ["saw", ["karmada-host", "karmada-apiserver", "a", "b"]],
    ["did not see", ["karmada-host", "a", "b"]],
  ])("grants no revoked name again for a Secret that lags, if adopt %s the bindings", async (_, contexts) => {
    await w.ok(["revoke", "a", ...live]);
    const lagging = await plane.get("secret", "-n", "in-a", "karmada-agent-config");
    await w.ok(["revoke", "a", ...live]);
    // Otherwise the bindings are later than all that adopt sees, and apply refuses the state as an old copy.
    await w.ok(["apply", ...live, "--renew", "etcd"]);
    await plane.kubectl(
      ["replace", "-f", "-"],
      JSON.stringify({ ...lagging, metadata: { ...lagging.metadata, resourceVersion: undefined } }),
    );
    const elsewhere = new Workspace();
    const vars = ["--values", w.path("members.yaml"), "--set", `apiserverUrl=${plane.url}`];
    const kubeconfig = plane.kubeconfigFor(plane.admin, "some", contexts);
    await elsewhere.ok(["adopt", ...HARDENED, "--kubeconfig", kubeconfig, ...vars, "--trust-only", "missing"]);
    await elsewhere.ok(["apply", ...live]);
    expect({ stolen: await opens(credential(lagging)), current: await opens(await agent("a")) }).toEqual({
      stolen: false,
      current: true,
    });
  });

  it("gives a member that was removed before state was lost a new name when it comes back", async () => {
    const stolen = await agent("a");
    await w.ok(["apply", ...live, "--remove", "members=a", "--prune"]);
    const elsewhere = await adopted();
    const b = await agent("b");
    await elsewhere.ok(["apply", ...live, "--values", w.path("members.yaml")]);
    await until("the new grant", async () => opens(await agent("a")), 5);
    expect({ stolen: await opens(stolen), untouched: await opens(b) }).toEqual({ stolen: false, untouched: true });
  });

  it("calls nothing revoked after state was lost in the middle of a revocation, until that is run again", async () => {
    const far = ["--add", "members=far:offline"];
    await w.ok(["apply", ...live, ...far]);
    await w.ok(["revoke", "far", ...live, "--confirm-member", "far"]);
    const stolen = w.state().certificates["agent/far"];
    await w.json(["revoke", "far", ...live], 1);
    const elsewhere = await adopted("--values", w.path("members.yaml"), ...far);
    await elsewhere.ok(["apply", ...live]);
    await elsewhere.json(["revoke", "far", "--check", ...live], 1);
    const { superseded } = await elsewhere.json(["status", ...live]);
    expect(superseded.map(({ name }) => name)).toEqual(expect.arrayContaining(["admin", "agent/far"]));
    expect(await opens(stolen)).toBe(true);
    await elsewhere.ok(["revoke", "far", ...live, "--confirm-member", "far"]);
    expect(await opens(stolen)).toBe(false);
  });

  it("deletes the tokens with which a member could obtain its new name, and names one that any member can use", async () => {
    const tokenFor = async (...member) => (await w.json(["token", "create", ...member, ...live])).token.split(".")[0];
    const [, other, any] = [await tokenFor("--member", "a"), await tokenFor("--member", "b"), await tokenFor()];
    expect((await w.ok(["revoke", "a", ...live])).stderr).toMatch(`certgen token delete ${any}`);
    expect((await w.json(["token", "list", ...live])).tokens.map(({ id }) => id).sort()).toEqual([other, any].sort());
  });

  it("lets no watcher give system:masters back after the install was adopted with another profile", async () => {
    const elsewhere = new Workspace();
    const vars = ["--values", w.path("members.yaml"), "--trust-only", "missing"];
    expect((await elsewhere.ok(["adopt", ...KARMADA, ...live, ...vars])).stderr).toMatch("If the install is hardened");
    const before = await held("karmada-scheduler-config");
    expect((await elsewhere.run(["apply", ...live, "--watch"])).stderr).toMatch("A watcher does not do this");
    expect(await held("karmada-scheduler-config")).toEqual(before);
  });

  it("does not take a CA that state has dropped for one that the servers have", async () => {
    for (const stage of ["trust", "issue", "drop"])
      await w.ok(["rotate-ca", "main", "--stage", stage, "--state-only", "--force"]);
    const report = await w.json(["revoke", "admin", "--check", ...live], 1);
    expect(report.trials.map(({ answer }) => answer).join()).toMatch(
      "karmada-apiserver-cert still trusts the dropped CA",
    );
    expect(states(await w.json(["history", "admin", ...live]))).toEqual(["new superseded", "issuer current"]);
  });
});

describe("from files", () => {
  const HOSTS = ["--profile", "p.yaml", "--cert-dir", "c"];
  const job = { role: "client", authority: "main", cn: "job", secret: false };
  const stages = async (w, ...moves) => {
    for (const move of moves) await w.ok(["rotate-ca", "main", ...HOSTS, "--force", ...move.split(" ")]);
  };

  it.each([
    ["this release", (revocation) => revocation],
    ["the first of format 2", ({ distrusted }) => ({ distrusted })],
  ])("a revocation that %s left open does not absorb a later one", async (_, asStored) => {
    const w = new Workspace({ "p.yaml": profile({ components: { job } }) });
    await w.ok(HOSTS);
    await w.json(["revoke", "job"], 1);
    const state = decodeState(w.read(".certgen/shop/state.json"), "shop", "");
    w.write(
      ".certgen/shop/state.json",
      encodeState({ ...state, revocations: { job: asStored(state.revocations.job) } }),
    );
    await stages(w, "--stage trust", "--stage issue", "--stage drop");
    const stolen = w.read("c/job.crt");
    await w.ok(["--renew", "job"]);
    expect((await w.json(["revoke", "job"], 1)).rotations).toEqual(["main"]);
    await stages(w, "--stage trust", "--stage issue", "--stage drop");
    await w.ok(["revoke", "job"]);
    const verifies = (cert) => verify(cert, w.read("c/ca.crt"));
    expect({ stolen: verifies(stolen), current: verifies(w.read("c/job.crt")) }).toEqual({
      stolen: expect.not.stringMatching(/^OK$/),
      current: "OK",
    });
  });

  it("an installer's key that also signs tokens is not revoked with its CA alone", async () => {
    const w = new Workspace({ "in.yaml": list(LAYOUTS.karmadactl()) });
    await w.ok(["adopt", ...KARMADA, "--against", "in.yaml", "--trust-only", "missing"]);
    await w.run(["--state-only"]);
    const rotate = async (name) => {
      for (const stage of ["trust", "issue", "drop"]) await w.ok(["rotate-ca", name, "--stage", stage, "--force"]);
    };
    const shared = async () => (await w.json(["history", "karmada-scheduler-config"])).certificates[0].state;
    await rotate("main");
    const { rotations } = await w.json(["revoke", "karmada-scheduler-config", "--dry-run"]);
    expect({ shared: await shared(), rotations }).toEqual({
      shared: "superseded",
      rotations: expect.arrayContaining(["service-account"]),
    });
    await rotate("service-account");
    expect(await shared()).toBe("revoked");
  });

  it("the name of a Secret that once held a CA's key leads to the rotation", async () => {
    const w = new Workspace();
    await w.ok([...KARMADA, "--set", "installer=helm", "--set", "csrSigner=certgen", "--state-only"]);
    await w.refuses(["revoke", "karmada-cert"], "rotate-ca all");
    await w.refuses(["revoke", "certgen-karmada-kube-controller-manager-ca-cert"], "revoke main");
  });

  it("an abort erases the key of the CA that it takes out", async () => {
    const w = new Workspace({ "p.yaml": profile({ components: { web: WEB } }) });
    await w.ok(HOSTS);
    await stages(w, "--stage trust", "--abort");
    expect(Object.values(w.state("shop").cas).map(({ key }) => key.kind)).toEqual(["pem", "none"]);
  });

  it("adopt believes the bindings over a member's Secret that lags", async () => {
    const w = new Workspace();
    const again = async () => {
      for (const flag of ["--remove", "--add"]) await w.ok([...KARMADA, flag, "members=m1"]);
      return w.state().generations["system:karmada:agent:m1"].current;
    };
    await w.ok([...KARMADA, "--set", "members=m1"]);
    await again();
    w.copy("out/m1", "lagging");
    const current = await again();
    w.copy("lagging", "out/m1");
    w.remove(".certgen");
    await w.ok(["adopt", ...KARMADA, "--set", "members=m1", "--against", "out", "--trust-only", "missing"]);
    await w.ok(KARMADA);
    const users = w.objects("out/karmada-apiserver").flatMap(({ subjects = [] }) => subjects.map(({ name }) => name));
    expect(new Set(users)).toEqual(new Set([current]));
  });
});
