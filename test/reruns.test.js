import { chmodSync, mkdirSync, statSync, symlinkSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, it } from "vitest";
import { generate } from "../src/index.ts";
import { leafCredentials } from "./support/control-plane.js";
import { verify } from "./support/openssl.js";
import { BIN, changes, HOST, KARMADA, leaf, profile, WEB, Workspace } from "./support/workspace.js";

const DAY = 86_400_000;
const OWN = ["--profile", "p.yaml"];
const ALL = [...KARMADA, "--cert-dir", "certs", "--record", "record.json"];

async function installed(...args) {
  const w = new Workspace();
  await w.ok([...ALL, ...args]);
  return w;
}

async function filesChangedBy(w, args) {
  const before = w.snapshot("out");
  await w.ok(args);
  const after = w.snapshot("out");
  return Object.keys({ ...before, ...after })
    .filter((name) => name.endsWith(".yaml") && before[name] !== after[name])
    .sort();
}

describe("a rerun", () => {
  it("with nothing to do changes no byte and no time, and leaves the stored vars to status", async () => {
    const w = await installed("--set", "members=a");
    const before = w.snapshot();
    expect((await w.ok(ALL)).stderr).not.toMatch(/members=|profile/);
    expect((await w.ok(["status"])).stdout).toMatch("members=[a]");
    await w.ok([...ALL, "--add", "members=a", "--remove", "members=z", "--unset", "key"]);
    expect((await w.json(ALL)).summary).toEqual({
      keep: 36,
      create: 0,
      reissue: 0,
      update: 0,
      pending: 0,
      blocked: 0,
      orphan: 0,
    });
    expect(w.snapshot()).toEqual(before);
  });

  it("warns of a name to remove that the list does not have", async () => {
    const w = await installed("--set", "members=east,west");
    const before = w.snapshot();
    expect((await w.ok([...ALL, "--remove", "members=wset"])).stderr).toMatch(
      'The list does not have "wset". Did you mean "west"?',
    );
    expect(w.snapshot()).toEqual(before);
    expect((await w.ok([...ALL, "--remove", "members=west"])).stderr).not.toMatch("does not have");
  });

  it("warns of a key file that every user may read, and not of one that a group may", async () => {
    const w = await installed();
    chmodSync(w.path("certs/etcd.key"), 0o640);
    expect((await w.ok(ALL)).stderr).not.toMatch("every user");
    chmodSync(w.path("certs/admin.kubeconfig"), 0o644);
    const warning = "the mode of admin.kubeconfig lets every user read a private key";
    expect((await w.ok(ALL)).stderr).toMatch(warning);
  });

  it("touches only what a change concerns", async () => {
    const w = await installed("--set", "members=a");
    expect(await filesChangedBy(w, [...ALL, "--add", "apiserverSans=10.0.0.7,b.example"])).toEqual([
      "karmada-host/karmada-system/karmada-apiserver-cert.yaml",
    ]);
    expect(await filesChangedBy(w, [...ALL, "--set", "apiserverSans=B.example.,::ffff:10.0.0.7"])).toEqual([]);
    const member = ["b/karmada-system/karmada-agent-config.yaml", "karmada-apiserver/_members/b.agent-access.yaml"];
    expect(await filesChangedBy(w, [...ALL, "--add", "members=b"])).toEqual(member);
    w.write("out/b/karmada-system/mine.yaml", w.read(`out/${member[0]}`));
    expect(await filesChangedBy(w, [...ALL, "--remove", "members=b"])).toEqual(member);
    expect(w.exists("certs/agent.b.key")).toBe(false);
    expect(w.exists("certs/agent.a.key")).toBe(true);
  });

  it("renders a lost or edited output again from state", async () => {
    const w = await installed();
    const [file, state] = [`${HOST}/etcd-cert.yaml`, w.read(".certgen/karmada/state.json")];
    const original = w.read(file);
    w.write(file, original.replace(/ {2}ca.crt.*\n/, ""));
    expect(changes(await w.json(ALL))).toEqual({ "etcd-cert": ["update", "missing-key"] });
    w.remove("out");
    await w.ok(ALL);
    expect(w.read(file)).toEqual(original);
    expect(w.read(".certgen/karmada/state.json")).toEqual(state);
  });

  it("never replaces a CA or a key pair", async () => {
    const w = await installed();
    const before = w.state();
    expect((await w.json([...ALL, "--renew", "all"])).summary.reissue).toBe(24);
    expect(changes(await w.json([...ALL, "--set", "key=ecdsa-p384"]))["etcd-cert"]).toEqual([
      "reissue",
      "key-algorithm",
    ]);
    expect(w.state().cas).toEqual(before.cas);
    expect(w.state().keys).toEqual(before.keys);
    await w.refuses([...ALL, "--renew", "main"], "rotate-ca main");
  });

  it("writes nothing with --dry-run", async () => {
    const w = new Workspace();
    expect((await w.json([...ALL, "--dry-run"])).summary.create).toBe(27);
    expect(w.snapshot()).toEqual({});
  });
});

describe("renewal", () => {
  const start = Date.parse("2030-01-01T00:00:00Z");
  async function later(days, authority = {}) {
    const w = new Workspace({
      "p.yaml": profile({ authorities: { main: authority }, components: { web: { ...WEB, validity: "100d" } } }),
    });
    const notices = [];
    const run = (offset) =>
      generate(w.options({ now: new Date(start + offset), onNotice: ({ message }) => notices.push(message) }));
    await run(0);
    const first = w.secret("web-cert", "out/default/default");
    expect(leaf(first).validFrom).toBe("Dec 31 23:55:00 2029 GMT");
    expect(Date.parse(leaf(first).validTo) <= start + 100 * DAY).toBe(true);
    notices.length = 0;
    const report = await run(days * DAY);
    return {
      plan: changes(report)["web-cert"],
      newKey: w.secret("web-cert", "out/default/default").data["tls.key"] !== first.data["tls.key"],
      notices,
    };
  }

  it.each([
    [80 - 1 / 86_400, undefined],
    [80, ["reissue", "expiring"]],
    [101, ["reissue", "expired"]],
  ])("after %f of 100 days", async (days, plan) =>
    expect(await later(days)).toMatchObject({ plan, newKey: plan !== undefined }),
  );

  it("says that a CA is near its end, and does not renew what already ends with it", async () => {
    expect(await later(45, { validity: "50d" })).toMatchObject({
      plan: undefined,
      notices: [expect.stringMatching(/expires on 2030-02-20, in 5d.*rotate-ca main/)],
    });
  });

  it("blocks the leaves of a CA that has expired, and says so", async () => {
    expect(await later(51, { validity: "50d" })).toMatchObject({
      plan: ["blocked", "expired"],
      newKey: false,
      notices: expect.arrayContaining([
        expect.stringMatching(/cannot issue web.*expired on 2030-02-20.*rotate-ca main/),
      ]),
    });
  });
});

describe("state and output", () => {
  it("are private, and ignored by Git", async () => {
    const w = await installed();
    const mode = (path) => (statSync(w.path(path)).mode & 0o777).toString(8);
    expect(
      [".certgen", ".certgen/karmada", ".certgen/karmada/state.json", `${HOST}/etcd-cert.yaml`, "certs/client.key"].map(
        mode,
      ),
    ).toEqual(["700", "700", "600", "600", "600"]);
    w.write("mine/notes.txt", "mine");
    await w.ok([...KARMADA, "--out-dir", "mine"]);
    await w.must("git", ["init", "-q"]);
    expect(await w.must("git", ["status", "--porcelain", "-uall"])).toBe("?? mine/notes.txt\n?? record.json\n");
    expect(w.read("record.json")).not.toMatch("PRIVATE");
  });

  it.each([
    [KARMADA],
    [[...KARMADA, "--set", "namespace=other"]],
    [[...KARMADA, "--out-dir", "new", "--cert-dir", "certs"]],
    [[...KARMADA, "--out-dir", "new", "--record", "record.json"]],
  ])("point to adopt when state is lost: %j", async (args) => {
    const w = await installed();
    w.remove(".certgen");
    await w.refuses(args, "certgen adopt");
  });

  it("refuse an old copy of state", async () => {
    const w = await installed();
    w.copy(".certgen", "old");
    await w.ok([...ALL, "--renew", "etcd"]);
    await w.refuses([...KARMADA, "--state", "old"], "revision 2", "old copy");
  });

  it("leave others' files alone, and never write through a link", async () => {
    const w = await installed();
    w.write("out/a/karmada-system/karmada-agent-config.yaml", "mine: true\n");
    await w.refuses([...KARMADA, "--add", "members=a"], "did not write this file");
    w.write("elsewhere/x", "");
    symlinkSync(w.path("elsewhere"), w.path("out/b"));
    await w.refuses([...KARMADA, "--add", "members=b"], "out/b", "link");
    w.write("certs/client.key", "someone's key");
    await w.refuses(ALL, "certs/client.key");
  });

  it.each([
    ["a link to its folder", "other", ".certgen"],
    ["a link to its profile's folder", "other/karmada", ".certgen/karmada"],
    ["a link to its file", "other/karmada/state.json", ".certgen/karmada/state.json"],
  ])("are not moved onto themselves through %s", async (_, link, target) => {
    const w = await installed();
    mkdirSync(dirname(w.path(link)), { recursive: true });
    symlinkSync(w.path(target), w.path(link));
    await w.refuses(["state", "move", ...KARMADA, "--to", "other"], "already there");
    await w.refuses(["state", "move", ...KARMADA, "--state", "other", "--to", ".certgen"], "already there");
  });

  it("can be shared by two profiles", async () => {
    const w = new Workspace({ "p.yaml": profile({ components: { web: WEB } }) });
    for (const args of [OWN, ["--profile", "webhook.yaml"], OWN]) await w.ok(args);
    expect(w.objects("out").map(({ metadata }) => metadata.name)).toEqual(["web-cert", "webhook-cert"]);
  });

  it.each([
    ["cut short", (state) => state.slice(0, 5000), /state.json:\d+: The state is damaged/],
    ["empty", () => "", "it is empty"],
    ["changed by one character", (state) => state.replace("MIGHAgEAMBMG", "MIGHAgEAMBMH"), "checksum"],
    ["of a newer format", (state) => state.replace('"format": 2', '"format": 3'), "Upgrade certgen"],
    ["relabelled as format 1", (state) => state.replace('"format": 2', '"format": 1'), "not those of format 1"],
    ["in a Git conflict", (state) => `<<<<<<< HEAD\n${state}=======\n${state}>>>>>>> x\n`, "Git conflict"],
  ])("refuse state that is %s", async (_, spoil, message) => {
    const w = await installed();
    w.write(".certgen/karmada/state.json", spoil(w.read(".certgen/karmada/state.json")));
    await w.refuses(ALL, message);
  });

  it("keep the old state when the disk fills up", async () => {
    const w = await installed();
    const state = w.read(".certgen/karmada/state.json");
    const result = await w.exec("bash", [
      "-c",
      `trap '' XFSZ; ulimit -f 16; exec certgen --profile karmada.yaml --renew all`,
    ]);
    expect(result.code).toBe(2);
    expect(result.stderr).toEqual(expect.stringMatching("Cannot write it"));
    expect(w.read(".certgen/karmada/state.json")).toBe(state);
  });
});

describe("kills and races", () => {
  function expectOneSetOfCas(w) {
    const cas = Object.values(w.state().cas).map(({ cert }) => cert);
    expect(cas).toHaveLength(4);
    const credentials = leafCredentials(w.objects("out"));
    for (const [, { ca }] of credentials) expect(cas).toContain(ca);
    expect(verify(credentials[0][1].cert, credentials[0][1].ca)).toBe("OK");
    expect(Object.keys(w.snapshot()).filter((name) => /lock\.|-tmp$/.test(name))).toEqual([]);
  }

  // The process kills itself just before its nth change to the disk, which reaches every step of the commit.
  const KILLER = `const fs = require("fs"); let left = Number(process.env.KILL_AT);
    for (const name of ["mkdirSync", "writeFileSync", "fsyncSync", "renameSync", "rmSync"]) {
      const real = fs[name];
      fs[name] = (...args) => (--left === 0 && process.kill(process.pid, "SIGKILL"), real(...args));
    }
    require("module").syncBuiltinESMExports();`;

  it.each([1, 2, 4, 5, 7, 8, 9, 10, 11, 12, 13, 15, 30, 61, 95, 100, 102, 150])(
    "finishes with the same CAs after kill -9 at write %i",
    async (at) => {
      const w = new Workspace({ "killer.cjs": KILLER });
      const killed = () =>
        w.exec(process.execPath, ["-r", "./killer.cjs", BIN, ...ALL, "--renew", "all"], {
          env: { KILL_AT: String(at) },
        });
      expect((await killed()).signal).toBe("SIGKILL");
      const stored = w.exists(".certgen/karmada/state.json") ? w.state() : undefined;
      if (stored === undefined) expect(w.exists("out")).toBe(false);
      await killed();
      await w.ok(ALL);
      if (stored) {
        expect(w.state().cas).toEqual(stored.cas);
        expect(w.state().keys).toEqual(stored.keys);
      }
      expectOneSetOfCas(w);
      expect(w.objects("out")).toHaveLength(27);
    },
  );

  it("loses nothing when eight runs start at once, just after a kill", async () => {
    const w = new Workspace({ "killer.cjs": KILLER });
    await w.exec(process.execPath, ["-r", "./killer.cjs", BIN, ...ALL], { env: { KILL_AT: "4" } });
    expect(Object.keys(w.snapshot(".certgen")).join()).toMatch("lock.");
    const members = [..."abcdefgh"];
    await Promise.all(members.map((member) => w.ok([...ALL, "--add", `members=${member}`])));
    expect(w.state().vars.members.sort()).toEqual(members);
    expect(w.objects("out").filter(({ kind }) => kind === "Secret")).toHaveLength(35);
    expectOneSetOfCas(w);
    expect((await w.ok(ALL)).stdout).toMatch("Nothing to do");
  });

  it("waits for a living holder of the lock on another machine", async () => {
    const w = await installed();
    w.write(".certgen/karmada/lock.abc.1.abc", "");
    const run = w.start(process.execPath, [BIN, ...ALL, "--renew", "etcd"]);
    expect(await Promise.race([run.done, sleep(2000, "waiting")])).toBe("waiting");
    w.remove(".certgen/karmada/lock.abc.1.abc");
    expect((await run.done).code).toBe(0);
  });
});
