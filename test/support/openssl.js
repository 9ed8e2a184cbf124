// Certificates made by openssl, for whatever must not be our own work.
import { execFileSync, spawnSync } from "node:child_process";
import { generateKeyPairSync, randomBytes } from "node:crypto";
import { mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { isIP } from "node:net";
import { join } from "node:path";

function scratch(files) {
  const cwd = mkdtempSync(join(process.env.CERTGEN_TEST_SCRATCH, "o"));
  for (const [name, content] of Object.entries(files)) writeFileSync(join(cwd, name), content ?? "");
  return cwd;
}

export function newKey(type = "P-256") {
  const [kind, options] = type.startsWith("rsa")
    ? ["rsa", { modulusLength: Number(type.slice(4)) || 2048 }]
    : ["ec", { namedCurve: type }];
  return generateKeyPairSync(kind, options).privateKey.export({ type: "pkcs8", format: "pem" });
}

const stamp = (days) => new Date(Date.now() + days * 86_400_000).toISOString().replace(/[-:T]|\.\d+/g, "");
const escape = (value) => value.replace(/[\\/+]/g, "\\$&");
const subjectOf = (cn, o) => `${o.map((group) => `/O=${escape(group)}`).join("")}/CN=${escape(cn)}`;
const sanList = (sans) => sans.map((name) => `${isIP(name) ? "IP" : "DNS"}:${name}`).join(",");

export function makeRequest({ cn, o = [], sans = [], key = newKey(), subject = subjectOf(cn, o), extensions = [] }) {
  const added = [...(sans.length > 0 ? [`subjectAltName=${sanList(sans)}`] : []), ...extensions].flatMap((line) => [
    "-addext",
    line,
  ]);
  return execFileSync("openssl", ["req", "-new", "-utf8", "-key", "key", "-subj", subject, ...added], {
    cwd: scratch({ key }),
    encoding: "utf8",
  });
}

/** Self-signed unless `issuer` is given. `from` and `days` count from now. */
export function makeCertificate({
  cn,
  o = [],
  sans = [],
  usages = [],
  issuer,
  key = newKey(),
  from = -0.01,
  days = 1825,
  extensions = [],
  md = "sha256",
}) {
  const lines = [...extensions];
  if (usages.length > 0) lines.push(`extendedKeyUsage=${usages}`);
  if (sans.length > 0) lines.push(`subjectAltName=${sanList(sans)}`);
  const config = `[ca]\ndefault_ca=c\n[c]\ndatabase=index\nserial=serial\nnew_certs_dir=.\npolicy=p\n[p]\nO=optional\nCN=optional\n[e]\n${lines.join("\n")}\n`;
  const serial = `1${randomBytes(8).toString("hex").slice(1)}\n`;
  const cwd = scratch({
    config,
    index: "",
    serial,
    csr: makeRequest({ cn, o, key }),
    ca: issuer?.cert,
    cakey: issuer?.key ?? key,
  });
  const flags =
    `ca -batch -notext -preserveDN -utf8 -config config -extensions e -in csr -out crt -keyfile cakey -md ${md}`.split(
      " ",
    );
  const dates = ["-startdate", stamp(from), "-enddate", stamp(days)];
  execFileSync("openssl", [...flags, ...dates, ...(issuer ? ["-cert", "ca"] : ["-selfsign"])], { cwd, stdio: "pipe" });
  return { cert: readFileSync(join(cwd, "crt"), "utf8"), key };
}

export function makeCa({ extensions = [], ...rest }) {
  const own = ["basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign,cRLSign,digitalSignature"];
  return makeCertificate({ days: 3650, ...rest, extensions: [...own, ...extensions] });
}

/** What `openssl verify -x509_strict` says: "OK", or its complaint. */
export function verify(cert, ca, ...flags) {
  const args = [
    "verify",
    "-x509_strict",
    "-no-CApath",
    "-no-CAstore",
    "-CAfile",
    "ca",
    "-untrusted",
    "crt",
    ...flags,
    "crt",
  ];
  const { status, stderr } = spawnSync("openssl", args, { cwd: scratch({ ca, crt: cert }), encoding: "utf8" });
  return status === 0 ? "OK" : stderr;
}

export function show(cert, ...flags) {
  return execFileSync("openssl", ["x509", "-noout", ...(flags.length > 0 ? flags : ["-text"])], {
    input: cert,
    encoding: "utf8",
  });
}
