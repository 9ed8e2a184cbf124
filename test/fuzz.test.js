// Damaged certificates and keys, through the real command. OpenSSL's bindings can end a process where no catch helps.
import { createPublicKey, generateKeyPairSync } from "node:crypto";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import * as der from "./support/der.js";
import { list, secret } from "./support/layouts.js";
import { profile, WEB, Workspace } from "./support/workspace.js";

const SEED = Number(process.env.CERTGEN_TEST_SEED ?? 1);
const CASES = Number(process.env.CERTGEN_TEST_CASES ?? 3000);
const BATCH = 500;

const KEYS = [
  ["ec", { namedCurve: "P-256" }],
  ["ec", { namedCurve: "P-384" }],
  ["ec", { namedCurve: "P-256", paramEncoding: "explicit" }],
  ["rsa", { modulusLength: 1024 }],
  ["rsa-pss", { modulusLength: 1024, hashAlgorithm: "sha256", mgf1HashAlgorithm: "sha256", saltLength: 32 }],
  ["dsa", { modulusLength: 1024, divisorLength: 160 }],
  ["ed25519", {}],
].map(([type, options]) => generateKeyPairSync(type, options).privateKey);

const [signer] = KEYS;
const subject = der.name("ca");
const CA = der.certificate({ key: signer, subject, extensions: [der.basicConstraints(true)] });
const otherName = der.tlv(0xa0, der.oid("1.3.6.1.4.1.311.20.2.3"), der.tlv(0xa0, der.tlv(0x0c, "a@b")));
const NAMES = [der.dns("web.shop.svc"), der.ip([10, 0, 0, 1]), der.uri("a://b"), der.email("a@b"), otherName];
const EXTENSIONS = [
  der.usages("server", "client"),
  der.keyUsage(0x84),
  der.altNames([...NAMES, der.tlv(0x88, [42, 3]), der.tlv(0xa4, subject)]),
  der.nameConstraints([der.dns("svc")], [der.ip([10, 0, 0, 0, 255, 0, 0, 0])]),
  der.extension("2.5.29.32", der.seq(der.seq(der.oid("1.2.3")))),
  der.extension("1.3.6.1.5.5.7.1.1", der.seq(der.seq(der.oid("1.3.6.1.5.5.7.48.2"), der.uri("http://a")))),
];

/** The elements of a body, if it is nothing else. */
function elementsIn(bytes) {
  const elements = [];
  for (let at = 0; at < bytes.length;) {
    const digits = bytes[at + 1] > 0x7f ? bytes[at + 1] - 0x80 : 0;
    if (digits > 2 || at + 2 + digits > bytes.length || bytes[at + 1] === 0x80) return undefined;
    const start = at + 2 + digits;
    const end = start + (digits > 0 ? bytes.readUIntBE(at + 2, digits) : bytes[at + 1]);
    if (end > bytes.length) return undefined;
    const body = bytes.subarray(start, end);
    const isWrapper = bytes[at] & 0x20 || (bytes[at] === 0x04 && body[0] === 0x30);
    elements.push({ tag: bytes[at], body, children: isWrapper ? elementsIn(body) : undefined });
    at = end;
  }
  return elements;
}

const flatten = (node) => [node, ...(node.children ?? []).flatMap(flatten)];
const encoded = ({ tag, body, children }) => der.tlv(tag, ...(children?.map(encoded) ?? [body]));

const filled = (node, body) => Object.assign(node, { body: Buffer.from(body), children: undefined });
const DAMAGE = {
  lengthen: (node, size) => filled(node, [...node.body, ...Array(size).fill(1)]),
  cut: (node, size) => filled(node, node.body.subarray(0, size % (node.body.length + 1))),
  fill: (node, size, byte) => filled(node, Array(size).fill(byte)),
  zero: (node, size) => filled(node, Array(size % 4).fill(0)),
  flip: (node, size, byte) =>
    filled(
      node,
      node.body.map((each, at) => (at === size % node.body.length ? byte : each)),
    ),
  retag: (node, size) =>
    (node.tag = [0x01, 0x02, 0x03, 0x04, 0x05, 0x06, 0x0c, 0x13, 0x1e, 0x30, 0x31, 0xa0][size % 12]),
  drop: (node, size) => node.children?.splice(size % (node.children.length || 1), 1),
  repeat: (node) => node.children?.push(...node.children.slice(-1)),
};

const damage = fc.tuple(
  fc.nat(),
  fc.constantFrom(...Object.keys(DAMAGE)),
  fc.oneof(fc.nat(70), fc.nat(1300)),
  fc.constantFrom(0, 1, 2, 4, 0x7f, 0x80, 0xff),
);

function damaged(bytes, damages) {
  const [root] = elementsIn(bytes);
  for (const [place, kind, size, byte] of damages) {
    const nodes = flatten(root);
    DAMAGE[kind](nodes[place % nodes.length], size, byte);
  }
  return encoded(root);
}

const FORMS = { ec: ["sec1", "EC PRIVATE KEY"], rsa: ["pkcs1", "RSA PRIVATE KEY"] };

function filesOf([key, part, isPkcs8, isCa, damages]) {
  const extensions = [...EXTENSIONS, der.basicConstraints(isCa)];
  const [type, label] = (!isPkcs8 && FORMS[key.asymmetricKeyType]) || ["pkcs8", "PRIVATE KEY"];
  const parts = {
    "tls.crt": [der.certificate({ key, signer, issuer: subject, subject: der.name("web"), extensions }), "CERTIFICATE"],
    "tls.key": [key.export({ type, format: "der" }), label],
    "ca.crt": [CA, "CERTIFICATE"],
    "sa.pub": [createPublicKey(key).export({ type: "spki", format: "der" }), "PUBLIC KEY"],
  };
  return Object.fromEntries(
    Object.entries(parts).map(([name, [bytes, kind]]) => [
      name,
      der.pem(name === part ? damaged(bytes, damages) : bytes, kind),
    ]),
  );
}

const sample = fc.tuple(
  fc.constantFrom(...KEYS),
  fc.constantFrom("tls.crt", "tls.crt", "tls.key", "tls.key", "ca.crt", "sa.pub"),
  fc.boolean(),
  fc.boolean(),
  fc.array(damage, { minLength: 1, maxLength: 2 }),
);

/** What went wrong, if a command did not simply report on these Secrets. */
async function faultOf(cases) {
  const components = Object.fromEntries(cases.map((_, index) => [`c${index}`, WEB]));
  const secrets = cases.map((each, index) => secret(`c${index}-cert`, filesOf(each), "kubernetes.io/tls", "default"));
  const w = new Workspace({ "p.yaml": profile({ components }), "in.yaml": list(secrets) });
  for (const command of [["audit"], ["diff", "--profile", "p.yaml"]]) {
    const { code, signal, stderr } = await w.exec("certgen", [...command, "--against", "in.yaml", "-o", "json"]);
    if (signal || code > 1) return `${command[0]} ended with ${signal ?? code}: ${stderr.trim().slice(-600)}`;
  }
}

async function culprit(cases, fault) {
  if (cases.length === 1) {
    const [[{ asymmetricKeyType }, ...rest]] = cases;
    return `${asymmetricKeyType} ${JSON.stringify(rest)}: ${fault}`;
  }
  for (const half of [cases.slice(0, cases.length / 2), cases.slice(cases.length / 2)]) {
    const own = await faultOf(half);
    if (own) return culprit(half, own);
  }
  return fault;
}

describe(`damaged certificates and keys (seed ${SEED})`, () => {
  const cases = fc.sample(sample, { seed: SEED, numRuns: CASES, unbiased: true });
  it.each(Array.from({ length: Math.ceil(CASES / BATCH) }, (_, index) => index * BATCH))(
    "from number %i on end no command by a signal or an internal error",
    async (from) => {
      const batch = cases.slice(from, from + BATCH);
      const fault = await faultOf(batch);
      expect(fault && (await culprit(batch, fault))).toBeUndefined();
    },
  );
});
