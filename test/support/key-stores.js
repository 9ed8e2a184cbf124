// Real key stores on loopback. Each gives its URI, the environment that reaches it, and its own account of its keys.
import { existsSync, mkdirSync } from "node:fs";
import { KMS } from "@aws-sdk/client-kms";
import { freePort, until } from "./control-plane.js";
import { Workspace } from "./workspace.js";

const ROOT_TOKEN = "test-root-token";
export const PIN = "test-pin-4711";

export async function startVault({ tls = false, config, home = new Workspace() } = {}) {
  const port = await freePort();
  const secure = tls ? ["-dev-tls", `-dev-tls-cert-dir=${home.dir}`] : ["-dev"];
  const server = home.start("vault", [
    "server",
    ...secure,
    ...(config ? [`-config=${home.write("config.json", JSON.stringify(config))}`] : []),
    "-dev-no-store-token",
    `-dev-root-token-id=${ROOT_TOKEN}`,
    `-dev-listen-address=127.0.0.1:${port}`,
  ]);
  const env = {
    VAULT_ADDR: `http${tls ? "s" : ""}://127.0.0.1:${port}`,
    VAULT_TOKEN: ROOT_TOKEN,
    ...(tls && { VAULT_CACERT: home.path("vault-ca.pem") }),
  };
  const cli = (words, input) => home.must("vault", words.split(" "), { env, input });
  await until(
    () => server.output.stderr,
    () => cli("secrets enable -path=pki/transit transit"),
  );
  const read = async (words) => JSON.parse((await home.exec("vault", words.split(" "), { env })).stdout || "[]");
  return {
    uri: "hashivault://pki/transit",
    env,
    secret: ROOT_TOKEN,
    cli,
    unsealKey: () => /Unseal Key: (\S+)/.exec(server.output.stdout)[1],
    names: async () => Object.values(await read("list -format=json pki/transit/keys")),
    async keys() {
      const keys = await Promise.all(
        (await this.names()).map((name) => read(`read -format=json pki/transit/keys/${name}`)),
      );
      return keys.map(({ data }) => ({ name: data.name, exportable: data.exportable }));
    },
    stop: () => (server.child.kill("SIGKILL"), server.done),
  };
}

export async function startSoftHsm() {
  const home = new Workspace({ pin: `${PIN}\n` });
  mkdirSync(home.path("tokens"));
  const env = { SOFTHSM2_CONF: home.write("conf", `directories.tokendir = ${home.path("tokens")}\n`) };
  const module = ["/usr/lib/softhsm/libsofthsm2.so", "/usr/local/lib/softhsm/libsofthsm2.so"].find(existsSync);
  await home.must(
    "softhsm2-util",
    ["--init-token", "--free", "--label", "our ca", "--pin", PIN, "--so-pin", "unused"],
    { env },
  );
  const tool = (...words) => home.must("pkcs11-tool", ["--module", module, "--login", "--pin", PIN, ...words], { env });
  return {
    uri: `pkcs11:token=our%20ca?module-path=${module}&pin-source=${home.path("pin")}`,
    env,
    secret: PIN,
    tool,
    async keys() {
      const listed = (await tool("--list-objects", "--type", "privkey")).split("Private Key Object").slice(1);
      return listed.map((key) => ({
        name: /label: +(.*)/.exec(key)[1],
        exportable: !key.includes("never extractable"),
      }));
    },
    stop() {},
  };
}

export async function startKms() {
  const [home, port] = [new Workspace(), await freePort()];
  const server = home.start("moto_server", ["-H", "127.0.0.1", "-p", String(port)]);
  const [endpoint, credentials] = [
    `http://127.0.0.1:${port}`,
    { accessKeyId: "test", secretAccessKey: "test-secret-key" },
  ];
  const client = new KMS({ endpoint, credentials, region: "eu-west-1" });
  await until(
    () => server.output.stderr,
    () => client.listKeys({}),
  );
  return {
    uri: "awskms:region=eu-west-1",
    env: {
      AWS_ENDPOINT_URL: endpoint,
      AWS_ACCESS_KEY_ID: credentials.accessKeyId,
      AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey,
      AWS_EC2_METADATA_DISABLED: "true",
    },
    secret: credentials.secretAccessKey,
    client,
    async keys() {
      const keys = await Promise.all(
        (await client.listKeys({})).Keys.map(({ KeyId }) => client.describeKey({ KeyId })),
      );
      // KMS has no call that gives out a key which it made.
      return keys.map(({ KeyMetadata }) => ({
        name: KeyMetadata.Description,
        exportable: KeyMetadata.Origin !== "AWS_KMS",
      }));
    },
    stop: () => (client.destroy(), server.child.kill("SIGKILL"), server.done),
  };
}
