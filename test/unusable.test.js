// What Go refuses and OpenSSL lets through, and the reverse, as each command meets it.
import { execFileSync } from "node:child_process";
import { createPrivateKey, generateKeyPairSync } from "node:crypto";
import { beforeAll, describe, expect, it } from "vitest";
import { acceptAnswer } from "../src/issuers/verify.ts";
import { readCertificates } from "../src/pki/certificate.ts";
import * as der from "./support/der.js";
import { list, secret } from "./support/layouts.js";
import { makeCa, makeCertificate, newKey, show, verify } from "./support/openssl.js";
import { changes, credential, encode, pems, profile, WEB, Workspace } from "./support/workspace.js";

const P = ["--profile", "p.yaml"];
const shop = (main = {}, web = WEB) =>
  profile({ defaults: { namespace: "shop" }, authorities: { main }, components: { web } });
const IMPORTING = shop({ import: { cert: "ca.crt", key: "ca.key" } });
const CA = [der.basicConstraints(true), der.keyUsage(0x86)];
const SERVER = [der.usages("server"), der.altNames([der.dns("web.shop.svc")])];
const EXPLICIT = () =>
  execFileSync("openssl", ["ecparam", "-name", "prime256v1", "-genkey", "-param_enc", "explicit", "-noout"]).toString();

function built(cn, { key = newKey(), under, ...fields }) {
  const signer = under && { signer: createPrivateKey(under.key), issuer: der.name(under.cn) };
  return {
    cn,
    key,
    cert: der.pem(der.certificate({ key: createPrivateKey(key), subject: der.name(cn), ...signer, ...fields })),
  };
}

/** Its file keeps the public half of `key`, which is all that OpenSSL compares. */
function withWrongScalar(key) {
  const [jwk, { d }] = [key, newKey()].map((pem) => createPrivateKey(pem).export({ format: "jwk" }));
  const bytes = createPrivateKey(key).export({ type: "sec1", format: "der" });
  bytes.set(Buffer.from(d, "base64url"), bytes.indexOf(Buffer.from(jwk.d, "base64url")));
  return createPrivateKey({ key: bytes, type: "sec1", format: "der" }).export({ type: "sec1", format: "pem" });
}

const dumpOf = ({ cert, key }, ca) =>
  list([secret("web-cert", { "tls.crt": cert, "tls.key": key, "ca.crt": ca }, "kubernetes.io/tls", "shop")]);
const rules = ({ findings }) => findings.map(({ rule }) => rule);

describe("a CA", () => {
  it.each([
    ["a negative serial number", () => ({ serial: der.int(0x80, 1) })],
    ["spells its curve's parameters out", () => ({ key: EXPLICIT() })],
    ["a curve other than", () => ({ key: newKey("secp256k1") })],
    ["a critical extension 1.2.3.4", () => ({ extensions: [...CA, der.extension("1.2.3.4", der.NULL, true)] })],
    [
      "a critical name constraint",
      () => ({ extensions: [...CA, der.nameConstraints([der.tlv(0xa4, der.name("x"))], [])] }),
    ],
    ["a character or a kind of string", () => ({ subject: der.name("shop_ca", 0x13) })],
  ])("is refused by import and adopt, and found by audit, with: %s", async (cause, fields) => {
    const ca = built("shop-ca", { extensions: CA, ...fields() });
    const web = built("web", { under: ca, extensions: SERVER, ...(fields().subject && { issuer: fields().subject }) });
    const w = new Workspace({
      "p.yaml": IMPORTING,
      "own.yaml": shop(),
      "ca.crt": ca.cert,
      "ca.key": ca.key,
      "dump.yaml": dumpOf(web, ca.cert),
    });
    await w.refuses(P, "ca.crt: Go refuses the CA", cause);
    await w.refuses(
      ["adopt", "--profile", "own.yaml", "--against", "dump.yaml", "--against", "ca.key"],
      cause,
      "--new-ca main",
    );
    const { findings } = await w.json(["audit", "--against", "dump.yaml"], 1);
    expect(findings.find(({ rule }) => rule === "unusable").message).toMatch(cause);
  });

  it("whose key is corrupt is refused by import and adopt, which takes a sound copy if it has one", async () => {
    const ca = makeCa({ cn: "shop-ca" });
    const w = new Workspace({
      "p.yaml": IMPORTING,
      "own.yaml": shop(),
      "ca.crt": ca.cert,
      "ca.key": withWrongScalar(ca.key),
      "sound.key": ca.key,
      "dump.yaml": dumpOf(makeCertificate({ cn: "web", issuer: ca }), ca.cert),
    });
    await w.refuses(P, "ca.key: It is corrupt");
    const adopt = ["adopt", "--profile", "own.yaml", "--against", "dump.yaml", "--against", "ca.key"];
    await w.refuses(adopt, "--new-ca main");
    await w.ok([...adopt, "--against", "sound.key"]);
    await w.ok(["--profile", "own.yaml", "--renew", "web", "--cert-dir", "c"]);
    expect(verify(w.read("c/web.crt"), ca.cert)).toBe("OK");
  });

  it("of X.509 version 1 lets its clients in, and is adopted with its key", async () => {
    const ca = built("shop-ca", { version: 1 });
    const web = built("web", { under: ca, extensions: [der.usages("client")] });
    const w = new Workspace({
      "p.yaml": shop({}, { role: "client", authority: "main", cn: "web" }),
      "ca.key": ca.key,
      "dump.yaml": dumpOf(web, ca.cert),
    });
    expect((await w.json(["audit", "--against", "dump.yaml"])).access.map(({ where }) => where.secret)).toEqual([
      "web-cert",
    ]);
    await w.ok(["adopt", ...P, "--against", "dump.yaml", "--against", "ca.key"]);
    await w.ok([...P, "--renew", "web", "--cert-dir", "c"]);
    expect(w.read("c/ca.crt")).toEqual(ca.cert);
    expect(show(w.read("c/web.crt"), "-issuer")).toEqual(expect.stringMatching("shop-ca"));
  });

  it("that two roots have signed imports, whatever the order of the file", async () => {
    const roots = ["one", "two"].map((cn) => makeCa({ cn }));
    const first = makeCa({ cn: "issuing", issuer: roots[0] });
    const all = [first, makeCa({ cn: "issuing", issuer: roots[1], key: first.key }), ...roots].map(({ cert }) => cert);
    for (const order of [all, all.toReversed()]) {
      const w = new Workspace({ "p.yaml": IMPORTING, "ca.crt": order.join(""), "ca.key": first.key });
      await w.ok([...P, "--cert-dir", "c"]);
      expect(roots.map(({ cert }) => verify(w.read("c/web.crt"), cert))).toContain("OK");
    }
  });

  it("that was renewed with its key imports as the copy that lasts, and a later copy changes the bundle and no leaf", async () => {
    const old = makeCa({ cn: "root", from: -9, days: -1 });
    const [current, next] = [2000, 4000].map((days) => makeCa({ cn: "root", key: old.key, days }));
    const w = new Workspace({ "p.yaml": IMPORTING, "ca.crt": old.cert + current.cert, "ca.key": old.key });
    await w.ok(P);
    expect(w.ca("main", "shop").cert).toBe(current.cert);
    const web = () => credential(w.objects("out").find(({ metadata }) => metadata.name === "web-cert"));
    const before = web();
    w.write("ca.crt", next.cert + current.cert);
    await w.ok(P);
    expect(web()).toEqual({ ...before, ca: next.cert });
  });
});

describe("a Secret that no pod could start on", () => {
  const ca = built("shop-ca", { extensions: CA, to: der.utcTime(Date.now() + 3650 * 86_400_000) });
  const web = (fields) => built("web", { under: ca, extensions: SERVER, ...fields });
  const sound = web({});
  const rsaWithWrongExponent = () => {
    const jwk = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
    return createPrivateKey({ key: { ...jwk, dp: jwk.dq }, format: "jwk" }).export({ type: "pkcs1", format: "pem" });
  };
  const start = (held, trust = ca.cert) =>
    new Workspace({ "p.yaml": IMPORTING, "ca.crt": ca.cert, "ca.key": ca.key, "dump.yaml": dumpOf(held, trust) });
  const DIFF = ["diff", ...P, "--against", "dump.yaml"];

  it("is told from one that is sound, in whatever harmless form", async () => {
    const w = start({ cert: `Bag Attributes\r\n${sound.cert.replaceAll("\n", "\r\n")}`, key: sound.key.trim() });
    expect(changes(await w.json(DIFF))).toEqual({});
    expect(rules(await w.json(["audit", "--against", "dump.yaml"]))).toEqual([]);
  });

  it.each([
    ["base64 twice", () => [{ ...sound, key: encode(sound.key) }]],
    ["a literal \\n", () => [{ ...sound, cert: sound.cert.replaceAll("\n", "\\n") }]],
    ["a byte order mark", () => [{ ...sound, cert: `\ufeff${sound.cert}` }]],
    ["indented", () => [sound, ca.cert.replace(/^/gm, "  ")]],
    ["is corrupt", () => [web({ key: rsaWithWrongExponent() })]],
    ["a negative serial", () => [web({ serial: der.int(0xff) })]],
    ["SHA-1", () => [web({ hash: "sha1" })]],
    ["byte for byte", () => [web({ issuer: der.name("shop-ca", 0x13) })]],
    ["twice", () => [web({ extensions: [...SERVER, SERVER[0]] })]],
  ])("is neither kept nor audited as clean: %s", async (cause, make) => {
    const w = start(...make());
    const [{ action, reasons }] = (await w.json(DIFF, 1)).secrets;
    expect(action === "keep").toBe(false);
    expect(reasons.find(({ code }) => code === "unusable")?.message).toEqual(expect.stringContaining(cause));
    const { findings } = await w.json(["audit", "--against", "dump.yaml", "--fail-on", "medium"], 1);
    expect(findings.map(({ message }) => message).join()).toContain(cause);
  });

  it.each([
    ["issue", "SHA-1", () => web({ hash: "sha1" })],
    ["issue", "a literal \\n", () => ({ ...sound, cert: sound.cert.replaceAll("\n", "\\n") })],
    ["issue", "a byte order mark", () => ({ ...sound, key: `\ufeff${sound.key}` })],
    ["issue", "none with its key", () => ({ ...sound, key: withWrongScalar(sound.key) })],
    ["keep", "", () => sound],
  ])("has adoption %s its certificate: %s", async (action, cause, make) => {
    const held = make();
    const w = start(held);
    const [plan] = (await w.json(["adopt", ...P, "--against", "dump.yaml", "--against", "ca.key"])).certificates;
    expect(plan.action).toEqual(action);
    expect(plan.reasons.map(({ message }) => message).join()).toEqual(expect.stringContaining(cause));
    await w.ok([...P, "--cert-dir", "c"]);
    expect(w.read("c/web.crt") === sound.cert).toEqual(action === "keep");
    expect(show(w.read("c/web.crt"))).toEqual(expect.stringMatching("ecdsa-with-SHA256"));
  });
});

describe("a signer's answer", () => {
  let root, middle;
  beforeAll(() => {
    root = makeCa({ cn: "root" });
    middle = makeCa({ cn: "middle", issuer: root });
  });
  const wanted = { id: "web", role: "client", cn: "web", o: [], sans: [], key: "ecdsa-p256", byRequest: true };
  const answer = (chain, more) => {
    const { cert, key } = makeCertificate({ cn: "web", issuer: middle, usages: ["clientAuth"], days: 30, ...more });
    return acceptAnswer(wanted, { key }, cert + chain, readCertificates(root.cert), Date.now());
  };

  it("is taken with its intermediates, and refused without them or if Go would refuse it", () => {
    expect(pems(answer(middle.cert).cert)[1]).toBe(middle.cert);
    expect(() => answer("")).toThrow("is not signed by");
    expect(() => answer(middle.cert, { md: "sha1" })).toThrow("SHA-1");
  });
});
