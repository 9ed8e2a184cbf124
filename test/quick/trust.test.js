// Only a rotation changes what is trusted.
import { X509Certificate } from "node:crypto";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { generate, rotateCa } from "../../src/index.ts";
import { asFormat1 } from "../support/format-1.js";
import { secret } from "../support/layouts.js";
import { makeCa } from "../support/openssl.js";
import { describeWith } from "../support/tools.js";
import { changes, credential, pems, profile, text, WEB, Workspace } from "../support/workspace.js";

const DAY = 86_400_000;
const OUT = "out/default/default";
const MIRROR = { mirror: { namespace: "pki", secret: "theirs" } };

async function installed(body, files = {}) {
  const w = new Workspace({ "p.yaml": profile(body), ...files });
  w.edit = (next) => w.write("p.yaml", profile(next));
  w.generate = (more) => generate(w.options({ certDir: w.path("certs"), ...more }));
  w.rotate = (name, stage, more) =>
    rotateCa(
      w.options({ name, against: [w.path("out")], ...(stage === "abort" ? { abort: true } : { stage }), ...more }),
    );
  await w.generate(w.exists("source.yaml") ? { against: w.path("source.yaml") } : {});
  return w;
}

async function expectRefused(w, work, code, ...patterns) {
  const before = w.snapshot();
  const error = await work().then(
    () => undefined,
    (thrown) => thrown,
  );
  expect(error?.code, error?.message).toBe(code);
  for (const pattern of patterns) expect(`${error.message} ${error.remedy}`).toMatch(pattern);
  expect(w.snapshot()).toEqual(before);
}

describeWith("openssl")("an edit that would swap a CA", () => {
  const other = makeCa({ cn: "other" });
  const files = { "other.pem": other.cert + other.key };
  const two = { main: {}, side: {} };
  const base = {
    authorities: two,
    components: { web: WEB, admin: { role: "client", authority: "main", cn: "admin", secret: false } },
    keyPairs: { sa: {} },
    secrets: { bundle: { trust: "main" }, pair: { keyPair: "sa" } },
  };
  const renamed = (from, to) => JSON.parse(JSON.stringify(base).replaceAll(`"${from}"`, `"${to}"`));
  const edits = [
    ["renames an authority", renamed("main", "root"), "startsAs: main"],
    ["renames a key pair", renamed("sa", "tokens"), "startsAs: sa"],
    ["moves a component", { ...base, components: { web: { ...WEB, authority: "side" } } }, "Put it back under main"],
    [
      "moves one that has no Secret",
      { ...base, components: { admin: { ...base.components.admin, authority: "side" } } },
      "the component admin",
    ],
    [
      "gives a Secret to another component",
      { ...base, components: { next: { ...WEB, authority: "side", secret: { name: "web-cert" } } } },
      "web-cert",
    ],
    [
      "moves a bundle and changes its labels",
      { ...base, secrets: { bundle: { trust: "side", labels: { a: "b" } } } },
      "Put it back under main",
    ],
    [
      "gives a key pair's files to another",
      { ...base, keyPairs: { next: { file: "sa" } }, secrets: {} },
      "startsAs: sa",
    ],
    [
      "gives an authority's file to another",
      { authorities: { main: { file: "x" }, side: { file: "main-ca" } } },
      "another file",
    ],
    ["moves a bundle", { ...base, secrets: { bundle: { trust: "side" } } }, "bundle.yaml"],
    [
      "imports another CA",
      { ...base, authorities: { ...two, main: { import: { cert: "other.pem", key: "other.pem" } } } },
      "rotate-ca main --stage trust",
    ],
    [
      "names a signer",
      { ...base, authorities: { ...two, main: { signer: { name: "example.com/s", ca: "other.pem" } } } },
      "rotate-ca main --stage trust",
    ],
    ["names a mirror", { ...base, authorities: { ...two, side: MIRROR } }, "rotate-ca side --stage trust"],
  ];

  it.each(edits.flatMap((row) => [1, 2].map((format) => [row[0], format, ...row.slice(1)])))(
    "is refused if it %s (format %i)",
    async (_, format, edited, way) => {
      const w = await installed(base, files);
      if (format === 1) asFormat1(w, "shop");
      w.edit(edited);
      await expectRefused(w, w.generate, "ca-changed", way);
      w.edit(base);
      expect(changes(await w.generate())).toEqual({});
    },
  );

  it("is refused for a caBundle, and after the entry has been away", async () => {
    const bundles = (authority) => ({ caBundles: { hook: { authority, kind: "APIService", names: "v1.x" } } });
    const w = await installed({ authorities: two, components: { web: WEB } });
    w.edit({ authorities: two, ...bundles("main") });
    await w.generate();
    w.edit({ authorities: two, ...bundles("side") });
    await expectRefused(w, w.generate, "ca-changed", "APIService v1.x");
    w.edit({ authorities: two, components: { web: { ...WEB, authority: "side" } } });
    await expectRefused(w, w.generate, "ca-changed", "the component web");
  });

  it.each([1, 2])("goes through with startsAs, and changes no Secret (format %i)", async (format) => {
    const w = await installed(base);
    if (format === 1) asFormat1(w, "shop");
    const before = w.objects("out").map(({ data }) => data);
    const next = renamed("main", "root");
    w.edit({ ...next, authorities: { root: { startsAs: "main" }, side: {} } });
    await w.generate();
    w.edit(next);
    await w.generate();
    expect(w.objects("out").map(({ data }) => data)).toEqual(before);
    expect(Object.keys(w.state("shop").authorities).sort()).toEqual(["root", "side"]);
  });

  it("is refused for a component that was off when the state became format 2", async () => {
    const w = await installed({ authorities: two, components: { web: WEB } });
    w.edit({ authorities: two });
    await w.generate();
    asFormat1(w, "shop");
    for (const folder of ["out", "certs"]) w.remove(folder);
    w.edit({ authorities: two, keyPairs: { sa: {} } });
    await w.generate();
    w.edit({ authorities: two, components: { web: { ...WEB, authority: "side" } } });
    await expectRefused(w, w.generate, "ca-changed", "the component web");
  });

  it("goes through as a new entry beside the old, which is then removed", async () => {
    const w = await installed({ components: { web: WEB } });
    const next = { web2: { ...WEB, authority: "next" } };
    for (const body of [
      { authorities: { main: {}, next: {} }, components: { web: WEB, ...next } },
      { authorities: { next: {} }, components: next },
    ]) {
      w.edit(body);
      await w.generate();
    }
    expect(w.read("certs/ca.crt")).toBe(w.ca("next", "shop").cert);
  });

  it("does not record an import whose file is not there", async () => {
    const w = await installed(base);
    w.edit({ ...base, authorities: { ...two, main: { import: { cert: "typo.crt" } } } });
    await expect(w.generate()).rejects.toThrow("no such file");
  });

  it("rotates a key pair that has the name of a former authority", async () => {
    const w = await installed({ authorities: { main: {}, sa: {} } });
    w.edit({ keyPairs: { sa: {} }, secrets: { pair: { keyPair: "sa" } } });
    await w.generate();
    const before = w.secret("pair", OUT).data["sa.key"];
    for (const stage of ["trust", "issue", "drop"]) await w.rotate("all", stage);
    expect(w.secret("pair", OUT).data["sa.key"]).not.toBe(before);
  });

  it("lets no expired successor sign, and goes back even if the old CA has expired too", async () => {
    const w = await installed({ authorities: { main: { validity: "10d" } }, components: { web: WEB } });
    await w.rotate("main", "trust");
    const now = new Date(Date.now() + 11 * DAY);
    await expectRefused(w, () => w.rotate("main", "issue", { now }), "rotation", "--abort");
    expect((await w.rotate("main", "abort", { now })).rotations[0].stage).toBe("none");
  });

  it("does not wait for a Secret that the expired CA could never issue", async () => {
    const authorities = { main: { validity: "10d" } };
    const w = await installed({ authorities, components: { web: WEB } });
    w.edit({ authorities, components: { web: WEB, late: WEB } });
    for (const stage of ["trust", "issue"]) await w.rotate("main", stage, { now: new Date(Date.now() + 11 * DAY) });
    expect(w.exists(`${OUT}/late-cert.yaml`)).toBe(true);
  });

  it("follows a signer that shows its old CA beside the new, and no other", async () => {
    const [second, third] = [makeCa({ cn: "second" }), makeCa({ cn: "third" })];
    const body = {
      authorities: { main: { signer: { name: "example.com/s", ca: "ca.pem" } } },
      secrets: { bundle: { trust: "main" } },
    };
    const w = await installed(body, { "ca.pem": other.cert });
    for (const bundle of [other.cert + second.cert, second.cert]) {
      w.write("ca.pem", bundle);
      await w.generate();
      expect(text(w.secret("bundle", OUT), "ca.crt")).toBe(bundle);
    }
    w.write("ca.pem", third.cert);
    await expectRefused(w, w.generate, "ca-changed", "shows another CA");
  });

  it("never happens, in any sequence of edits", async () => {
    const signers = [other, makeCa({ cn: "second" })];
    const names = ["a", "b", "c"];
    const name = fc.constantFrom(...names);
    const source = fc.constantFrom(
      {},
      {},
      ...signers.flatMap((_, n) => [
        { import: { cert: `${n}.pem`, key: `${n}.pem` } },
        { signer: { name: "example.com/s", ca: `${n}.pem` } },
      ]),
    );
    const edit = fc.oneof(
      fc.record({ name, source, startsAs: fc.option(name, { nil: undefined }) }).map((e) => (p) => {
        p.authorities[e.name] = { ...e.source, ...(e.startsAs && { startsAs: e.startsAs }) };
      }),
      fc
        .record({ name, on: fc.boolean() })
        .map((e) => (p) => void (p.authorities[e.name] &&= { ...p.authorities[e.name], enabled: e.on })),
      fc.record({ from: name, to: name, keep: fc.boolean() }).map((e) => (p) => {
        Object.assign(p, JSON.parse(JSON.stringify(p).replaceAll(`"${e.from}"`, `"${e.to}"`)));
        if (e.keep && p.authorities[e.to]) p.authorities[e.to].startsAs = e.from;
      }),
      fc.record({ name, n: fc.nat(2) }).map((e) => (p) => void (p.secrets[`bundle${e.n}`] = { trust: e.name })),
      fc
        .record({ name, n: fc.nat(1) })
        .map((e) => (p) => void (p.components[`web${e.n}`] = { ...WEB, authority: e.name })),
      fc.nat(2).map((n) => (p) => void (delete p.secrets[`bundle${n}`], delete p.components[`web${n}`])),
    );
    const outcomes = { accepted: 0, refused: 0 };
    const property = fc.asyncProperty(fc.array(edit, { minLength: 10, maxLength: 10 }), async (steps) => {
      let current = {
        authorities: { a: {}, b: {} },
        components: { web0: { ...WEB, authority: "a" } },
        secrets: { bundle0: { trust: "a" }, bundle1: { trust: "b" } },
      };
      const w = await installed(
        current,
        Object.fromEntries(signers.map(({ cert, key }, n) => [`${n}.pem`, cert + key])),
      );
      const first = new Map();
      const check = () => {
        for (const { metadata, data } of w.objects("out")) {
          if (!first.has(metadata.name)) first.set(metadata.name, data["ca.crt"]);
          expect(data["ca.crt"], metadata.name).toBe(first.get(metadata.name));
        }
      };
      check();
      for (const step of steps) {
        const next = structuredClone(current);
        step(next);
        w.edit(next);
        // A signer cannot be asked here, so a run that would ask one fails after it has written all else.
        const code = await w.generate({ kubeconfigs: [] }).then(
          () => undefined,
          (error) => error.code,
        );
        expect([undefined, "ca-changed", "profile", "cluster"]).toContain(code);
        if (code === undefined) current = next;
        outcomes.accepted += Number(code === undefined);
        outcomes.refused += Number(code === "ca-changed");
        check();
      }
    });
    await fc.assert(property, { seed: 11, numRuns: 30 });
    expect(Math.min(outcomes.accepted, outcomes.refused)).toBeGreaterThan(40);
  });
});

describeWith("openssl")("rotate-ca", () => {
  const cas = {
    import: makeCa({ cn: "imported" }),
    signer: makeCa({ cn: "signer" }),
    mirror: makeCa({ cn: "mirrored" }),
  };
  const kinds = {
    own: {},
    import: { import: { cert: "import.pem", key: "import.pem" } },
    signer: { signer: { name: "example.com/s", ca: "signer.pem" } },
    mirror: MIRROR,
  };
  const files = {
    "import.pem": cas.import.cert + cas.import.key,
    "signer.pem": cas.signer.cert,
    "source.yaml": secret("theirs", { "ca.crt": cas.mirror.cert }, "Opaque", "pki"),
  };
  const of = (kind) => ({ authorities: { main: kinds[kind] }, secrets: { bundle: { trust: "main" } } });
  const pairs = Object.keys(kinds).flatMap((from) =>
    Object.keys(kinds).flatMap((to) => (from === to ? [] : [[from, to]])),
  );

  it.each(pairs)("carries an authority from %s to %s, and can go back until drop", async (from, to) => {
    const w = await installed(of(from), files);
    const bundle = () => pems(text(w.secret("bundle", OUT), "ca.crt"));
    const run = (stage) => w.rotate("main", stage, { against: [w.path("out"), w.path("source.yaml")] });
    const [old] = bundle();
    w.edit(of(to));
    await run("trust");
    await run("issue");
    w.edit(of(from));
    for (const stage of ["abort", "abort"]) await run(stage);
    expect(bundle()).toEqual([old]);
    expect(w.state("shop").authorities.main.kind).toEqual(from);

    w.edit(of(to));
    await run("trust");
    const [, next] = bundle();
    expect(bundle()[0]).toEqual(old);
    expect(next).toEqual(cas[to]?.cert ?? expect.any(String));
    await run("issue");
    expect(bundle()).toEqual([old, next]);
    await run("drop");
    await w.generate();
    expect(bundle()).toEqual([next]);
    expect(w.state("shop").authorities.main.kind).toEqual(to);
  });

  it("does not abort while the profile still asks for the new kind", async () => {
    const w = await installed(of("own"), files);
    w.edit(of("signer"));
    await w.rotate("main", "trust");
    await expectRefused(w, () => w.rotate("main", "abort"), "rotation", "Change main back");
  });

  it("erases a dropped key once nothing uses it, and an import does not bring it back", async () => {
    const body = (side) => ({
      authorities: { main: kinds.import, ...side },
      components: { web: WEB },
      keyPairs: { sa: {} },
    });
    const w = await installed(body(), files);
    w.edit(body({ side: { startsAs: "main" } }));
    await w.generate();
    const held = () => w.read(".certgen/shop/state.json").includes(cas.import.key.split("\n")[2]);
    const rotate = async (name) => {
      for (const stage of ["trust", "issue", "drop"]) await w.rotate(name, stage);
    };
    await rotate("side");
    expect(held()).toBe(true);
    w.edit({ ...body({ side: {} }), authorities: { main: {}, side: {} } });
    await rotate("main");
    await rotate("sa");
    w.edit(body({ side: {} }));
    await w.generate();
    const { cas: all, keys } = w.state("shop");
    const places = (table) =>
      Object.values(table)
        .map(({ key }) => key.kind)
        .sort();
    expect(held()).toBe(false);
    expect(places(all)).toEqual(["none", "pem", "pem"]);
    expect(places(keys)).toEqual(["none", "pem"]);
  });
});

describe("rotate-ca", () => {
  it.each([
    [
      "switched off",
      { authorities: { main: {}, side: { cn: "side", enabled: false } }, keyPairs: { sa: { enabled: false } } },
    ],
    ["no longer listed", {}],
  ])("all leaves no key from before under what is %s", async (_, away) => {
    const body = {
      authorities: { main: {}, side: { cn: "side" } },
      components: { web: { ...WEB, authority: "side" } },
      keyPairs: { sa: {} },
      secrets: { pair: { keyPair: "sa" } },
    };
    const w = await installed(body);
    const before = w.objects("out").flatMap(({ data }) => Object.values(data));
    w.edit({ components: { other: WEB }, ...away });
    await w.generate();
    for (const stage of ["trust", "issue", "drop"]) await w.rotate("all", stage);
    w.edit(body);
    await w.generate();
    expect(
      w
        .objects("out")
        .flatMap(({ data }) => Object.values(data))
        .filter((value) => before.includes(value)),
    ).toEqual([]);
    expect(new X509Certificate(credential(w.secret("web-cert", OUT)).ca).subject).toBe("CN=side");
  });

  it.each([[["trust"]], [["trust", "issue"]], [["trust", "issue", "abort"]]])(
    "never aborts to a CA that expired after %j",
    async (stages) => {
      const w = await installed({ authorities: { main: { validity: "30d" } }, components: { web: WEB } });
      const at = (days) => ({ now: new Date(Date.now() + days * DAY) });
      for (const stage of stages) await w.rotate("main", stage, at(20));
      await expectRefused(w, () => w.rotate("main", "abort", at(35)), "rotation", "no way back");
      for (const stage of ["issue", "drop"]) await w.rotate("main", stage, at(35));
      expect(Date.parse(new X509Certificate(credential(w.secret("web-cert", OUT)).cert).validTo)).toBeGreaterThan(
        Date.now() + 35 * DAY,
      );
    },
  );
});
