import { spawn, spawnSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { folder } from "./measure.js";

const ADDRESS = "127.0.0.1:18200";

/** A development server with Transit, for as long as `work` runs. `work` gets the environment that reaches it. */
export async function withVault(work) {
  const env = { ...process.env, HOME: folder(), VAULT_ADDR: `http://${ADDRESS}`, VAULT_TOKEN: crypto.randomUUID() };
  const flags = [
    "-dev",
    "-dev-no-store-token",
    `-dev-root-token-id=${env.VAULT_TOKEN}`,
    `-dev-listen-address=${ADDRESS}`,
  ];
  const server = spawn("vault", ["server", ...flags], { env, stdio: "ignore" });
  try {
    while (spawnSync("vault", ["secrets", "enable", "transit"], { env }).status !== 0) {
      await sleep(200);
      if (server.exitCode !== null) throw new Error(`Vault did not start on ${ADDRESS}.`);
    }
    return work(env);
  } finally {
    server.kill();
  }
}
