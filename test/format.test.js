// Format 1, written here by hand. Whatever the code writes later, this must still open.
import { createHash, createPublicKey, X509Certificate } from "node:crypto";
import { expect, it } from "vitest";
import { makeCa, makeCertificate, newKey } from "./support/openssl.js";
import { describeWith } from "./support/tools.js";
import { credential, profile, text, WEB, Workspace } from "./support/workspace.js";

const sha256 = (data) => createHash("sha256").update(data).digest("hex");

describeWith("openssl")("state of format 1", () => {
  it("opens whole: its vars, keys and rotation, and what has left the profile", async () => {
    const [old, next, tokenKey] = [makeCa({ cn: "old" }), makeCa({ cn: "next" }), newKey()];
    const [from, to] = [old, next].map(({ cert }) => sha256(new X509Certificate(cert).raw));
    const web = makeCertificate({ issuer: old, cn: "web", sans: ["stored.svc"], usages: ["serverAuth"], days: 300 });
    const publicKey = createPublicKey(tokenKey);
    const keyId = sha256(publicKey.export({ type: "spki", format: "der" }));
    const body = {
      name: "shop",
      id: "i0123456789abcdef0123",
      revision: 7,
      vars: { host: "stored.svc" },
      recipients: [],
      cas: { [from]: old, [to]: next },
      keys: { [keyId]: { publicKey: publicKey.export({ type: "spki", format: "pem" }), key: tokenKey } },
      authorities: { main: { signer: from, trusted: [from, to], rotation: { stage: "trust", from, to } } },
      keyPairs: { sa: { signer: keyId, trusted: [keyId] } },
      certificates: { web, gone: { pending: { key: newKey(), request: "r", asked: "a" } } },
      outputs: {},
    };
    const w = new Workspace({
      ".certgen/shop/state.json": JSON.stringify({ format: 1, checksum: sha256(JSON.stringify(body)), ...body }),
      "p.yaml": profile({
        vars: { host: "default.svc" },
        components: { web: { ...WEB, sans: "${host}" } },
        keyPairs: { sa: {} },
        secrets: { sa: { keyPair: "sa" } },
      }),
    });
    await w.ok(["--profile", "p.yaml"]);
    expect(credential(w.secret("web-cert", "out/default/default"))).toEqual({ ...web, ca: old.cert + next.cert });
    expect(text(w.secret("sa", "out/default/default"), "sa.key")).toBe(tokenKey);
    const inPem = (table) =>
      Object.fromEntries(
        Object.entries(table).map(([id, entry]) => [id, { ...entry, key: { kind: "pem", pem: entry.key } }]),
      );
    const rotation = { stage: "trust", from, to, incoming: [to], added: [to], successor: { kind: "own" } };
    expect(w.state("shop")).toMatchObject({
      ...body,
      format: 2,
      revision: 8,
      cas: inPem(body.cas),
      keys: inPem(body.keys),
      authorities: { main: { kind: "own", active: from, trusted: [from, to], rotation } },
      keyPairs: { sa: { active: keyId, trusted: [keyId] } },
    });
  });
});
