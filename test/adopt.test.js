import { createPrivateKey } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { SignJWT } from "jose";
import { load } from "js-yaml";
import { expect, it } from "vitest";
import { ControlPlane, leafCredentials } from "./support/control-plane.js";
import { LAYOUTS, list, secret } from "./support/layouts.js";
import { makeCa, makeCertificate } from "./support/openssl.js";
import { describeLive, describeWith } from "./support/tools.js";
import { changes, credential, HOST, KARMADA, leaf, text, Workspace } from "./support/workspace.js";

const ADOPT = ["adopt", ...KARMADA, "--against", "old.yaml"];
const holding = (secrets) => new Workspace({ "old.yaml": list(secrets) });
const actions = (report) =>
  Object.fromEntries(
    report.authorities.map(({ name, action, sharedWith }) => [name, [action, ...sharedWith].join(" ")]),
  );

// CERTGEN_TEST_INSTALLS names a folder of more dumps to try, as kubectl get secrets -o yaml prints them.
const folder = process.env.CERTGEN_TEST_INSTALLS;
const dumps = (folder ? readdirSync(folder) : []).map((name) => [
  name,
  () => load(readFileSync(`${folder}/${name}`, "utf8")).items,
]);

describeLive()("adopt, generate and boot", () => {
  it.each([...Object.entries(LAYOUTS), ...dumps])(
    "keeps the old administrator and old tokens of %s",
    async (_, make) => {
      const old = make();
      const w = holding(old);
      await w.refuses([...KARMADA, "--against", "old.yaml"], "certgen adopt");
      await w.ok([...ADOPT, "--new-ca", "missing"]);
      const plane = await ControlPlane.generated(w);
      try {
        expect(new Set(leafCredentials(w.objects(HOST)).map(([, { key }]) => key)).size).toBe(24);
        const admin = old
          .map(credential)
          .find(
            (held) =>
              held?.ca &&
              leaf({ kind: "Secret", ...secret("", { "tls.crt": held.cert, "tls.key": "" }) }).subject.includes(
                "system:admin",
              ),
          );
        expect((await plane.api("/api/v1/secrets", admin)).status).toBe(200);

        const [oldKey] = old.flatMap((item) =>
          ["sa.key", "karmada.key"].filter((key) => item.data[key]).map((key) => text(item, key)),
        );
        await plane.kubectl(["create", "serviceaccount", "one"]);
        const { name, uid } = (await plane.get("serviceaccount", "one")).metadata;
        const issuer = "https://kubernetes.default.svc.cluster.local";
        const claims = {
          iss: issuer,
          aud: issuer,
          sub: "system:serviceaccount:default:one",
          "kubernetes.io": { namespace: "default", serviceaccount: { name, uid } },
        };
        const token = await new SignJWT(claims)
          .setProtectedHeader({ alg: "RS256" })
          .setIssuedAt()
          .setExpirationTime("1h")
          .sign(createPrivateKey(oldKey));
        expect((await plane.whoami({}, { authorization: `Bearer ${token}` }))?.username).toBe(claims.sub);
      } finally {
        await plane.stop();
      }
    },
  );
});

describeWith("openssl")("adopt", () => {
  it("says which CA is shared and which names would go, and keeps what fits", async () => {
    const old = LAYOUTS.script();
    const w = holding(old);
    const report = await w.json([...ADOPT, "--dry-run"]);
    expect(actions(report).etcd).toBe("adopt main front-proxy estimator");
    expect(w.exists(".certgen")).toBe(false);
    expect(report.certificates.filter(({ action }) => action === "keep").map(({ id }) => id)).toEqual(["etcd"]);
    expect((await w.ok(ADOPT)).stdout).toMatch(/share one CA.*rotate-ca[^]*--set apiserverSans=172.18.0.2\n/);
    await w.ok([...KARMADA, "--set", "apiserverSans=172.18.0.2"]);
    expect(credential(w.secret("etcd-cert"))).toEqual(
      credential(old.find(({ metadata }) => metadata.name === "etcd-cert")),
    );
    await w.refuses(ADOPT, "already state");
  });

  it("tells Helm's two CAs of one name apart, and offers three ways on without a key", async () => {
    const old = LAYOUTS.helm();
    const w = holding(old);
    await w.refuses(
      ADOPT,
      "key of: front-proxy.",
      "--against FILE",
      /--new-ca front-proxy: then .* restart together/,
      "--trust-only front-proxy",
    );
    const report = await w.json([...ADOPT, "--trust-only", "missing"]);
    expect(actions(report)).toEqual({
      main: "adopt etcd",
      etcd: "adopt main",
      "front-proxy": "trust-only",
      estimator: "new",
    });
    expect(changes(await w.json(KARMADA, 1))["karmada-apiserver-front-proxy-client-cert"]).toEqual([
      "blocked",
      "usage",
    ]);
    expect(changes(await w.json(["diff", ...KARMADA, "--against", "out"], 1))).toEqual({
      "karmada-apiserver-front-proxy-client-cert": ["blocked", "usage"],
    });
    const { cert, ca } = credential(w.secret("karmada-apiserver-front-proxy-client-cert"));
    expect([cert, ca]).toEqual(["front-proxy-client.crt", "front-proxy-ca.crt"].map((key) => text(old[0], key)));
  });

  it("takes a missing key from a file, whatever it is called", async () => {
    const [ca, proxy] = [makeCa({ cn: "karmada" }), makeCa({ cn: "proxy" })];
    const [admin, client] = [ca, proxy].map((issuer) => makeCertificate({ issuer, cn: "x", usages: ["clientAuth"] }));
    const w = holding([
      secret("c", {
        "ca.crt": ca.cert,
        "ca.key": ca.key,
        "karmada.crt": admin.cert,
        "karmada.key": admin.key,
        p: proxy.cert,
        "front-proxy-client.crt": client.cert,
      }),
    ]);
    w.write("found.txt", proxy.key);
    expect(actions(await w.json([...ADOPT, "--against", "found.txt"]))["front-proxy"]).toBe("adopt");
  });

  it("asks which of two installs is meant, and where a missing one lies", async () => {
    const [a, b] = [LAYOUTS.operator("a-karmada"), LAYOUTS.operator("b-karmada")];
    const w = holding([...a, ...b]);
    await w.refuses(ADOPT, "--map main=karmada-system/b-karmada-cert/ca.crt");
    await w.refuses([...ADOPT, "--set", "namespace=other"], "no install", "karmada-system");
    await w.ok([...ADOPT, "--map", "main=b-karmada-cert/ca.crt"]);
    await w.ok(KARMADA);
    expect(credential(w.secret("etcd-cert")).ca).toBe(text(b[0], "etcd-ca.crt"));
    expect(text(w.secret("karmada-apiserver-service-account-key-pair"), "sa.key")).toBe(text(b[0], "karmada.key"));
  });

  it("recovers from lost state with every key in the output, and the same id", async () => {
    const w = new Workspace();
    await w.ok([...KARMADA, "--set", "members=a", "--cert-dir", "certs", "--record", "record.json"]);
    const [id, before] = [w.state().id, w.objects("out").map(({ data }) => data)];
    w.remove(".certgen");
    const again = ["adopt", ...KARMADA, "--against", "out", "--against", "certs", "--trust-only", "missing"];
    await w.refuses(again, "the profile would drop it");
    await w.ok([...again, "--cluster", "karmada-host"]);
    w.copy("out", "copy");
    expect((await w.ok([...KARMADA, "--out-dir", "copy"])).stderr).toMatch("so they stay");
    expect(w.objects("copy/a")).toHaveLength(1);
    w.remove(".certgen");
    await w.ok([...again, "--record", "record.json"]);
    await w.ok([...KARMADA, "--cert-dir", "certs"]);
    expect(w.state().id).toEqual(id);
    expect(w.objects("out").map(({ data }) => data)).toEqual(before);
  });
});
