// node quorum.js CERT KEY: asks each etcd member for its health twice a second. Each line of its input is a member's name
// and address. When that closes, it prints the longest time in which no majority was healthy.
import { readFileSync } from "node:fs";
import { get } from "node:https";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const [PERIOD, TIMEOUT, MAJORITY] = [500, 2000, 2];
const addresses = new Map();

async function isHealthy(address) {
  const [cert, key] = process.argv.slice(2).map((file) => readFileSync(file));
  const options = { cert, key, rejectUnauthorized: false, agent: false, signal: AbortSignal.timeout(TIMEOUT) };
  return new Promise((settle, reject) =>
    get(`https://${address}:2379/health`, options, (reply) => settle(reply.resume().statusCode === 200)).on(
      "error",
      reject,
    ),
  );
}

async function hasQuorum() {
  const answers = await Promise.allSettled([...addresses.values()].map(isHealthy));
  return answers.filter(({ value }) => value).length >= MAJORITY;
}

const samples = [];
let timer;
for await (const line of createInterface({ input: process.stdin })) {
  const [name, address] = line.split(" ");
  if (address) addresses.set(name, address);
  timer ??= sleep(PERIOD).then(() => setInterval(() => samples.push(hasQuorum()), PERIOD));
}
clearInterval(await timer);
const gaps = (await Promise.all(samples)).map(Number).join("").match(/0+/g) ?? [];
const longest = Math.max(0, ...gaps.map(({ length }) => length));
console.log(JSON.stringify({ samples: samples.length, secondsWithoutQuorum: (longest * PERIOD) / 1000 }));
