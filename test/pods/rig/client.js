// node client.js PATH KUBECONFIG...: asks for PATH five times a second, each time on a new connection and with the first
// kubeconfig that there then is. A failed request is tried once more. When its input closes, it prints what failed.
import { existsSync, readFileSync } from "node:fs";
import { get } from "node:https";
import { setTimeout as sleep } from "node:timers/promises";
import { load } from "js-yaml";

const [path, ...files] = process.argv.slice(2);
const [PERIOD, RETRY_AFTER, TIMEOUT] = [200, 1000, 5000];

/** Gives what went wrong, if anything. */
function ask() {
  const { clusters, users } = load(readFileSync(files.find(existsSync), "utf8"));
  const data = { ...clusters[0].cluster, ...users[0].user };
  const [ca, cert, key] = ["certificate-authority", "client-certificate", "client-key"].map((field) =>
    Buffer.from(data[`${field}-data`], "base64"),
  );
  return new Promise((settle) =>
    get(data.server + path, { ca, cert, key, agent: false, signal: AbortSignal.timeout(TIMEOUT) }, (reply) =>
      settle(reply.resume().statusCode === 200 ? undefined : `status ${reply.statusCode}`),
    ).on("error", (error) => settle(error.code)),
  );
}

async function askTwice() {
  const [at, fault] = [new Date().toISOString(), await ask()];
  return fault && { at, fault, again: await sleep(RETRY_AFTER).then(ask) };
}

const requests = [];
const timer = setInterval(() => requests.push(askTwice()), PERIOD);
await process.stdin.toArray();
clearInterval(timer);
const failed = (await Promise.all(requests)).filter(Boolean);
const seconds = (list) => (list.length * PERIOD) / 1000;
console.log(JSON.stringify({ seconds: seconds(requests), secondsDown: seconds(failed), failed }));
