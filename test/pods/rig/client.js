// node client.js SETTINGS KUBECONFIG...: five times a second it makes one request to each API of the settings, on a new
// connection and with the first kubeconfig that there then is. It takes each API's requests in turn, and tries a failed
// one once more. When its input closes, it prints what failed.
import { existsSync, readFileSync } from "node:fs";
import { request } from "node:https";
import { setTimeout as sleep } from "node:timers/promises";
import { createSecureContext } from "node:tls";
import { load } from "js-yaml";

const [settings, ...files] = process.argv.slice(2);
const { apis, timeout } = JSON.parse(settings);
const [PERIOD, RETRY_AFTER] = [200, 1000];
const logins = new Map();

function login() {
  const text = readFileSync(files.find(existsSync), "utf8");
  if (!logins.has(text)) {
    const { clusters, users } = load(text);
    const data = { ...clusters[0].cluster, ...users[0].user };
    const [ca, cert, key] = ["certificate-authority", "client-certificate", "client-key"].map((field) =>
      Buffer.from(data[`${field}-data`], "base64"),
    );
    logins.set(text, {
      server: data.server,
      secureContext: createSecureContext({ ca, cert, key, allowPartialTrustChain: true }),
    });
  }
  return logins.get(text);
}

/** Gives what went wrong, if anything. NOW in a body makes each write a change. */
function ask({ method = "GET", path, body }) {
  const { server, secureContext } = login();
  const headers = { "content-type": method === "PATCH" ? "application/merge-patch+json" : "application/json" };
  const options = { method, headers, secureContext, agent: false, signal: AbortSignal.timeout(timeout) };
  return new Promise((settle) =>
    request(server + path, options, (reply) =>
      settle(reply.resume().statusCode < 300 ? undefined : `status ${reply.statusCode}`),
    )
      .on("error", (error) => settle(error.code))
      .end(body && JSON.stringify(body).replace("NOW", Date.now())),
  );
}

let longest = { wait: 0 };
async function askTwice(asked) {
  const [at, start] = [new Date().toISOString(), performance.now()];
  const fault = await ask(asked);
  const again = fault && (await sleep(RETRY_AFTER).then(() => ask(asked)));
  const wait = Math.round((performance.now() - start) / 100) / 10;
  if (wait > longest.wait) longest = { wait, at, path: asked.path };
  return fault && { at, path: asked.path, fault, again };
}

const requests = [];
let ticks = 0;
const timer = setInterval(() => {
  requests.push(...apis.map((each) => askTwice(each[ticks % each.length])));
  ticks++;
}, PERIOD);
await process.stdin.toArray();
clearInterval(timer);
const failed = (await Promise.all(requests)).filter(Boolean);
console.log(JSON.stringify({ seconds: (ticks * PERIOD) / 1000, requests: requests.length, longest, failed }));
