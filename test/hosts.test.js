// Hosts outside Kubernetes: certificates that are in no Secret, and copies of their files.
import { X509Certificate, createPrivateKey } from "node:crypto";
import { beforeEach, describe, expect, it } from "vitest";
import { profile, WEB, Workspace } from "./support/workspace.js";

const PROFILE = ["--profile", "p.yaml"];
const host = (name, ip) => ({ name, vars: { ip } });
const [N1, N2] = [host("n1", "10.0.0.1"), host("n2", "10.0.0.2")];
const node = (authority) => ({
  each: "nodes",
  role: "peer",
  authority,
  cn: "${member}",
  sans: ["${ip}"],
  secret: false,
});
const hosts = (nodes = [N1, N2], more = {}) =>
  profile({
    vars: { ip: null, nodes },
    authorities: { clients: {}, peers: {} },
    components: {
      server: node("clients"),
      peer: node("peers"),
      app: { role: "client", authority: "clients", cn: "app", secret: false },
      ...more,
    },
  });

let w;
beforeEach(() => (w = new Workspace({ "p.yaml": hosts() })));

const issued = (layout = "members") => w.ok([...PROFILE, "--cert-dir", "certs", "--cert-layout", layout]);
/** As a shell's * copies it, without the hidden ledger. */
const copied = () => w.must("sh", ["-c", "mkdir -p hosts && cp -r certs/* hosts"]);
const stage = (name, which, source = "hosts") => ["rotate-ca", name, "--stage", which, "--against", source];
const isPair = (stem) =>
  new X509Certificate(w.read(`${stem}.crt`)).checkPrivateKey(createPrivateKey(w.read(`${stem}.key`)));

async function rotated(name, between = () => {}) {
  await w.ok(["rotate-ca", name, "--stage", "trust"]);
  for (const which of ["issue", "drop"]) {
    await between();
    await copied();
    await w.ok(stage(name, which));
  }
}

describe("a rotation", () => {
  it.each([
    ["members", "hosts/n1/peers-ca.crt", "hosts/n1/peer.crt"],
    ["flat", "hosts/peers-ca.crt", "hosts/peer.n1.crt"],
  ])("waits for a copy with no ledger, in the layout %s", async (layout, ca, leaf) => {
    await issued(layout);
    await copied();
    expect((await w.ok(["rotate-ca", "peers", "--stage", "trust"])).stdout).toMatch(/Then: .* --against /);
    expect((await w.refuses(stage("peers", "issue"), ca)).stderr).not.toMatch("apply");
    await copied();
    await w.ok(stage("peers", "issue"));
    await w.refuses(stage("peers", "drop"), leaf);
    await copied();
    await w.ok(stage("peers", "drop"));
    await w.must("openssl", ["verify", "-CAfile", "certs/peers-ca.crt", leaf]);
  });

  it.each(["n2", "n2/peer.crt", "n2/peers-ca.crt"])("takes a host for unseen if the copy lacks %s", async (path) => {
    await issued();
    await w.ok(["rotate-ca", "peers", "--stage", "trust"]);
    w.copy("certs", "hosts");
    w.remove(`hosts/${path}`);
    await w.refuses(stage("peers", "issue"), path.endsWith("peer.crt") ? "hosts/n2/peer.crt" : "n2 was not seen");
    w.remove("hosts/n2");
    await w.ok([...stage("peers", "issue"), "--confirm-member", "n2"]);
  });

  it("is not let through by another CA's file, and names a client that it did not see", async () => {
    w.write("p.yaml", hosts([], { web: { ...WEB, authority: "peers", secret: false } }));
    await issued();
    await w.ok(["rotate-ca", "peers", "--stage", "trust"]);
    await w.refuses(stage("peers", "issue", "certs/app.crt"), "The files of web were not checked");
    w.write("p.yaml", hosts());
    await w.ok(["rotate-ca", "clients", "--stage", "trust"]);
    const { stderr } = await w.ok([...stage("clients", "issue", "certs/n1"), "--against", "certs/n2"]);
    expect(stderr).toMatch("The files of app were not checked");
  });

  it("checks the hosts beside the Secrets", async () => {
    w.write("p.yaml", hosts(undefined, { web: { ...WEB, authority: "peers" } }));
    await issued();
    await copied();
    await w.ok(["rotate-ca", "peers", "--stage", "trust"]);
    const issue = stage("peers", "issue", "out");
    await w.refuses(issue, "n1 was not seen");
    await w.refuses([...issue, "--against", "hosts"], "hosts/n1/peers-ca.crt");
    await copied();
    await w.ok([...issue, "--against", "hosts"]);
  });
});

it("diff compares a copy with no ledger, or one host's folder, with or without its keys", async () => {
  await issued();
  await copied();
  w.remove("hosts/n2/peer.key");
  expect((await w.ok(["diff", "--against", "hosts"])).stderr).not.toMatch("Not compared");
  w.write("hosts/n1/server.crt", "junk\n");
  w.copy("certs/n1/peer.crt", "hosts/n2/peer.crt");
  const differing = async (source, options) =>
    (await w.json(["diff", "--state", w.path(".certgen"), "--against", source], 1, options)).objects
      .filter(({ action }) => action !== "keep")
      .map(({ name }) => name);
  expect(await differing("hosts")).toEqual(["hosts/n1/server.crt", "hosts/n2/peer.crt"]);
  expect(await differing(".", { cwd: "hosts/n1" })).toEqual(["server.crt"]);
});

it.each([
  ["members", "certs/n1/peer.crt"],
  ["flat", "certs/peer.n1.crt"],
])("after state is lost, adopt keeps a folder of the layout %s, and a rotation renews it", async (layout, leaf) => {
  await issued(layout);
  await w.ok(["--renew", "peer"]);
  const old = w.read(leaf);
  w.remove(".certgen");
  const adopted = await w.json(["adopt", ...PROFILE, "--against", "certs", "--trust-only", "missing"]);
  expect([adopted.authorities, adopted.certificates].map((all) => all.map(({ action }) => action))).toEqual([
    ["trust-only", "trust-only"],
    Array(5).fill("keep"),
  ]);
  expect((await w.ok(["--cert-dir", "certs"])).stdout).toEqual(
    expect.stringContaining("Nothing to do: 5 certificates up to date in certs"),
  );
  expect(w.read(leaf)).toEqual(old);
  await rotated("all");
  expect(w.read(leaf)).not.toBe(old);
  await w.must("openssl", ["verify", "-CAfile", "certs/peers-ca.crt", leaf]);
});

it.each(["crt", "key"])("a renewal leaves both files of a pair alone if its .%s was edited", async (ending) => {
  await issued();
  const [stem, old] = ["certs/n1/server", w.read("certs/n1/server.crt")];
  w.write(`${stem}.${ending}`, `${w.read(`${stem}.${ending}`)}# n1\n`);
  expect((await w.ok(["--renew", "server"])).stderr).toMatch(/has been edited.*nor is server\./);
  expect(isPair(stem)).toBe(true);
  w.remove(`${stem}.${ending}`);
  await w.ok(["generate"]);
  expect(isPair(stem)).toBe(true);
  expect(w.read(`${stem}.crt`) === old).toBe(false);
});

it("revoke follows a rotation by hand to its end, for a host that was removed too", async () => {
  await issued();
  w.write("leaked.crt", w.read("certs/app.crt"));
  w.write("p.yaml", hosts([N1]));
  expect((await w.ok(["generate"])).stderr).toMatch("peer/n2, server/n2 has left the profile, and still works");
  const before = w.snapshot();
  await w.ok(["revoke", "app", "--dry-run"]);
  expect(w.snapshot()).toEqual(before);
  const next = async (name) => (await w.json(["revoke", name], 1)).next.join("\n");
  for (const name of ["app", "server/n2"]) expect(await next(name)).toMatch("rotate-ca clients --stage trust");
  await rotated("clients", async () => expect(await next("app")).toMatch("is under way"));
  for (const name of ["app", "server/n2"]) expect((await w.ok(["revoke", name])).stdout).toMatch(`${name} is revoked.`);
  expect((await w.exec("openssl", ["verify", "-CAfile", "certs/n1/clients-ca.crt", "leaked.crt"])).code).not.toBe(0);
  expect(await next("app")).toMatch("--stage trust");
});

it("points at the member whose var is at fault", async () => {
  w.write("p.yaml", hosts([N1, host("n2", "10.0.0.256")]));
  await w.refuses(PROFILE, "the var ip of the member n2");
  w.write("p.yaml", hosts([N1, "n2"]));
  await w.refuses(PROFILE, "member n2", "ip");
  w.write("p.yaml", hosts([{ name: "n1", vars: { zone: "a" } }]));
  await w.refuses(PROFILE, "declares under vars");
  w.write("p.yaml", hosts([host("n1", "https://10.0.0.1:2379")]));
  expect((await w.ok(PROFILE)).stderr).toMatch("A SAN of server is a URL");
});
