// certgen's judge of certificates, held to Go itself.
import { createPrivateKey, X509Certificate } from "node:crypto";
import { beforeAll, expect, it, vi } from "vitest";
import { proxyFor } from "../src/kube/proxies.ts";
import { readCertificate } from "../src/pki/certificate.ts";
import { isKeyOf, loadCertificates, loadKey } from "../src/pki/go/load.ts";
import { strictBlocks } from "../src/pki/go/pem.ts";
import { whyRefused } from "../src/pki/judge.ts";
import { pem, USAGE } from "./support/der.js";
import { chainCase, dice, valueCase } from "./support/go-cases.js";
import { describeWith } from "./support/tools.js";
import { Workspace } from "./support/workspace.js";

const SEED = Number(process.env.CERTGEN_TEST_SEED ?? 14);
const CASES = Number(process.env.CERTGEN_TEST_CASES ?? 3000);

const OURS = {
  chain({ leaf, sent, roots, usage, now }) {
    const [certificate, ...chain] = [leaf, ...sent].map(readCertificate);
    if (!certificate || chain.includes(undefined)) return "unreadable";
    const trusted = roots.map(readCertificate).filter(Boolean);
    return whyRefused(certificate, chain, trusted, { usage: USAGE[usage], now }) ?? 0;
  },
  bundle({ cert }) {
    const loaded = loadCertificates(cert.toString(), "bundle");
    return typeof loaded === "string" ? loaded : loaded.length;
  },
  pair({ cert, key }) {
    const loaded = [loadCertificates(cert.toString(), "chain"), loadKey(key.toString())];
    const [chain, own] = loaded;
    return loaded.find((each) => typeof each === "string") ?? (isKeyOf(own, chain[0]) ? chain.length : "another key");
  },
};

/** The one way in which certgen is meant to be stricter than Go: it calls corrupt what OpenSSL cannot decode at all. */
function isBeyondOpenSsl({ kind, leaf, sent, roots, key }) {
  try {
    if (kind === "chain") for (const each of [leaf, ...sent, ...roots]) void new X509Certificate(each).publicKey;
    if (kind === "pair") {
      const { label, der } = strictBlocks(key.toString()).find((block) => block.label.endsWith("PRIVATE KEY"));
      createPrivateKey(pem(der, label));
    }
    return false;
  } catch {
    return true;
  }
}

describeWith("go", "openssl")("Go", () => {
  const w = new Workspace();
  beforeAll(() => w.buildGo("judge"), 600_000);

  async function askGo(questions, env) {
    const encoded = (_, value) => (value?.type === "Buffer" ? Buffer.from(value.data).toString("base64") : value);
    const input = questions.map((question) => JSON.stringify(question, encoded)).join("\n");
    return (await w.must("./judge", [], { input, env })).trim().split("\n").map(JSON.parse);
  }

  it.each([
    ["chains", chainCase],
    ["Secret values", valueCase],
  ])(`agrees with certgen on ${CASES} %s, from the seed ${SEED}`, { timeout: 900_000 }, async (_, make) => {
    const d = dice(SEED);
    const cases = Array.from({ length: CASES }, () => make(d));
    const answers = await askGo(cases);
    const stricter = [];
    const disagreements = cases.flatMap((each, index) => {
      const [ours, { refusal, count }] = [OURS[each.kind](each), answers[index]];
      const agrees = refusal ? typeof ours === "string" : ours === count;
      if (!agrees && !refusal && isBeyondOpenSsl(each)) return stricter.push(index) && [];
      return agrees
        ? []
        : `${index} ${each.kind} (${each.notes.join(", ")}): Go: ${refusal ?? count}; certgen: ${ours}`;
    });
    expect(disagreements).toEqual([]);
    expect(stricter.length / CASES).toBeLessThan(0.005);
    // A generator that made only sound cases, or only broken ones, would prove nothing.
    const refused = answers.filter(({ refusal }) => refusal).length / CASES;
    expect(refused > 0.3).toBe(true);
    expect(refused < 0.7).toBe(true);
  });

  it.each([
    "",
    "*",
    "shop.test",
    ".shop.test, *.other.test",
    "SHOP.test:6443,api.other.test:443",
    "10.0.0.0/8,fd00::/8",
    "10.1.2.3,fd00::1",
    "10.1.2.3:443,[fd00::1]:6443",
    "test, ,0.3,:443",
  ])("chooses the same proxy as certgen with NO_PROXY=%s", async (exceptions) => {
    const hosts = ["shop.test", "API.shop.test", "workshop.test", "other.test", "api.other.test", "localhost"];
    const addresses = ["10.1.2.3", "11.1.2.3", "127.0.0.2", "[::1]", "[fd00::1]", "[fe00::1]"];
    const servers = [...hosts, ...addresses].flatMap((host) => [
      `https://${host}`,
      `https://${host}:6443`,
      `http://${host}`,
    ]);
    const env = {
      HTTPS_PROXY: "http://a.test:1",
      https_proxy: "c.test",
      HTTP_PROXY: "",
      http_proxy: "b.test:2",
      NO_PROXY: exceptions,
      no_proxy: "",
    };
    const answers = await askGo(
      servers.map((server) => ({ kind: "proxy", server })),
      env,
    );
    for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
    const ours = servers.map((server) => [server, proxyFor(server)]);
    vi.unstubAllEnvs();
    expect(ours).toEqual(servers.map((server, index) => [server, answers[index].proxy]));
  });
});
