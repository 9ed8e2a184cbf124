// Runs every command of the walkthroughs and the how-to pages, and checks what each page promises.
import { readdirSync, readFileSync, existsSync } from "node:fs";
import { X509Certificate } from "node:crypto";
import { dirname, join, relative } from "node:path";
import { dump, loadAll } from "js-yaml";
import { describe, expect, it, onTestFinished } from "vitest";
import { generate } from "../src/index.ts";
import { companyCa } from "./support/company.js";
import { call, ControlPlane, crd, freePort, leafCredentials, until } from "./support/control-plane.js";
import { INSTALLERS } from "./support/installers.js";
import { startVault } from "./support/key-stores.js";
import { deployment, LAYOUTS } from "./support/layouts.js";
import { blocksOf, follow } from "./support/manual.js";
import { MESHES } from "./support/meshes.js";
import { verify } from "./support/openssl.js";
import { runRollouts } from "./support/rollouts.js";
import { describeLive } from "./support/tools.js";
import { credential, HOST, KARMADA, kubeconfigCredential, leaf, ROOT, Workspace } from "./support/workspace.js";

const NS = "karmada-system";
const ADMIN = "certs/admin.kubeconfig";
const POLICIES = [
  "--feature-gates=MutatingAdmissionPolicy=true",
  "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
];

async function started(starting) {
  const server = await starting;
  onTestFinished(() => server.stop());
  return server;
}

/** An empty host, and a folder whose kubeconfig leads there. */
async function emptyHost(options) {
  const [w, host] = [new Workspace(), await started(ControlPlane.generated(undefined, options))];
  w.env.KUBECONFIG = host.kubeconfigFor(host.admin, "host", ["karmada-host", "member1"]);
  await host.namespaces(NS);
  return { w, host, secrets: async () => (await host.get("secrets", "-n", NS)).items };
}

/** A host, and on its Secrets a Karmada API whose processes restart when their workloads do. */
async function install() {
  const { w, host, secrets } = await emptyHost();
  const plane = await started(ControlPlane.generated(w, { controllers: true }));
  w.env.KUBECONFIG += `:${w.path(ADMIN)}`;
  await plane.apply(crd("cluster.karmada.io", "clusters", "Cluster", "Cluster"));
  await w.ok(["apply"]);
  const mounts = (prefix) => [...plane.secrets.keys()].filter((name) => name.startsWith(prefix));
  await host.apply(
    deployment("etcd", mounts("etcd-")),
    deployment("apiserver", mounts("karmada-apiserver-")),
    deployment("scheduler", ["karmada-scheduler-config"]),
  );
  await started(
    runRollouts(host, NS, async (name, mounted) => {
      plane.mount((await secrets()).filter(({ metadata }) => mounted.includes(metadata.name)));
      plane.useAdmin(kubeconfigCredential(w.read(ADMIN)));
      if (name !== "scheduler") await plane.restart(name);
    }),
  );
  return { w, host, plane, secrets, held: async (name) => credential(await host.get("secret", "-n", NS, name)) };
}

/** The installer's Secrets and workloads, on a host that stands in for the Karmada API too. */
async function migrated(page, name, secrets, code = 0) {
  const { w, host } = await emptyHost({ apiserverFlags: POLICIES });
  w.env.KUBECONFIG = host.kubeconfig;
  const workloads = INSTALLERS[name].workloads.filter(
    ({ kind, metadata }) => kind !== "Job" && metadata.name !== "agent",
  );
  await host.apply(
    ...[...secrets, ...workloads].map((each) => ({ ...each, metadata: { ...each.metadata, namespace: NS } })),
  );
  await started(runRollouts(host, NS));
  // No pod serves the install's own API here, so every command is told to take the host for it.
  w.remove(`${w.dir}.bin/certgen`);
  const wrapper = `#!/bin/sh\n${ROOT}/bin/certgen.cjs "$@" --context karmada-apiserver=karmada-apiserver\n[ $? = ${code} ]\n`;
  await w.must("chmod", ["+x", w.write(`${w.dir}.bin/certgen`, wrapper)]);
  await follow(page, w);
  const mounted = (await host.get("deployments", "-n", NS)).items.flatMap(({ spec }) =>
    spec.template.spec.volumes.flatMap(({ secret }) => secret?.secretName ?? []),
  );
  expect(mounted.length > 0).toBe(true);
  expect(mounted.filter((each) => secrets.some(({ metadata }) => metadata.name === each))).toEqual([]);
}

/** Two clusters of a mesh, whose root openssl has made. Gives what they hold after the page's commands. */
async function meshAfter(page, kind, ...how) {
  const [w, root] = [new Workspace(), companyCa()];
  const planes = await Promise.all([1, 2].map(() => started(ControlPlane.generated())));
  const members = ["east", "west"].map((name, index) => [name, planes[index]]);
  w.env.KUBECONFIG = members.map(([name, plane]) => plane.kubeconfigFor(plane.admin, name, [name])).join(":");
  for (const [name, plane] of members) {
    const objects = MESHES[kind](root, name, ...how);
    await plane.namespaces(objects[0].metadata.namespace);
    await plane.apply(...objects);
  }
  await follow(page, w);
  await w.ok(["diff", "--context", "east"]);
  const secrets = await Promise.all(planes.map((plane) => plane.get("secrets", "-A", "-l", "certgen/install")));
  const values = secrets.flatMap(({ items }) => items).flatMap(({ data }) => Object.values(data));
  expect(values.length).toBeGreaterThan(5);
  expect(values.filter((value) => [root.cert, root.key].some((pem) => atob(value).includes(pem)))).toEqual([]);
}

const PAGES = {
  "how-to/istio": (page) => meshAfter(page, "istio", true),
  "how-to/linkerd": (page) => meshAfter(page, "linkerd"),
  "how-to/cilium": (page) => meshAfter(page, "cilium"),

  async "how-to/company-ca"(page) {
    const [{ w, plane, secrets }, root] = [await install(), companyCa()];
    w.write("company-root.crt", root.cert);
    w.write("company-root.key", root.key);
    const [first, ...rest] = blocksOf(page);
    const byVault = rest.pop();
    await follow([{ ...first, code: first.code.replace("\n", " || [ $? = 1 ]\n") }, ...rest], w);
    const admin = kubeconfigCredential(w.read(ADMIN));
    expect(await plane.whoami(admin)).toBeDefined();
    expect(new Set(leafCredentials(await secrets()).map(([, { cert }]) => verify(cert, root.cert)))).toEqual(
      new Set(["OK"]),
    );

    const [fresh, vault] = [new Workspace(), await started(startVault())];
    await vault.cli("secrets enable -path=company pki");
    await vault.cli("write company/config/ca pem_bundle=-", root.cert + root.key);
    Object.assign(fresh.env, vault.env);
    await follow([byVault], fresh);
    expect(verify(credential(fresh.secret("etcd-cert")).cert, root.cert)).toBe("OK");
  },

  "start/helm": (page) =>
    migrated(page, "helm", JSON.parse(JSON.stringify(LAYOUTS.helm()).replaceAll('"karmada-', '"rel-'))),
  "start/operator": (page) => migrated(page, "operator", LAYOUTS.operator(), 1),
  "start/karmadactl": (page) => migrated(page, "init", LAYOUTS.karmadactl()),

  async "start/script"(page) {
    const { w, host, secrets } = await emptyHost();
    const old = LAYOUTS.script();
    await host.apply(...old);
    const { cert, key } = credential(old.find(({ metadata }) => metadata.name.endsWith("-ca-cert")));
    for (const [name, pem] of Object.entries({ "ca.crt": cert, "ca.key": key })) w.write(`.karmada/${name}`, pem);
    await follow(page, w);
    const admin = kubeconfigCredential(w.read(ADMIN));
    const plane = await started(ControlPlane.boot(await secrets(), admin));
    expect(admin.ca).toEqual(cert);
    expect((await plane.whoami(admin)).username).toBe("system:admin");
  },

  async "how-to/add-a-member"(page) {
    const { w, plane, held } = await install();
    await follow(page, w);
    const agents = [
      await held("karmada-agent-config"),
      credential(w.secret("karmada-agent-config", `out/member2/${NS}`)),
      kubeconfigCredential(w.read("member/out/member3/agent.kubeconfig")),
    ];
    const answers = agents.map(
      async (each) => (await plane.api("/apis/cluster.karmada.io/v1alpha1/clusters", each)).status,
    );
    expect(await Promise.all(answers)).toEqual([403, 200, 200]);
  },

  async "how-to/add-a-name"(page) {
    const { w, plane } = await install();
    const dial = async () => (await plane.api("/readyz", { servername: "karmada.example.com" })).status;
    const before = await dial();
    await follow(page, w);
    expect(before).toBe(0);
    expect(await dial()).toBe(200);
  },

  async "how-to/renew"(page) {
    const { w, plane, held } = await install();
    await follow(page, w);
    for (const each of [await held("karmada-scheduler-config"), kubeconfigCredential(w.read(ADMIN))]) {
      expect(Date.parse(new X509Certificate(each.cert).validTo) - Date.now()).toBeLessThan(86_400_000);
      expect(await plane.whoami({ cert: each.cert, key: each.key })).toBeDefined();
    }
  },

  async "how-to/answer-a-leak"(page) {
    const { w, plane, held } = await install();
    const answer = async ({ cert, key }) =>
      (await plane.api("/apis/cluster.karmada.io/v1alpha1/clusters", { cert, key })).status;
    const [blocks, keys] = [blocksOf(page), []];
    for (const part of [blocks.slice(0, 2), blocks.slice(2)]) {
      keys.push(await held("karmada-scheduler-config"));
      await follow(part, w);
    }
    keys.push(await held("karmada-scheduler-config"));
    expect(await Promise.all(keys.map(answer))).toEqual([401, 403, 200]);
  },

  async "how-to/rotate"(page) {
    const { w, plane, held } = await install();
    const opens = async (admin, client) => [await plane.whoami(admin), await plane.readsEtcd(client)];
    const old = [plane.admin, await held("etcd-etcd-client-cert")];
    await follow(page, w);
    expect(await opens(...old)).toEqual([undefined, false]);
    expect(await opens(plane.admin, await held("etcd-etcd-client-cert"))).toEqual([expect.anything(), true]);
  },

  async "how-to/users"(page) {
    const { w, plane } = await install();
    await follow(page, w);
    const answer = async (file) => {
      const { cert, key } = kubeconfigCredential(w.read(file));
      return (await plane.api("/api/v1/configmaps", { cert, key })).status;
    };
    expect({ dev: await answer("dev.kubeconfig"), nightly: await answer("nightly.kubeconfig") }).toEqual({
      dev: 401,
      nightly: 200,
    });
  },

  async "how-to/recover"(page) {
    const { w, secrets, host } = await emptyHost();
    await generate(w.options({ set: { validity: "1d" }, at: new Date(Date.now() - 2 * 86_400_000) }));
    await host.kubectl(["apply", "--server-side", "-f", w.path(HOST)]);
    const [expiry, loss] = blocksOf(page);
    await follow([expiry], w);
    const renewed = await secrets();
    await started(ControlPlane.boot(renewed, kubeconfigCredential(w.read(ADMIN))));
    for (const name of [".certgen", "certs", "out"]) w.remove(name);
    await follow([loss], w);
    expect((await secrets()).map(({ data }) => data)).toEqual(renewed.map(({ data }) => data));
  },

  async "how-to/vault"(page) {
    const [{ w, plane, secrets }, vault] = [await install(), await started(startVault())];
    Object.assign(w.env, vault.env);
    await follow(page, w);
    expect(Object.values(w.state().cas).filter(({ key }) => key.kind === "pem")).toEqual([]);
    expect((await secrets()).filter((each) => credential(each)?.key && leaf(each).ca)).toEqual([]);
    expect(await plane.whoami(kubeconfigCredential(w.read(ADMIN)))).toBeDefined();
  },

  async "how-to/second-instance"(page) {
    const { w, host, secrets } = await emptyHost();
    await w.ok(["apply", ...KARMADA, "--cluster", "karmada-host"]);
    const first = await secrets();
    await follow(page, w);
    await w.ok(["apply", "--cluster", "karmada-host", "--prune"]);
    const second = (await host.get("secrets", "-n", "karmada-staging")).items;
    expect(await secrets()).toEqual(first);
    expect(second.length).toBe(27);
    expect(credential(second[0]).ca === credential(first[0]).ca).toBe(false);
  },

  /** Argo CD itself follows this page in test/pods/deployed.test.js. */
  async "how-to/gitops"(page) {
    const w = new Workspace();
    Object.assign(w.env, {
      GIT_AUTHOR_NAME: "t",
      GIT_COMMITTER_NAME: "t",
      EMAIL: "t@example.com",
      HOME: new Workspace().dir,
    });
    w.copy(`${ROOT}/examples/flux/seal.sh`, "seal.sh");
    await w.must("git", ["init", "-q"]);
    await follow(page, w);
    const sealed = "clusters/host/certgen";
    expect(
      await w.exec("git", ["grep", "-lE", "PRIVATE KEY|UFJJVkFURSBLRVk|BSSVZBVEUgS0VZ|QUklWQVRFIEtFW"]),
    ).toMatchObject({ code: 1 });
    const again = async (flags) =>
      w.must("bash", [
        "-ec",
        `${blocksOf(page)
          .at(-1)
          .code.replace("generate", flags)
          .replace(/^git .*/m, "")} git status --short`,
      ]);
    expect(await again("generate")).not.toMatch(sealed);
    expect((await again("--renew etcd --set internalEtcd=true")).match(/^ . clusters.*/gm)).toEqual([
      ` M ${sealed}/${NS}/etcd-cert.yaml`,
    ]);
    expect(loadAll(await w.must("sops", ["--decrypt", `${sealed}/${NS}/etcd-cert.yaml`]))).toEqual([
      w.secret("etcd-cert"),
    ]);
    w.write(`${sealed}/mine.yaml`, "{}");
    expect((await again("--set internalEtcd=false")).match(/^ D clusters/gm)).toHaveLength(5);
    expect(w.exists(`${sealed}/mine.yaml`)).toBe(true);
    w.remove(`${sealed}/mine.yaml`);

    const spec = {
      interval: "1m",
      prune: true,
      path: sealed,
      sourceRef: { kind: "GitRepository", name: "r" },
      decryption: { provider: "sops" },
    };
    w.write(
      "flux",
      dump({
        apiVersion: "kustomize.toolkit.fluxcd.io/v1",
        kind: "Kustomization",
        metadata: { name: "k", namespace: "flux-system" },
        spec,
      }),
    );
    const built = await w.must("flux", [
      "build",
      "kustomization",
      "k",
      "--path",
      sealed,
      "--kustomization-file",
      "flux",
      "--dry-run",
    ]);
    expect(loadAll(built).filter((each) => each?.kind === "Secret")).toHaveLength(22);
  },

  /** On three addresses of loopback. */
  async "how-to/own-profile"(page) {
    const w = new Workspace();
    await follow(
      blocksOf(page).map((block) => ({ ...block, code: block.code.replaceAll("10.0.0.", "127.0.0.") })),
      w,
    );
    const flags = /```ini\n([^]*?)```/
      .exec(readFileSync(`${ROOT}/${page}`, "utf8"))[1]
      .trim()
      .split(/\s+/);
    const [client, peer] = [await freePort(), await freePort()];
    const urlOf = (number, port) => `https://127.0.0.1${number}:${port}`;
    // On loopback a peer dials from 127.0.0.1, which etcd would look for in its certificate.
    const shared = [
      ...flags,
      "--experimental-peer-skip-client-san-verification",
      `--initial-cluster=${[1, 2, 3].map((n) => `etcd${n}=${urlOf(n, peer)}`)}`,
    ];
    const servers = [1, 2, 3].map((n) => {
      const urls = {
        "listen-client": client,
        "advertise-client": client,
        "listen-peer": peer,
        "initial-advertise-peer": peer,
      };
      const own = Object.entries(urls).map(([flag, port]) => `--${flag}-urls=${urlOf(n, port)}`);
      return w.start("etcd", [`--name=etcd${n}`, ...own, ...shared], { cwd: `certs/etcd${n}` });
    });
    onTestFinished(() => servers.forEach(({ child }) => child.kill("SIGKILL")));
    const as = (name, ca) => ({
      cert: w.read(`certs/${name}.crt`),
      key: w.read(`certs/${name}.key`),
      ca: w.read(`certs/${ca}-ca.crt`),
      host: "127.0.0.12",
    });
    const put = async (who) =>
      (await call(client, "/v3/kv/put", { method: "POST", body: { key: "YQ==" }, ...who })).status;
    await until(
      () => servers[0].output.stderr.slice(-2000),
      async () => (await put(as("app", "clients"))) === 200,
    );
    const asPeer = async (name) => (await call(peer, "/version", as(name, "peers"))).status;
    expect(await put(as("etcd1/peer", "clients"))).toBe(0);
    expect(await asPeer("app")).toBe(0);
    expect(await asPeer("etcd1/peer")).toBe(200);
    // It shows a new certificate with no restart. The page ends with CAs that have no key, so only a rotation gives one.
    await w.ok(["rotate-ca", "clients", "--stage", "trust"]);
    await w.ok(["rotate-ca", "clients", "--stage", "issue", "--against", "certs"]);
    const { stdout } = await w.exec("openssl", ["s_client", "-connect", `127.0.0.12:${client}`]);
    expect(stdout).toContain(w.read("certs/etcd2/server.crt").trim());
  },
};

const ALL = ["README.md", ...readdirSync(`${ROOT}/docs`, { recursive: true }).map((name) => `docs/${name}`)].filter(
  (name) => name.endsWith(".md"),
);

describeLive(
  "vault",
  "sops",
  "flux",
  "kustomize",
  "age-keygen",
)("the manual's commands", { timeout: 300_000 }, () => {
  it.each(Object.keys(PAGES))("do what %s says", (name) => PAGES[name](`docs/${name}.md`));
});

describe("the manual", () => {
  // test/package.test.js runs the README's.
  it("has no walkthrough or how-to page whose commands are not run", () => {
    const pages = ALL.filter((page) => /\/(start|how-to)\//.test(page) && blocksOf(page).length > 0);
    expect(pages.sort()).toEqual(
      Object.keys(PAGES)
        .map((name) => `docs/${name}.md`)
        .sort(),
    );
  });

  it("has no link that leads nowhere, and no table row that a window cannot hold", () => {
    const read = (page) => readFileSync(`${ROOT}/${page}`, "utf8");
    const anchorsOf = (page) =>
      [...read(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
        title
          .toLowerCase()
          .replace(/[^\w -]/g, "")
          .replaceAll(" ", "-"),
      );
    const broken = ALL.flatMap((page) =>
      [...read(page).matchAll(/\]\((?!https:)([^)#]*)#?([^)]*)\)/g)].flatMap(([link, path, anchor]) => {
        const target = path ? relative(ROOT, join(ROOT, dirname(page), path)) : page;
        return existsSync(`${ROOT}/${target}`) && (!anchor || anchorsOf(target).includes(anchor))
          ? []
          : `${page}: ${link}`;
      }),
    );
    const sources = readdirSync(`${ROOT}/src`, { recursive: true }).filter((name) => name.endsWith(".ts"));
    const named = sources.flatMap((name) => read(`src/${name}`).match(/docs\/[\w/-]+\.md/g) ?? []);
    const wide = ALL.flatMap((page) => read(page).match(/^\|.{120,}/gm) ?? []);
    expect([...broken, ...named.filter((page) => !ALL.includes(page)), ...wide]).toEqual([]);
  });
});
