import * as crypto from "node:crypto";
import { mkdirSync, renameSync, symlinkSync, utimesSync } from "node:fs";
import { describe, expect, it, vi } from "vitest";
import { adopt, diff, generate, rotateCa } from "../../src/index.ts";
import { FolderStore } from "../../src/state/folder-store.ts";
import { Conflict } from "../../src/state/store.ts";
import { TestClock } from "../support/clock.js";
import { changes, profile, WEB, Workspace } from "../support/workspace.js";

vi.mock("node:crypto", async (original) => {
  const real = await original();
  const { custom } = (await import("node:util")).promisify;
  const counted = vi.fn();
  const generateKeyPair = Object.assign((...args) => real.generateKeyPair(...args), {
    [custom]: (type, options) => (
      counted(),
      new Promise((settle) =>
        real.generateKeyPair(type, options, (_, publicKey, privateKey) => settle({ publicKey, privateKey })),
      )
    ),
  });
  return { ...real, generateKeyPair, sign: (...args) => (counted(), real.sign(...args)), counted };
});

const DAY = 86_400_000;
const AGENT = {
  each: "members",
  role: "client",
  authority: "main",
  cn: "${member}",
  secret: { cluster: "default", name: "${member}" },
};
const FLEET = profile({
  vars: { members: ["a", "b", "c"], note: "" },
  components: { web: WEB, agent: AGENT },
  keyPairs: { sa: {} },
  secrets: { ca: { ca: "main" }, sa: { keyPair: "sa" } },
});
const verdicts = ({ secrets, objects, certificates, summary }) => ({ secrets, objects, certificates, summary });

describe("a dry run", () => {
  const now = new Date();
  it.each([
    ["a first run", undefined, generate, {}],
    ["a renewal", {}, generate, { renew: "web", add: "members=d", remove: "members=a" }],
    ["an expiry", {}, generate, { now: new Date(now.getTime() + 300 * DAY) }],
    ["the stage trust", {}, rotateCa, { name: "all", stage: "trust" }],
  ])("of %s makes no key, signs nothing, and reports what the real run then does", async (_, earlier, call, more) => {
    const w = new Workspace({ "p.yaml": FLEET });
    const options = w.options({ certDir: w.path("certs"), record: w.path("record.json"), now });
    if (earlier) await generate(options);
    const before = w.snapshot();
    crypto.counted.mockClear();
    const dry = await call({ ...options, ...more, dryRun: true });
    expect(crypto.counted.mock.calls.length).toBe(0);
    expect(w.snapshot()).toEqual(before);
    const real = await call({ ...options, ...more });
    expect(verdicts(dry)).toEqual(verdicts(real));
    expect(crypto.counted.mock.calls.length > 0).toBe(true);
  });
});

describe("the plan", () => {
  it("signs nothing twice when another run commits first", async () => {
    const w = new Workspace({ "p.yaml": FLEET });
    await generate(w.options());
    const commit = vi.spyOn(FolderStore.prototype, "commit").mockRejectedValueOnce(new Conflict());
    crypto.counted.mockClear();
    await generate(w.options({ renew: "web" }));
    expect(commit.mock.calls.length).toBe(2);
    expect(crypto.counted.mock.calls.length).toBe(2);
    commit.mockRestore();
  });

  it("finds a broken template before it makes a key", async () => {
    const w = new Workspace({
      "t.hbs": "kind: {{nothing}}",
      "p.yaml": profile({ components: { web: { ...WEB, secret: { template: "t.hbs" } } } }),
    });
    crypto.counted.mockClear();
    await expect(generate(w.options())).rejects.toMatchObject({ code: "template" });
    expect(crypto.counted).not.toHaveBeenCalled();
  });

  it("blocks only the leaves of a CA that has expired", async () => {
    const components = { web: { ...WEB, validity: "90d" }, old: { ...WEB, authority: "side" } };
    const w = new Workspace({
      "p.yaml": profile({ authorities: { main: {}, side: { validity: "30d" } }, components }),
    });
    await generate(w.options());
    const later = w.options({ now: new Date(Date.now() + 80 * DAY) });
    const wanted = { "web-cert": ["reissue", "expiring"], "old-cert": ["blocked", "expired"] };
    expect(changes(await diff({ ...later, outDir: undefined, against: w.path("out") }))).toEqual(wanted);
    expect(changes(await generate(later))).toEqual(wanted);
  });
});

describe("an old copy of state", () => {
  const sinks = [
    ["the output", () => ({})],
    ["the certificate folder", (w) => ({ stateOnly: true, certDir: w.path("certs") })],
    ["the record", (w) => ({ stateOnly: true, record: w.path("record.json") })],
  ];
  it.each(sinks)("cannot bring a removed member back into %s, even once it has caught up", async (_, sink) => {
    const w = new Workspace({ "p.yaml": FLEET });
    await generate(w.options(sink(w)));
    w.copy(".certgen", "old");
    await generate(w.options({ ...sink(w), remove: "members=b" }));
    const old = { state: w.path("old") };
    for (const edit of [{}, { remove: "members=c" }, { set: "note=x" }]) {
      await generate(w.options({ ...old, stateOnly: true, ...edit }));
      await expect(generate(w.options({ ...old, ...sink(w) }))).rejects.toMatchObject({ code: "state-stale" });
    }
  });

  it("is not what a state that was adopted after a removal is taken for", async () => {
    const w = new Workspace({ "p.yaml": FLEET });
    const options = w.options({ certDir: w.path("certs") });
    for (const members of ["a,b,c", "a,b", "a"]) await generate({ ...options, set: { members } });
    w.remove(".certgen");
    await adopt({ profile: options.profile, state: options.state, against: options.outDir, set: { members: "a" } });
    expect(changes(await generate(options)).a).not.toContain("reissue");
  });
});

describe("a folder of state", () => {
  async function linked() {
    const w = new Workspace({ "p.yaml": FLEET });
    await generate(w.options({ stateOnly: true }));
    mkdirSync(w.path("vault"));
    renameSync(w.path(".certgen/shop/state.json"), w.path("vault/shop.json"));
    symlinkSync(w.path("vault/shop.json"), w.path(".certgen/shop/state.json"));
    return w;
  }

  it("is written through a link, also when it comes to be encrypted", async () => {
    const w = await linked();
    await rotateCa(w.options({ name: "main", stage: "trust", stateOnly: true }));
    expect(JSON.parse(w.read("vault/shop.json")).authorities.main.trusted).toHaveLength(2);
    const age = await import("age-encryption");
    const identity = await age.generateIdentity();
    const ageKeyFile = w.write("key", identity);
    await generate(w.options({ stateOnly: true, ageKeyFile, ageRecipient: await age.identityToRecipient(identity) }));
    await generate(w.options({ stateOnly: true, ageKeyFile, renew: "web" }));
    expect(w.files(".certgen")).toEqual([".certgen/shop/.gitignore", ".certgen/shop/paths.json"]);
    expect(w.files("vault")).toEqual(["vault/shop.json"]);
    expect(w.read(".certgen/shop/state.age")).toEqual(expect.stringMatching("BEGIN AGE"));
  });

  it.each([".certgen", ".certgen/shop", ".certgen/shop/state.json", ".certgen/shop/state.age"])(
    "is an error where %s is a dangling link",
    async (link) => {
      const w = new Workspace({ "p.yaml": FLEET });
      mkdirSync(w.path(link, ".."), { recursive: true });
      symlinkSync(w.path("unmounted"), w.path(link));
      await expect(generate(w.options())).rejects.toMatchObject({
        code: "file",
        message: expect.stringMatching("link to .*unmounted"),
      });
      expect(w.exists("out")).toBe(false);
    },
  );

  it("passes a silent lock that is dated in the future, after the same 30 seconds as any other", async () => {
    const w = new Workspace({ "p.yaml": FLEET });
    await generate(w.options());
    const hence = new Date(Date.now() + DAY);
    utimesSync(w.write(".certgen/shop/lock.abc.1.abc", ""), hence, hence);
    let waited = 0;
    const clock = Object.assign(new TestClock(), { sleep: async () => void (clock.advance(5000), (waited += 5000)) });
    await generate(w.options({ renew: "web", clock }));
    expect(waited).toBe(30_000);
    expect(w.exists(".certgen/shop/lock.abc.1.abc")).toBe(false);
  });
});
