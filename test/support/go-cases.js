// Seeded chains and Secret values, most of them a step or two away from sound ones.
import { execFileSync } from "node:child_process";
import { createPrivateKey, ECDH, generateKeyPairSync } from "node:crypto";
import * as der from "./der.js";

const { seq, tlv, int, oid, dns, ip, uri, email, extension, NULL, TRUE } = der;
const DAY = 86_400_000;
export const NOW = Date.UTC(2030, 0, 1);

const make = (type, options) => generateKeyPairSync(type, options).privateKey;
const curve = (namedCurve, more) => make("ec", { namedCurve, ...more });
const rsa = (modulusLength) => make("rsa", { modulusLength });
const COMMON_KEYS = [
  curve("P-256"),
  curve("P-256"),
  curve("P-256"),
  curve("P-384"),
  rsa(2048),
  rsa(2048),
  make("ed25519"),
];
const ODD_KEYS = [
  ...[curve("P-224"), curve("P-521"), curve("secp256k1"), curve("brainpoolP256r1"), rsa(1024), rsa(768), make("ed448")],
  createPrivateKey(
    execFileSync("openssl", ["ecparam", "-name", "prime256v1", "-genkey", "-param_enc", "explicit", "-noout"]),
  ),
];

/** A linear congruential generator: the cases need to repeat, not to be unpredictable. */
export function dice(seed) {
  let state = seed;
  const below = (limit) =>
    Math.floor(((state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0) / 2 ** 32) * limit);
  const pick = (list) => list[below(list.length)];
  return {
    below,
    pick,
    some: (list, most) => Array.from({ length: below(most + 1) }, () => pick(list)),
    one: (n) => below(n) === 0,
  };
}

const V6 = [0xfd, ...Array(14).fill(0), 1];
const NAMES = [
  ...["web.shop.svc", "WEB.Shop.svc", "shop.svc", "*.shop.svc", "*.svc", "a.b.shop.svc", "other.test", "xshop.svc"].map(
    dns,
  ),
  ...["localhost", "", "a..shop.svc", "web.shop.svc.", ".shop.svc", "a b.shop.svc", "é.shop.svc", "a_b.shop.svc"].map(
    dns,
  ),
  ...[[10, 0, 0, 1], [192, 168, 0, 1], V6, [...Array(10).fill(0), 255, 255, 10, 0, 0, 1], [1, 2, 3]].map(ip),
  ...[
    "spiffe://shop.svc/web",
    "https://web.shop.svc:8443/",
    "urn:uuid:1",
    "https://10.0.0.1/",
    "https://[fd00::1]/",
  ].map(uri),
  ...["https://a b/", "https://shop.svc/%zz", "https://u:p@shop.svc", "//shop.svc", ":x", "https://shop.svc./"].map(
    uri,
  ),
  ...["ops@shop.svc", "Ops@SHOP.svc", "ops@mail.shop.svc", '"o p"@shop.svc', "nobody", "a@b@shop.svc"].map(email),
  tlv(0xa4, der.name("x")),
  tlv(0x88, [42, 3]),
];
const BASES = [
  ...[
    "shop.svc",
    ".shop.svc",
    "svc",
    "web.shop.svc",
    "SHOP.svc",
    "other.test",
    "",
    "shop.svc.",
    "a..b",
    "*.shop.svc",
  ].map(dns),
  ...[
    [10, 0, 0, 0, 255, 0, 0, 0],
    [0, 0, 0, 0, 0, 0, 0, 0],
    [10, 0, 0, 9, 255, 255, 255, 0],
    [10, 0, 0, 0, 255, 0, 255, 0],
  ].map(ip),
  ...[Array(32).fill(0), [...V6, 255, ...Array(15).fill(0)], [10, 0, 0, 0]].map(ip),
  ...["shop.svc", ".shop.svc", "10.0.0.1", ""].map(uri),
  ...["shop.svc", ".shop.svc", "ops@shop.svc", "@"].map(email),
  tlv(0xa4, der.name("x")),
];
const POLICIES = ["1.2.3.1", "1.2.3.2", "2.5.29.32.0"];
const TIMES = [
  ...[NOW - DAY, NOW + DAY, NOW, NOW + 1000, NOW - 1000].map(der.utcTime),
  ...[
    "2901010000Z",
    "310101000000+0100",
    "290230000000Z",
    "290101240000Z",
    "290101000060Z",
    "500101000000Z",
    "290101000000",
  ].map((text) => tlv(0x17, text)),
  ...["20290101000000Z", "99991231235959Z", "20310101000000.5Z", "203101010000Z", "20310101000000-0500"].map((text) =>
    tlv(0x18, text),
  ),
];

const withExtension = (made) => (fields, d) => {
  const added = made(d);
  const idOf = (each) => each.subarray(each.indexOf(6, 2)).toString("hex", 0, 5);
  // Now and then the one that it would replace stays.
  const kept = d.one(15) ? fields.extensions : fields.extensions.filter((each) => idOf(each) !== idOf(added));
  return { extensions: [...kept, added] };
};

function flipped(bytes, d) {
  const copy = Buffer.from(bytes);
  copy[d.below(copy.length)] ^= 1 << d.below(8);
  return copy;
}

function compressed(key) {
  const point = ECDH.convertKey(der.spkiOf(key).subarray(-65), "prime256v1", undefined, undefined, "compressed");
  return seq(seq(oid("1.2.840.10045.2.1"), oid("1.2.840.10045.3.1.7")), tlv(0x03, [0], point));
}

const ODDITIES = {
  version: (_, d) => ({ version: d.pick([1, 2, 4]), ...(d.one(3) || { extensions: [] }) }),
  serial: (_, d) => ({
    serial: d.pick([int(0), int(0x80), int(0xff, 1), int(0, 1), int(0, 0x80), int(), int(...Array(30).fill(7))]),
  }),
  hash: (_, d) => ({ hash: d.pick(["md5", "sha1", "sha224", "sha384", "sha512"]) }),
  pss: (_, d) => ({ salt: d.pick([32, 32, 20, 0]) }),
  dates: (_, d) => ({ [d.pick(["from", "to"])]: d.pick(TIMES) }),
  algorithms: () => ({ outerAlgorithm: seq(oid("1.2.840.10045.4.3.2"), NULL) }),
  point: () => ({ spki: compressed(COMMON_KEYS[0]) }),
  uniqueIds: (_, d) => ({ uniqueIds: d.pick([[tlv(0x81, [0, 1])], [tlv(0x81, [0, 1]), tlv(0x82, [0, 1])]]) }),
  issuerEncoding: ({ issuer }, d) => ({ issuer: der.name(issuer.subarray(13), d.pick([0x13, 0x16])) }),
  wrongSigner: () => ({ signer: COMMON_KEYS[2] }),
  bit: (_, d) => ({ edit: (body) => flipped(body, d) }),
  noExtension: ({ extensions }, d) => ({ extensions: extensions.toSpliced(d.below(extensions.length), 1) }),
  basic: withExtension((d) =>
    d.one(3)
      ? extension("2.5.29.19", d.pick([seq(tlv(1, [1])), seq(tlv(1, [0])), seq(TRUE, int(0xff)), NULL]))
      : der.basicConstraints(!d.one(4), d.pick([undefined, 0, 0, 1])),
  ),
  keyUsage: withExtension((d) => der.keyUsage(d.pick([0, 0x80, 0x04, 0x02, 0xa0]))),
  usages: withExtension((d) =>
    der.usages(...d.some(["server", "client", "mail", "any", "1.2.3.4", "1.3.6.1.4.1.311.10.3.3"], 2)),
  ),
  names: withExtension((d) => der.altNames(d.some(NAMES, 3), d.one(4))),
  constraints: withExtension((d) => der.nameConstraints(d.some(BASES, 2), d.some(BASES, 1), d.one(2))),
  policies: withExtension((d) =>
    extension("2.5.29.32", seq(...d.some(POLICIES, 2).map((id) => seq(oid(id)))), d.one(2)),
  ),
  mappings: withExtension((d) =>
    extension("2.5.29.33", seq(seq(oid(d.pick(POLICIES)), oid(d.pick(POLICIES)))), d.one(2)),
  ),
  requiredPolicy: withExtension((d) =>
    extension("2.5.29.36", seq(tlv(0x80, [d.below(3)]), d.one(2) && tlv(0x81, [d.below(2)])), true),
  ),
  anyPolicy: withExtension((d) => extension("2.5.29.54", int(d.below(2)), true)),
  other: withExtension((d) => {
    const [id, value] = d.pick([
      ["1.2.3.4", NULL],
      ["2.5.29.14", tlv(4, [1, 2])],
      ["2.5.29.35", seq(tlv(0x80, [9]))],
      ["2.5.29.31", seq(seq(tlv(0xa0, tlv(0xa0, uri("http://crl.test/")))))],
      ["1.3.6.1.5.5.7.1.1", seq(seq(oid("1.3.6.1.5.5.7.48.1"), uri("http://ocsp.test/")))],
      ["2.5.29.18", seq(dns("issuer.test"))],
    ]);
    return extension(id, d.one(4) ? flipped(value, d) : value, d.one(2));
  }),
};

const THEMES = [
  ...Array(4).fill({ odds: 2, leaf: Object.keys(ODDITIES), ca: Object.keys(ODDITIES) }),
  ...Array(2).fill({ odds: 1, leaf: ["names"], ca: ["constraints", "constraints", "names"] }),
  {
    odds: 1,
    most: 4,
    leaf: ["policies", "requiredPolicy"],
    ca: ["policies", "policies", "mappings", "requiredPolicy", "anyPolicy"],
  },
  { odds: 2, leaf: ["usages", "basic"], ca: ["usages", "basic", "keyUsage", "version"] },
];

function subjectOf(cn, d) {
  if (!d.one(12)) return der.name(cn);
  const bmp = Buffer.from(cn, "utf16le").swap16();
  return d.pick([
    der.name(cn, 0x13),
    der.name(`${cn}_`, 0x13),
    der.name(`${cn}*`, 0x13),
    der.name(bmp, 0x1e),
    der.name([0xff], 0x0c),
    der.name([0xe9], 0x14),
    der.name(cn, 0x1a),
    seq(),
  ]);
}

function issue(d, theme, cn, parent, notes, same = {}) {
  const isLeaf = cn === "leaf";
  const self = { key: d.pick(d.one(14) ? ODD_KEYS : COMMON_KEYS), subject: subjectOf(cn, d), ...same };
  let fields = {
    ...self,
    signer: (parent ?? self).key,
    issuer: (parent ?? self).subject,
    from: der.utcTime(NOW - 9 * DAY),
    to: der.utcTime(NOW + 9 * DAY),
    extensions: isLeaf
      ? [der.usages("server", "client"), der.altNames([NAMES[0]])]
      : [der.basicConstraints(true), der.keyUsage(0x86)],
  };
  for (const oddity of d.one(theme.odds) ? d.some(isLeaf ? theme.leaf : theme.ca, theme.most ?? 2) : []) {
    notes.push(`${cn}: ${oddity}`);
    fields = { ...fields, ...ODDITIES[oddity](fields, d) };
  }
  return { ...self, bytes: der.certificate(fields) };
}

export function chainCase(d) {
  const [theme, notes] = [d.pick(THEMES), []];
  const line = [issue(d, theme, "root", undefined, notes)];
  for (let depth = d.below(3); depth > 0; depth--) line.push(issue(d, theme, `ca${depth}`, line.at(-1), notes));
  const [roots, sent] = [[line[0]], line.slice(1)];
  const again = ({ key, subject }, parent) => issue(d, theme, "again", parent, notes, { key, subject });
  const shape = d.pick(["plain", "plain", "plain", "plain", "renewed", "crossed", "anchored", "gap", "root sent"]);
  if (shape === "renewed") roots.unshift(again(line[0]));
  if (shape === "crossed") sent.push(again(line.at(-1), (roots[0] = issue(d, theme, "other", undefined, notes))));
  if (shape === "anchored") roots[0] = line.at(-1);
  if (shape === "gap") sent.shift();
  if (shape === "root sent") sent.push(line[0]);
  const leaf = issue(d, theme, "leaf", line.at(-1), notes).bytes;
  const bytesOf = (list) => list.map(({ bytes }) => bytes);
  return {
    kind: "chain",
    notes: [shape, ...notes],
    leaf,
    sent: bytesOf(sent),
    roots: bytesOf(roots),
    usage: d.pick(["server", "client"]),
    now: NOW,
  };
}

const cutAt = (text, d, insert, drop = 0) => {
  const at = d.below(text.length);
  return text.slice(0, at) + insert + text.slice(at + drop);
};

const DAMAGE = {
  twice: (text) => Buffer.from(text).toString("base64"),
  escaped: (text) => text.replaceAll("\n", "\\n"),
  crlf: (text) => text.replaceAll("\n", "\r\n"),
  cr: (text) => text.replaceAll("\n", "\r"),
  oneLine: (text) => text.replaceAll("\n", " "),
  unwrapped: (text) => text.replace(/(?<!-)\n(?!-)/g, ""),
  indented: (text) => text.replace(/^/gm, "  "),
  bodyIndented: (text) => text.replace(/^(?=\w)/gm, "\t"),
  trailingSpace: (text) => text.replaceAll("\n", " \n"),
  blankLines: (text) => text.replaceAll("\n", "\n\n"),
  bom: (text) => `\ufeff${text}`,
  quoted: (text) => `"${text}"`,
  noLastLineEnd: (text) => text.trimEnd(),
  glued: (text) => text.replaceAll("-----\n-----", "----------"),
  comment: (text) => `Bag Attributes\n    friendlyName: web\n${text}the end`,
  headers: (text) => text.replace(/-----\n/, "$&Comment: web\n\n"),
  unpadded: (text) => text.replace(/=+\n/g, "\n"),
  urlSafe: (text) => text.replaceAll("+", "-").replaceAll("/", "_"),
  otherEnd: (text) => text.replace("-----END ", "-----END X"),
  relabelled: (text, d) =>
    text.replace(
      /(BEGIN|END) [A-Z ]+/g,
      `$1 ${d.pick(["TRUSTED CERTIFICATE", "RSA PRIVATE KEY", "X PRIVATE KEY", "certificate"])}`,
    ),
  shortDashes: (text) => text.replace(/-----\n/, "----\n"),
  cut: (text, d) => text.slice(0, d.below(text.length)),
  cutThenWhole: (text, d) => `${text.slice(0, d.below(text.length))}${d.pick(["", "\n"])}${text}`,
  stray: (text, d) =>
    cutAt(text, d, d.pick([..." \t\r\n:=-\0\v", "\u00a0", "-----BEGIN X-----\n", "\n-----END X-----\n"])),
  lost: (text, d) => cutAt(text, d, "", d.pick([1, 4, 65])),
  changed: (text, d) => cutAt(text, d, d.pick([..."Az9"]), 1),
  emptyBlock: (text, d) => `${der.pem(Buffer.alloc(0), d.pick(["CERTIFICATE", "X"]))}${text}`,
  parameters: (text) => der.pem(oid("1.2.840.10045.3.1.7"), "EC PARAMETERS") + text,
};

function damaged(text, d, notes) {
  const kinds = d.one(2) ? d.some(Object.keys(DAMAGE), 2) : [];
  notes.push(...kinds);
  return Buffer.from(kinds.reduce((done, kind) => DAMAGE[kind](done, d), text));
}

function keyText(key, d, notes) {
  const own = { rsa: "pkcs1", ec: "sec1" }[key.asymmetricKeyType] ?? "pkcs8";
  const [type, locked] = [d.pick(["pkcs8", own]), d.one(25) && { cipher: "aes-128-cbc", passphrase: "secret" }];
  notes.push(`${key.asymmetricKeyType} ${type}${locked ? " locked" : ""}`);
  return key.export({ type, format: "pem", ...locked });
}

export function valueCase(d) {
  const notes = [];
  const theme = { ...THEMES[0], odds: 6 };
  const root = issue(d, theme, "root", undefined, notes);
  const leaf = issue(d, theme, "leaf", root, notes);
  const certificates = [leaf, ...d.some([root], 1)]
    .map(({ bytes }) => der.pem(d.one(40) ? Buffer.concat([bytes, NULL]) : bytes))
    .join("");
  if (d.one(4)) return { kind: "bundle", notes, cert: damaged(certificates, d, notes) };
  const key = keyText(d.one(15) ? root.key : leaf.key, d, notes);
  const [cert, keys] = d.one(8) ? [key + certificates, certificates + key] : [certificates, key];
  return { kind: "pair", notes, cert: damaged(cert, d, notes), key: damaged(keys, d, notes) };
}
