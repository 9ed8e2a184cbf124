import { generateKeyPairSync } from "node:crypto";
import { describe, expect, it } from "vitest";
import { recognize } from "../../src/pipeline/csr/recognize.ts";
import { parseSan } from "../../src/pki/names.ts";
import { readRequest } from "../../src/pki/request.ts";
import { expand } from "../../src/profile/expand.ts";
import { loadProfile } from "../../src/profile/load.ts";
import { makeRequest, newKey } from "../support/openssl.js";
import { describeWith } from "../support/tools.js";

const [karmada, nodes] = ["karmada.yaml", "nodes.yaml"].map((name) => expand(loadProfile(name)));
const { publicKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
const AGENT = { cn: "system:karmada:agent:m1", o: ["system:karmada:agents"] };
const NODE = {
  cn: "system:node:n1",
  o: ["system:nodes"],
  username: "system:node:n1",
  usages: ["digital signature", "server auth"],
};
const nodeOf = async (name) =>
  name === "n1" ? { status: { addresses: [{ address: "192.0.2.5" }, { address: "*.example" }] } } : undefined;

describe("an approval rule", () => {
  it.each([
    ["clusteragent", AGENT, { name: "m1" }],
    ["clusteragent", { ...AGENT, usages: ["key encipherment", "client auth", "digital signature"] }, { name: "m1" }],
    ["clusteragent", { ...AGENT, cn: "system:karmada:agent:" }, "the subject"],
    ["clusteragent", { ...AGENT, cn: "system:karmada:agent:M1" }, "the subject"],
    ["clusteragent", { ...AGENT, o: [...AGENT.o, "system:masters"] }, "the subject"],
    ["clusteragent", { ...AGENT, o: [...AGENT.o, ...AGENT.o] }, "the subject"],
    ["clusteragent", { ...AGENT, cn: "system:karmada:agent:rbac-generator" }, "reserved"],
    ["clusteragent", { ...AGENT, cn: "system:karmada:agent:m1-impersonator" }, "reserved"],
    ["clusteragent", { ...AGENT, usages: ["digital signature", "client auth", "server auth"] }, "the usages"],
    ["clusteragent", { ...AGENT, sans: ["karmada-apiserver"] }, "may not name"],
    [
      "clusteragent",
      { ...AGENT, publicKey: generateKeyPairSync("rsa", { modulusLength: 1024 }).publicKey },
      "rsa-1024",
    ],
    ["selfclusteragent", { ...AGENT, username: AGENT.cn }, { name: "m1" }],
    ["selfclusteragent", { ...AGENT, username: "system:karmada:agent:m2" }, "not renewing its own name"],
    ["selfnodeserver", { ...NODE, sans: ["192.0.2.5"] }, { name: "n1" }],
    ["selfnodeserver", { ...NODE, sans: ["192.0.2.6"] }, "may not name"],
    ["selfnodeserver", { ...NODE, sans: ["*.example"] }, "may not name"],
    ["selfnodeserver", NODE, "needs a SAN"],
  ])("%s judges a request (%#)", async (name, asked, wanted) => {
    const spec = name.includes("node") ? nodes : karmada;
    const { username = "someone", usages = ["digital signature", "client auth"], sans = [], ...subject } = asked;
    const request = { publicKey, ...subject, sans: sans.map(parseSan) };
    const rule = spec.approval.find((each) => each.name === name);
    expect(await recognize(rule, { spec: { username, usages } }, request, spec.fleet, nodeOf)).toEqual(
      typeof wanted === "string" ? { fits: false, why: expect.stringContaining(wanted) } : { fits: true, ...wanted },
    );
  });
});

describeWith("openssl")("a request's signature", () => {
  const keys = {
    ...Object.fromEntries(["P-256", "P-384", "P-521", "rsa"].map((type) => [type, newKey(type)])),
    ed25519: generateKeyPairSync("ed25519").privateKey.export({ type: "pkcs8", format: "pem" }),
  };
  it.each(Object.keys(keys))("is checked for a %s key", async (type) => {
    const pem = makeRequest({ cn: "alice", key: keys[type] });
    const der = Buffer.from(pem.replace(/-----.*-----/g, ""), "base64");
    der.write("malic", der.indexOf("alice"));
    const forged = pem.replace(/\n[^]*\n(?=-----END)/, `\n${der.toString("base64")}\n`);
    expect(await readRequest(pem)).toEqual(expect.objectContaining({ cn: "alice" }));
    expect(await readRequest(forged)).toBe("its signature is not valid");
  });
});
