// A CA for each cluster, and the profiles of the three meshes. A Go program, etcd and Helm judge what they write.
import { randomUUID, X509Certificate } from "node:crypto";
import { rmSync } from "node:fs";
import { loadAll } from "js-yaml";
import { beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { adopt, audit, diff, generate, revoke, rotateCa } from "../src/index.ts";
import { answerRequests, companyCa, signRequest } from "./support/company.js";
import { freePort, until } from "./support/control-plane.js";
import { MESHES } from "./support/meshes.js";
import { verify } from "./support/openssl.js";
import { describeWith } from "./support/tools.js";
import { credential, pems, profile, text, Workspace } from "./support/workspace.js";

const MEMBERS = ["east", "west", "north"];
const DAY = 86_400_000;
const FILES = {
  istio: ([secret]) => ({
    chain: text(secret, "cert-chain.pem"),
    key: text(secret, "ca-key.pem"),
    roots: text(secret, "root-cert.pem"),
  }),
  linkerd(objects) {
    const [secret, { data }] = ["Secret", "ConfigMap"].map((kind) => objects.find((each) => each.kind === kind));
    const [chain, key] = "crt.pem" in secret.data ? ["crt.pem", "key.pem"] : ["tls.crt", "tls.key"];
    return { chain: text(secret, chain), key: text(secret, key), roots: data["ca-bundle.crt"] };
  },
};

class Mesh extends Workspace {
  constructor(kind, set = {}) {
    super();
    Object.assign(this, { kind, set });
  }

  with = (more) => this.options({ profile: `${this.kind}.yaml`, ...more });
  generate = (more) => generate(this.with({ set: { members: MEMBERS, ...this.set }, ...more }));
  stage = (name, stage) =>
    rotateCa(this.with({ name, against: this.path("out"), ...(stage === "abort" ? { abort: true } : { stage }) }));
  clusters = (title = "now", members = MEMBERS) =>
    members.map((member) => ({ name: `${member} ${title}`, ...FILES[this.kind](this.objects(`out/${member}`)) }));

  /** A folder for each cluster, laid out as certgen's own. */
  running(root, flag) {
    for (const member of MEMBERS)
      for (const object of MESHES[this.kind](root, member, flag))
        this.write(`found/${member}/${object.metadata.namespace}/${object.metadata.name}.yaml`, {
          ...object,
          metadata: { ...object.metadata, uid: randomUUID() },
        });
    return MEMBERS.map((member) => ({
      name: `${member} before`,
      ...FILES[this.kind](this.objects(`found/${member}`)),
    }));
  }

  adopt = (more) =>
    adopt(
      this.with({ outDir: undefined, against: this.path("found"), set: { members: MEMBERS, ...this.set }, ...more }),
    );
}

const blocked = ({ certificates }) => certificates.filter(({ action }) => action === "blocked").map(({ id }) => id);

describeWith("go", "openssl")("a mesh's CAs", () => {
  const home = new Workspace();
  beforeAll(() => home.buildGo("mesh"), 600_000);
  const failures = async (...clusters) =>
    JSON.parse(await home.must("./mesh", [], { input: JSON.stringify(clusters.flat()) }));

  /** Pods of two neighbouring stages run side by side, so each stage must also work with the one before. */
  async function through(w, name, stages, last = w.clusters("before")) {
    for (const stage of stages) {
      await w.stage(name, stage);
      const now = w.clusters(stage);
      expect(await failures(last, now), stage).toEqual([]);
      expect((await diff(w.with({ outDir: undefined, against: w.path("out") }))).summary, stage).toMatchObject({
        update: 0,
        blocked: 0,
      });
      last = now;
    }
    return last;
  }
  const STAGES = ["trust", "issue", "drop"];
  const keysOf = (clusters) => clusters.map(({ key }) => key);

  describe.each(["istio", "linkerd"])("under %s", (kind) => {
    it("let every pair of clusters shake hands at every stage of the root's rotation, and then shut the old out", async () => {
      const w = new Mesh(kind);
      await w.generate();
      const [before, rootKey] = [w.clusters("before"), w.ca("root", kind).key];
      expect(new Set([rootKey, ...keysOf(before)]).size).toBe(4);
      const after = await through(w, "root", STAGES);
      expect(keysOf(after)).toEqual(keysOf(before));
      expect(after.map(({ roots }) => roots)).toEqual(MEMBERS.map(() => w.ca("root", kind).cert));
      expect(await failures(before[0], after[1])).toHaveLength(2);
    });

    it("are adopted with no key for the root, and rotated off it after an abort", async () => {
      const w = new Mesh(kind, kind === "linkerd" ? { scheme: "linkerd.io/tls" } : {});
      const before = w.running(companyCa(), kind === "linkerd");
      await w.adopt({ trustOnly: "root" });
      expect((await diff(w.with({ outDir: undefined, against: w.path("found") }))).summary).toMatchObject({
        update: 0,
        create: 0,
        blocked: 0,
      });
      expect(blocked(await w.generate({ renew: "cluster/east" }))).toEqual(["ca:cluster/east"]);
      const back = await through(w, "root", ["trust", "issue", "abort", "abort"], before);
      expect(back.map(({ chain, roots }) => [chain, roots])).toEqual(
        before.map(({ chain, roots }) => [pems(chain)[0], roots]),
      );
      expect(keysOf(await through(w, "root", STAGES))).toEqual(keysOf(before));
    });
  });

  it("replace a root whose key was copied to every cluster, which audit finds", async () => {
    const w = new Mesh("istio");
    const before = w.running(companyCa(), true);
    const found = async (folder) =>
      (await audit({ against: w.path(folder) })).findings
        .filter(({ rule }) => rule === "ca-key-copied")
        .map(({ message }) => message);
    expect(await found("found")).toEqual([expect.stringMatching(/"Company Root" .* lies in 3 clusters/)]);
    await w.adopt();
    await w.generate();
    await expect(w.stage("root", "trust")).rejects.toThrow("would not follow");
    expect(new Set(keysOf([before[0], ...(await through(w, "all", STAGES, before))])).size).toBe(4);
    expect(await found("out")).toEqual([]);
  });

  it("are renewed and replaced one at a time", async () => {
    const w = new Mesh("istio");
    await w.generate();
    const before = w.clusters();
    await w.generate({ renew: "cluster/east" });
    await through(w, "cluster/west", STAGES);
    const isSame = w
      .clusters()
      .map((now, index) => ["chain", "key", "roots"].filter((file) => now[file] === before[index][file]));
    expect(isSame).toEqual([["key", "roots"], ["roots"], ["chain", "key", "roots"]]);
    expect(await revoke(w.with({ outDir: undefined, name: "cluster/west" }))).toMatchObject({
      rotations: ["cluster/west", "root"],
      finished: false,
    });
    const onDay = async (days) =>
      (await w.generate({ clock: { now: () => Date.now() + days * DAY, sleep: () => Promise.resolve() } })).summary
        .update;
    expect([await onDay(870), await onDay(880), await onDay(881)]).toEqual([0, 3, 0]);
  });

  it("hold the root's drop for a cluster that lags, and do not let a member that was away under the new root", async () => {
    const w = new Mesh("istio");
    await w.generate();
    await w.generate({ set: { members: ["east", "west"] } });
    await w.stage("root", "trust");
    const lagging = w.read("out/west/istio-system/cacerts.yaml");
    await w.stage("root", "issue");
    w.write("out/west/istio-system/cacerts.yaml", lagging);
    await expect(w.stage("root", "drop")).rejects.toMatchObject({ remedy: expect.stringMatching("cacerts in west") });
    await w.generate({ set: {} });
    await w.stage("root", "drop");
    expect(blocked(await w.generate())).toEqual(["ca:cluster/north"]);
    for (const stage of STAGES) await w.stage("cluster/north", stage);
    expect(await failures(w.clusters())).toEqual([]);
  });

  it("leave a lagging cluster under its root until the next one is trusted, after state and the root's key are lost", async () => {
    const w = new Mesh("istio");
    await w.generate();
    await w.stage("root", "trust");
    const lagging = w.read("out/west/istio-system/cacerts.yaml");
    await w.stage("root", "issue");
    w.write("out/west/istio-system/cacerts.yaml", lagging);
    rmSync(w.path(".certgen"), { recursive: true });
    await w.adopt({ against: w.path("out"), trustOnly: "missing" });
    await w.generate();
    await through(w, "root", STAGES);
  });

  it("say that a cluster which leaves is still trusted, and revoke it by its name", async () => {
    const w = new Mesh("istio");
    await w.generate();
    const { stderr } = await w.ok(["--profile", "istio.yaml", "--remove", "members=north"]);
    expect(stderr).toMatch(/cluster\/north is off the list.* certgen revoke cluster\/north/);
    expect((await w.ok(["--profile", "istio.yaml"])).stderr).not.toMatch("off the list");
    expect((await revoke(w.with({ outDir: undefined, name: "north" }))).rotations).toContain("root");
  });

  it("work under a company's root, which must allow two levels below it", async () => {
    const w = new Mesh("linkerd", { signedBy: "request:" });
    expect((await w.generate()).summary).toMatchObject({ create: 0, pending: 3 });
    const args = ["--profile", "linkerd.yaml"];
    await expect(answerRequests(w, companyCa({ pathLength: 1 }), {}, args)).rejects.toThrow(
      "path length 1, and this needs 2",
    );
    const constrained = companyCa({ extensions: ["nameConstraints=permitted;DNS:example.com"] });
    await expect(answerRequests(w, constrained, {}, args)).rejects.toThrow("serviceaccount.identity.linkerd");
    const root = companyCa();
    await answerRequests(w, root, { days: 2000 }, args);
    await w.generate();
    const before = w.clusters("before");
    await w.ok(["ca", "request", "root", "--dir", "requests", ...args]);
    const renewed = signRequest(w.read("requests/root.csr"), root);
    await w.ok(["ca", "accept", w.write("renewed.crt", renewed), ...args]);
    await w.generate();
    expect(w.clusters().map(({ chain }) => chain)).toEqual(before.map(({ chain }) => pems(chain)[0] + renewed));
    expect(before.map(({ roots, chain }) => [roots, pems(chain).length])).toEqual(MEMBERS.map(() => [root.cert, 2]));
    expect(await failures(before, w.clusters())).toEqual([]);
    const revoking = (set) => revoke(w.with({ outDir: undefined, name: "cluster/west", set }));
    await expect(revoking()).rejects.toMatchObject({ remedy: expect.stringMatching("--set signedBy=none") });
    expect((await revoking({ signedBy: "none" })).rotations).toEqual(["cluster/west", "root"]);
  });

  it("are found unusable with no state, if their root has path length 0", async () => {
    const w = new Mesh("istio");
    const before = w.running(companyCa({ pathLength: 0 }));
    expect(await failures(before[0])).toHaveLength(1);
    const { secrets } = await diff(w.with({ outDir: undefined, against: w.path("found"), set: { members: MEMBERS } }));
    expect(secrets.map(({ reasons }) => reasons.map(({ code }) => code))).toEqual(MEMBERS.map(() => ["unusable"]));
  });

  it("sign their own member's components, which a new root leaves as they are", async () => {
    const each = "members";
    const authorities = { site: { each, signedBy: "root" }, root: {} };
    const components = { web: { each, role: "server", authority: "site", cn: "web", sans: "${member}.example" } };
    const w = new Workspace({ "p.yaml": profile({ vars: { members: ["a", "b"] }, authorities, components }) });
    await generate(w.options());
    const held = () => ["a", "b"].map((member) => credential(w.secret("web-cert", `out/${member}/default`)));
    const before = held();
    expect(verify(before[0].cert, before[1].ca, "-partial_chain")).not.toBe("OK");
    for (const stage of STAGES) await rotateCa(w.options({ name: "root", stage, against: w.path("out") }));
    expect(held().map(({ cert }) => [pems(cert)[0], verify(cert, w.ca("root", "shop").cert)])).toEqual(
      before.map(({ cert }) => [pems(cert)[0], "OK"]),
    );
  });
});

describeWith(
  "etcd",
  "etcdctl",
  "helm",
)("Cilium's Secrets", () => {
  const w = new Workspace();
  const secret = (member, name) => w.secret(`clustermesh-apiserver-${name}-cert`, `out/${member}/kube-system`);
  beforeAll(() => generate(w.options({ profile: "cilium-clustermesh.yaml", set: { members: MEMBERS } })));

  it.each(MEMBERS)("have the etcd of %s tell the clusters apart by name", async (own) => {
    const files = (member, name) =>
      ["tls.crt", "tls.key", "ca.crt"].map((key) =>
        w.write(`${member}/${name}/${key}`, text(secret(member, name), key)),
      );
    const [url, peer] = [`https://127.0.0.1:${await freePort()}`, `http://127.0.0.1:${await freePort()}`];
    const [cert, key, ca] = files(own, "server");
    const etcd = w.start(
      "etcd",
      `--data-dir=${own}/data --unsafe-no-fsync --listen-peer-urls=${peer} --listen-client-urls=${url} --advertise-client-urls=${url}
      --client-cert-auth --enable-grpc-gateway=false --cert-file=${cert} --key-file=${key} --trusted-ca-file=${ca}`.split(
        /\s+/,
      ),
    );
    onTestFinished(() => (etcd.child.kill("SIGKILL"), etcd.done));
    const as = (member, name) => (words) => {
      const [crt, secretKey, bundle] = files(member, name);
      return w.exec("etcdctl", [
        `--endpoints=${url}`,
        `--cert=${crt}`,
        `--key=${secretKey}`,
        `--cacert=${bundle}`,
        ...words.split(" "),
      ]);
    };
    const [allowed, other] = MEMBERS.filter((member) => member !== own);
    const admin = as(own, "admin");
    await until(
      () => etcd.output.stderr,
      async () => (await admin("put cilium/state 1")).code === 0,
    );
    const users = { root: "root", [`admin-${own}`]: "root", [`remote-${allowed}`]: "remote" };
    const setup = [
      "role add root",
      "role add remote",
      "role grant-permission remote --prefix read cilium/",
      ...Object.entries(users).flatMap(([user, role]) => [
        `user add ${user} --no-password`,
        `user grant-role ${user} ${role}`,
      ]),
      "auth enable",
    ];
    for (const words of setup) expect(await admin(words), words).toMatchObject({ code: 0 });
    const may = async (client, words) => (await client(words)).code === 0;
    expect({
      listed: await may(as(allowed, "remote"), "get cilium/state"),
      writes: await may(as(allowed, "remote"), "put cilium/state 2"),
      unlisted: await may(as(other, "remote"), "get cilium/state"),
      othersAdmin: await may(as(allowed, "admin"), "get cilium/state"),
      ownAdmin: await may(admin, "put cilium/state 2"),
    }).toEqual({ listed: true, writes: false, unlisted: false, othersAdmin: false, ownAdmin: true });
  });

  it("hold no CA's key", () => {
    expect(w.objects("out").filter((each) => new X509Certificate(credential(each).cert).ca)).toEqual([]);
    expect(w.objects("out")).toHaveLength(12);
  });

  it.skipIf(!process.env.CILIUM_CHART)("are what its chart mounts, and does not write", async () => {
    const tls = ["auto.enabled=false", "enableSecrets=false", "authMode=cluster"].map(
      (each) => `clustermesh.apiserver.tls.${each}`,
    );
    const values = [
      "cluster.name=east",
      "cluster.id=1",
      "clustermesh.useAPIServer=true",
      "clustermesh.config.enabled=true",
      ...tls,
    ];
    const objects = loadAll(
      await w.must("helm", ["template", process.env.CILIUM_CHART, "-n", "kube-system", "--set", values.join()]),
    ).filter(Boolean);
    const isOurs = (name) => /^clustermesh-apiserver-.*-cert$/.test(name);
    const mounted = objects
      .flatMap(({ spec }) => spec?.template?.spec.volumes ?? [])
      .flatMap(({ projected }) => projected?.sources ?? [])
      .flatMap((source) =>
        isOurs(source.secret?.name) ? source.secret.items.map(({ key }) => `${source.secret.name}/${key}`) : [],
      );
    const written = w
      .objects("out/east")
      .flatMap(({ metadata, data }) => Object.keys(data).map((key) => `${metadata.name}/${key}`));
    expect(new Set(mounted)).toEqual(new Set(written));
    expect(objects.filter(({ kind, metadata }) => kind === "Secret" && isOurs(metadata.name))).toEqual([]);
  });
});
