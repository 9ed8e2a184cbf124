// Vault is reached as its own command reaches it, and its token is kept alive.
import { createServer, request as forward } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest";
import { ControlPlane, freePort, until } from "./support/control-plane.js";
import { startKms, startVault } from "./support/key-stores.js";
import { makeCa, makeCertificate, verify } from "./support/openssl.js";
import { startConnectProxy } from "./support/proxy.js";
import { describeLive } from "./support/tools.js";
import { BIN, profile, WEB, Workspace } from "./support/workspace.js";

const P = ["--profile", "p.yaml", "--cert-dir", "c"];
const RENEW = [...P, "--renew", "web"];
const issued = (w) => verify(w.read("c/web.crt"), w.read("c/ca.crt"));

function shopIn(store, env) {
  const authorities = { main: { keyStore: store.uri } };
  const w = new Workspace({ "p.yaml": profile({ authorities, components: { web: WEB } }) });
  Object.assign(w.env, store.env, env);
  return w;
}

/** Passes each request on to `target`, unless `answer` gives a status and a body for it. */
async function faulty(target, answer) {
  const server = createServer((request, response) => {
    const fault = answer(request);
    if (fault) return response.writeHead(fault[0]).end(JSON.stringify(fault[1]));
    const { method, headers, url } = request;
    const sent = forward(target + url, { method, headers }, (reply) =>
      reply.pipe(response.writeHead(reply.statusCode, reply.headers)),
    );
    request.pipe(sent);
  }).listen(await freePort(), "127.0.0.1");
  await until("the listener", () => server.listening);
  onTestFinished(() => (server.closeAllConnections(), server.close()));
  return `http://127.0.0.1:${server.address().port}`;
}

describeLive("vault")("Vault", () => {
  const [files, ca] = [new Workspace(), makeCa({ cn: "vault-ca" })];
  const other = makeCa({ cn: "other" });
  let vault, port;
  beforeAll(async () => {
    const [server, client] = [
      makeCertificate({ issuer: ca, cn: "vault", sans: ["vault.example"], usages: ["serverAuth"] }),
      makeCertificate({ issuer: ca, cn: "certgen", usages: ["clientAuth"] }),
    ];
    for (const [name, { cert, key }] of Object.entries({ server, client })) {
      files.write(`${name}.crt`, cert);
      files.write(`${name}.key`, key);
    }
    port = await freePort();
    const tcp = {
      address: `127.0.0.1:${port}`,
      cluster_address: `127.0.0.1:${await freePort()}`,
      tls_cert_file: files.path("server.crt"),
      tls_key_file: files.path("server.key"),
      tls_client_ca_file: files.write("cas/deeper/ca.pem", ca.cert),
      tls_require_and_verify_client_cert: true,
    };
    vault = await startVault({ config: { listener: [{ tcp }] } });
    await vault.cli("policy write signer -", 'path "pki/transit/*" { capabilities = ["create", "read", "update"] }');
  });
  afterAll(() => vault?.stop());
  const tokenWith = async (flags) => (await vault.cli(`token create -policy=signer -field=token ${flags}`)).trim();
  const mutual = () => ({
    VAULT_ADDR: `https://127.0.0.1:${port}`,
    VAULT_CAPATH: files.path("cas"),
    VAULT_TLS_SERVER_NAME: "vault.example",
    VAULT_CLIENT_CERT: files.path("client.crt"),
    VAULT_CLIENT_KEY: files.path("client.key"),
  });

  it.each([
    ["all that a listener with mutual TLS needs", {}, true],
    ["the CA as text", { VAULT_CAPATH: "", VAULT_CACERT_BYTES: ca.cert }, true],
    [
      "a file for the folder, and a fraction",
      { VAULT_CAPATH: files.path("cas/deeper/ca.pem"), VAULT_CLIENT_TIMEOUT: "20.5s" },
      true,
    ],
    ["a timeout of zero", { VAULT_CLIENT_TIMEOUT: "0" }, true],
    ["a timeout of weeks", { VAULT_CLIENT_TIMEOUT: "1000h" }, true],
    ["no verification", { VAULT_CAPATH: "", VAULT_TLS_SERVER_NAME: "", VAULT_SKIP_VERIFY: "1" }, true],
    ["no client certificate", { VAULT_CLIENT_CERT: "", VAULT_CLIENT_KEY: "" }, false],
    ["half a client certificate", { VAULT_CLIENT_KEY: "" }, false],
    ["no server name", { VAULT_TLS_SERVER_NAME: "" }, false],
    ["another CA as text, which comes after the folder", { VAULT_CACERT_BYTES: other.cert }, true],
    ["another CA as a file, which comes before it", { VAULT_CACERT: files.write("other.pem", other.cert) }, false],
  ])("is reached or not as by its own command, given %s", async (_, more, works) => {
    const w = shopIn(vault, { ...mutual(), ...more });
    const [theirs, ours] = [await w.exec("vault", ["token", "lookup"]), await w.run(P)];
    expect(theirs.code === 0, ours.stderr).toEqual(works);
    expect(ours.code, ours.stderr).toEqual(works ? 0 : 2);
  });

  it("is reached through VAULT_PROXY_ADDR", async () => {
    const proxy = await startConnectProxy(port);
    onTestFinished(proxy.stop);
    const through = { VAULT_ADDR: "https://vault.example:8200", VAULT_PROXY_ADDR: `http://${proxy.address}` };
    const w = shopIn(vault, { ...mutual(), ...through });
    await w.ok(P);
    expect(issued(w)).toBe("OK");
    expect(proxy.asked[0].url).toBe("vault.example:8200");
  });

  it("is reached through Vault's proxy on a socket, which adds the token", async () => {
    const config = files.write(
      "proxy.json",
      JSON.stringify({
        vault: { address: vault.env.VAULT_ADDR },
        auto_auth: {
          method: [
            { type: "token_file", config: { token_file_path: files.write("token", await tokenWith("-ttl=1h")) } },
          ],
        },
        api_proxy: { use_auto_auth_token: true },
        listener: [{ unix: { address: files.path("s"), tls_disable: true } }],
      }),
    );
    const agent = files.start("vault", ["proxy", `-config=${config}`]);
    onTestFinished(() => (agent.child.kill("SIGKILL"), agent.done));
    const w = shopIn(vault, { VAULT_TOKEN: "", VAULT_ADDR: "", VAULT_AGENT_ADDR: `unix://${files.path("s")}` });
    await until(
      () => agent.output.stderr,
      () => w.must("vault", ["token", "lookup"]),
    );
    await w.ok(P);
    expect(issued(w)).toBe("OK");
  });

  it.each([412, 429, 503])("is asked again after a %s, as often as VAULT_MAX_RETRIES allows", async (status) => {
    let calls = 0;
    const VAULT_ADDR = await faulty(vault.env.VAULT_ADDR, () => calls++ % 2 === 0 && [status, { errors: ["not now"] }]);
    const w = shopIn(vault, { VAULT_ADDR });
    await w.ok(P);
    expect(issued(w)).toBe("OK");
    calls = 0;
    await w.refuses(RENEW, `answered ${status}, not now`, { env: { VAULT_MAX_RETRIES: "0" } });
  });

  it("is given time to show a key that was just made, and to sign with it", async () => {
    const late = { GET: 0, sign: 2 };
    const VAULT_ADDR = await faulty(vault.env.VAULT_ADDR, ({ method, url }) => {
      if (url.includes("/sign/")) return late.sign-- > 0 && [400, { errors: ["signing key not found"] }];
      if (method === "POST" && url.includes("/keys/")) late.GET = 2;
      return method === "GET" && late.GET-- > 0 && [404, { errors: [] }];
    });
    const w = shopIn(vault, { VAULT_ADDR });
    await w.ok(P);
    expect(issued(w)).toBe("OK");
    expect(late.sign < 0).toBe(true);
  });

  it("has its token renewed by a watcher that signs nothing and loses its state, which warns of one that will end", async () => {
    const ending = await tokenWith("-ttl=1h -explicit-max-ttl=1h");
    const plane = await ControlPlane.generated();
    onTestFinished(() => plane.stop());
    const w = shopIn(vault);
    const apply = ["apply", "--profile", "p.yaml", "--kubeconfig", plane.kubeconfig];
    await w.ok(apply);
    const watcher = (VAULT_TOKEN) => {
      const started = w.start(process.execPath, [BIN, ...apply, "--watch", "--interval=1s"], { env: { VAULT_TOKEN } });
      onTestFinished(() => (started.child.kill(), started.done));
      return started.output;
    };
    const [kept, idle] = [await tokenWith("-period=10s"), await tokenWith("-period=10s")];
    const [quiet, warned] = [watcher(kept), watcher(ending)];
    const lives = async (VAULT_TOKEN) =>
      (await w.exec("vault", ["token", "lookup"], { env: { VAULT_TOKEN } })).code === 0;
    await until(
      () => warned.stderr,
      () => /Vault's token ends in .* -period/.test(warned.stderr),
      15,
    );
    await sleep(2000);
    expect(quiet.stderr).not.toMatch("warning");
    w.remove(".certgen");
    await until("the end of a token that nobody renews", async () => !(await lives(idle)));
    await sleep(2000);
    expect(await lives(kept)).toBe(true);
  });
});

describeLive("moto_server")("AWS KMS", () => {
  it("is given time to show a key that was just made, and to sign with it", async () => {
    const kms = await startKms();
    onTestFinished(kms.stop);
    const late = { GetPublicKey: 2, Sign: 2 };
    const AWS_ENDPOINT_URL = await faulty(kms.env.AWS_ENDPOINT_URL, ({ headers }) => {
      const call = headers["x-amz-target"].split(".")[1];
      return call in late && late[call]-- > 0 && [400, { __type: "NotFoundException", message: "No such key." }];
    });
    const w = shopIn(kms, { AWS_ENDPOINT_URL });
    await w.ok(P);
    expect(issued(w)).toBe("OK");
    expect(late.Sign < 0).toBe(true);
    expect((await kms.keys()).length).toBe(1);
  });
});
