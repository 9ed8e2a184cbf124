// Whichever call to a store fails, loses its reply or is suspended, no key that was ever used is lost.
import { X509Certificate } from "node:crypto";
import { readdirSync, readFileSync, utimesSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import * as age from "age-encryption";
import fc from "fast-check";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { moveState } from "../src/api/calls.ts";
import { generate, rotateCa } from "../src/index.ts";
import { ControlPlane, until } from "./support/control-plane.js";
import { startProxy } from "./support/proxy.js";
import { describeLive } from "./support/tools.js";
import { BIN, changes, credential, pems, profile, WEB, Workspace } from "./support/workspace.js";

const SHOP = profile({ components: { web: WEB }, secrets: { ca: { ca: "main" } } });
const OUT = "out/default/default";

async function withIdentity(w) {
  const identity = await age.generateIdentity();
  return { ageKeyFile: w.write("age.key", identity), ageRecipient: await age.identityToRecipient(identity) };
}

async function rotate(options) {
  for (const stage of ["trust", "issue", "drop"]) await rotateCa({ ...options, name: "main", stage, force: true });
}

describe("a run that is suspended while it holds the lock", () => {
  // The process stops itself just before its nth change to the disk, which reaches every step of the commit.
  const STOPPER = `const fs = require("fs"); let left = Number(process.env.STOP_AT);
    for (const name of ["writeFileSync", "renameSync"]) {
      const real = fs[name];
      fs[name] = (...args) => (--left === 0 && process.kill(process.pid, "SIGSTOP"), real(...args));
    }
    require("module").syncBuiltinESMExports();`;

  /** Gives what the run printed, once `meanwhile` has run and the run has been let go on. */
  async function suspended(w, at, args, meanwhile) {
    w.write("stopper.cjs", STOPPER);
    const run = w.start(process.execPath, ["-r", "./stopper.cjs", BIN, ...args], { env: { STOP_AT: String(at) } });
    try {
      await until("the stop", () => /\) T /.test(readFileSync(`/proc/${run.child.pid}/stat`, "utf8")), 20);
      const then = new Date(Date.now() - 100_000);
      for (const name of readdirSync(w.path(".certgen/shop")).filter((each) => each.startsWith("lock.")))
        utimesSync(w.path(".certgen/shop", name), then, then);
      await meanwhile();
    } finally {
      run.child.kill("SIGCONT");
    }
    return run.done;
  }

  it.each([1, 2, 3, 4].flatMap((at) => ["plain", "age"].map((form) => [at, form])))(
    "at write %i of %s state does not undo a later rotation",
    async (at, form) => {
      const w = new Workspace({ "p.yaml": SHOP });
      const options = w.options(form === "age" ? await withIdentity(w) : {});
      await generate(options);
      const args = ["--profile", "p.yaml", "--renew", "web", ...(form === "age" ? ["--age-key-file", "age.key"] : [])];
      let ca;
      const { code, stderr } = await suspended(w, at, args, async () => {
        await rotate(options);
        ca = w.secret("ca", OUT).data;
      });
      expect(code, stderr).toBe(0);
      expect(w.secret("ca", OUT).data).toEqual(ca);
      expect(changes(await generate(options))).toEqual({});
    },
  );

  it.each([5, 6, 7])("at write %i of a move takes no later rotation with it", async (at) => {
    const w = new Workspace({ "p.yaml": SHOP });
    await generate(w.options());
    const { code, stderr } = await suspended(w, at, ["state", "move", "--profile", "p.yaml", "--to", "there"], () =>
      rotate(w.options()),
    );
    expect(code).toBe(2);
    expect(stderr).toEqual(expect.stringMatching("changed during the move"));
    expect(changes(await generate(w.options()))).toEqual({});
  });
});

describe("a moved state", () => {
  it.each(["*\n!state.age\n", undefined])(
    "stops another clone from making new CAs (ignore rules %j)",
    async (rules) => {
      const w = new Workspace({ "a/p.yaml": SHOP });
      const keys = await withIdentity(w);
      const inClone = (name) => ({
        ...keys,
        profile: w.path("a/p.yaml"),
        state: w.path(name, ".certgen"),
        outDir: w.path("none"),
        stateOnly: true,
      });
      const commit = "git add -A && git -c user.name=t -c user.email=t@example.com commit -qm state";
      await generate(inClone("a"));
      if (rules) w.write("a/.certgen/shop/.gitignore", rules);
      await w.must("sh", ["-c", `git init -q a && cd a && ${commit} && git clone -q . ../b`]);
      await moveState({ ...inClone("a"), outDir: undefined, stateOnly: undefined, to: w.path("there") });
      await w.must("sh", ["-c", `cd a && ${commit} && cd ../b && git pull -q`]);
      await expect(generate(inClone("b"))).rejects.toMatchObject({
        code: "state-missing",
        message: expect.stringMatching("moved to"),
      });
    },
  );

  it("leaves the marker of a move in the folder that a linked file leads to", async () => {
    const w = new Workspace({ "p.yaml": SHOP, ".certgen/shop/.gitignore": "*\n" });
    const run = ["--profile", "p.yaml", "--state-only", "--state", "vault"];
    await w.ok(run);
    await w.must("ln", ["-s", w.path("vault/shop/state.json"), ".certgen/shop/"]);
    await w.ok(["state", "move", "--profile", "p.yaml", "--to", "there"]);
    await w.refuses(run, "moved to");
  });
});

describeLive()("state in Secrets", { timeout: 400_000 }, () => {
  let plane, proxy;
  beforeAll(async () => {
    plane = await ControlPlane.generated();
    proxy = await startProxy(plane);
  });
  afterAll(() => (proxy?.stop(), plane?.stop()));

  it("loses no key and leaves no part behind, whichever call fails, loses its reply or is held up", async () => {
    const scenario = fc.record({
      job: fc.constantFrom("rotate", "encrypt", "move out", "move in"),
      fault: fc.constantFrom("refused", "reply lost", "reply lost, then down", "held up"),
      at: fc.integer({ min: 0, max: 8 }),
    });
    let [serial, struck] = [0, 0];
    const property = fc.asyncProperty(scenario, async ({ job, fault, at }) => {
      const namespace = `store-${serial++}`;
      const w = new Workspace({ "p.yaml": SHOP, proxy: proxy.config() });
      const { ageKeyFile, ageRecipient } = await withIdentity(w);
      const [secret, folder] = [`secret://${namespace}/state`, w.path("folder")];
      const [from, to] = { "move in": [folder, secret], "move out": [secret, folder] }[job] ?? [secret, secret];
      const place = (state, kubeconfig = plane.kubeconfig) => ({
        profile: w.path("p.yaml"),
        state,
        ageKeyFile,
        kubeconfig,
      });
      const files = (...args) => ({ ...place(...args), outDir: w.path("out") });
      const run = (kubeconfig) =>
        ({
          rotate: () => rotateCa({ ...files(from, kubeconfig), name: "main", stage: "trust" }),
          encrypt: () => generate({ ...files(from, kubeconfig), ageRecipient }),
        })[job]?.() ?? moveState({ ...place(from, kubeconfig), to });
      const used = new Set();
      const noteUsed = () => pems(credential(w.secret("web-cert", OUT)).ca).forEach((ca) => used.add(ca));
      await generate(files(from));

      let [seen, rival] = [-1, false];
      proxy.intercept = async (request, phase) => {
        if (!request.url.includes(`/namespaces/${namespace}/secrets`)) return;
        if (phase === "before") seen++;
        if (seen > at) return fault.endsWith("down") && 403;
        if (seen < at || (phase === "after") !== fault.startsWith("reply lost")) return;
        struck++;
        if (fault !== "held up") return fault === "refused" ? 403 : "drop";
        rival = await rotateCa({ ...files(from), name: "main", stage: "trust" }).then(
          () => true,
          () => false,
        );
        noteUsed();
      };
      const expectOurs = (error) => expect(error.name, error.stack).toBe("CertgenError");
      await run(w.path("proxy")).catch(expectOurs);
      noteUsed();
      proxy.intercept = () => {};
      const again = await run().then(
        () => undefined,
        (error) => (expectOurs(error), error.code),
      );
      // A move that a rival overtook is refused, and the state stays where it was.
      const home = again === "state-exists" && rival ? from : to;

      // Every CA that an output ever named can still sign, and the cluster holds nothing but the state as it is now.
      for (const stage of ["trust", "issue"]) await rotateCa({ ...files(home), name: "main", stage, force: true });
      const { cert, ca } = credential(w.secret("web-cert", OUT));
      expect(pems(ca)).toEqual(expect.arrayContaining([...used]));
      expect(new X509Certificate(cert).verify(new X509Certificate(pems(ca)[1]).publicKey)).toBe(true);
      await rotateCa({ ...files(home), name: "main", abort: true });
      const parts = (await plane.api(`/api/v1/namespaces/${namespace}/secrets`)).body.items.filter(
        ({ data }) => data.part,
      );
      const texts = parts.map(({ data }) => gunzipSync(Buffer.from(data.part, "base64")).toString());
      expect(texts).toHaveLength(home === secret || (job === "move in" && home === from) ? 1 : 0);
      if (job === "encrypt") expect(texts[0]).toMatch(/^-----BEGIN AGE/);
    });
    await fc.assert(property, { seed: 11, numRuns: 90 });
    expect(struck).toBeGreaterThan(60);
  });

  it("sweeps the clear text that a lost reply left, on a run that has nothing else to do", async () => {
    const w = new Workspace({ "p.yaml": SHOP, proxy: proxy.config() });
    const options = w.options({
      state: "secret://swept/state",
      kubeconfig: w.path("proxy"),
      ...(await withIdentity(w)),
    });
    const clear = async () =>
      (await plane.get("secrets", "-n", "swept")).items.filter(
        ({ data }) => data.part && gunzipSync(Buffer.from(data.part, "base64")).includes("PRIVATE KEY"),
      ).length;
    proxy.intercept = () => {};
    await generate({ ...options, ageRecipient: undefined });
    const notices = [];
    proxy.intercept = ({ method }) => method === "DELETE" && 403;
    await generate({ ...options, onNotice: ({ message }) => notices.push(message) });
    expect(await clear()).toBe(1);
    expect(notices).toEqual(expect.arrayContaining([expect.stringMatching("Copies of earlier state may remain")]));
    proxy.intercept = () => {};
    expect((await generate(options)).revision).toBe(2);
    expect(await clear()).toBe(0);
  });
});
