// The same work by other tools.
import { X509Certificate } from "node:crypto";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { certgen, folder, time } from "./measure.js";

/** A script that makes karmada.yaml's CAs, certificates and token key with cfssl, and no Secret. */
export function cfsslScript(key) {
  const cwd = folder();
  certgen(["--profile", "karmada.yaml", "--cert-dir", "pem"], { cwd });
  const files = readdirSync(join(cwd, "pem")).filter((name) => name.endsWith(".crt"));
  const all = files.map((name) => ({
    name: name.slice(0, -4),
    x509: new X509Certificate(readFileSync(join(cwd, "pem", name))),
  }));
  const cas = all.filter(({ x509 }) => x509.ca);
  const config = {
    signing: { default: { expiry: "43800h", usages: ["signing", "key encipherment", "server auth", "client auth"] } },
  };
  writeFileSync(join(cwd, "config.json"), JSON.stringify(config));
  const line = ({ name, x509 }) => {
    const value = (type) => new RegExp(`^${type}=(.*)$`, "m").exec(x509.subject)?.[1];
    const hosts = x509.subjectAltName?.split(", ").map((san) => san.slice(san.indexOf(":") + 1)) ?? [];
    const request = JSON.stringify({ CN: value("CN"), hosts, names: value("O") ? [{ O: value("O") }] : [], key });
    const ca = cas.find((other) => x509.checkIssued(other.x509)).name;
    return `echo '${request}' | cfssl gencert ${x509.ca ? "-initca" : `-ca ${ca}.pem -ca-key ${ca}-key.pem -config ${cwd}/config.json`} - | cfssljson -bare ${name}`;
  };
  const token = `echo '${JSON.stringify({ CN: "sa", key })}' | cfssl genkey - | cfssljson -bare sa`;
  const script = ["set -eo pipefail", ...cas.map(line), ...all.filter(({ x509 }) => !x509.ca).map(line), token].join(
    "\n",
  );
  return () => time("bash", ["-c", script]);
}

export const KUBEADM_KEYS = 16;

export function kubeadm() {
  const cwd = folder();
  const apiVersion = "kubeadm.k8s.io/v1beta4";
  const parts = [
    {
      apiVersion,
      kind: "InitConfiguration",
      localAPIEndpoint: { advertiseAddress: "192.0.2.1" },
      nodeRegistration: { name: "node", criSocket: `unix://${cwd}/none` },
    },
    {
      apiVersion,
      kind: "ClusterConfiguration",
      kubernetesVersion: "v1.34.3",
      certificatesDir: join(cwd, "pki"),
      encryptionAlgorithm: "RSA-3072",
    },
  ];
  writeFileSync(join(cwd, "config.yaml"), parts.map((part) => JSON.stringify(part)).join("\n---\n"));
  const phase = (...args) => time("kubeadm", ["init", "phase", ...args, "--config", "config.yaml"], { cwd });
  return phase("certs", "all") + phase("kubeconfig", "all", "--kubeconfig-dir", cwd);
}

/** One key and one signature each, and nothing else. */
export function bareCrypto(count) {
  const script = `const c = require("node:crypto"), make = () => c.generateKeyPairSync("ec", { namedCurve: "P-256" }), ca = make(), body = Buffer.alloc(400);
    for (let i = 0; i < ${count}; i++) { make(); c.sign("sha256", body, ca.privateKey); }`;
  return time(process.execPath, ["-e", script]);
}
