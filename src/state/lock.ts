// Each contender files a claim under a name of its own, and holds the lock if it then sees no other living claim.
// Lock libraries keep one shared name and break it when it looks stale; two waiters can then both break it and
// both get in, which is what happens when several runs follow a kill. Removing a dead claim here harms no live one.
import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync, readlinkSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { errno, fail } from "../errors.js";
import { fileError } from "../files/read.js";
import { removeFile } from "../files/write.js";
import { digest } from "../pki/digest.js";

const CLAIM = /^lock\.([0-9a-f]+)\.(\d+)\.[0-9a-f]+$/;
/** A claim from another machine or container is dead once it has not been touched for this long. */
const SILENCE = 30_000;
const PATIENCE = 120_000;

function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

/** Process ids mean something only within one PID namespace of one boot of one machine. */
function thisMachine(): string {
  const boot = attempt(() => readFileSync("/proc/sys/kernel/random/boot_id", "utf8"));
  return digest([hostname(), boot, attempt(() => readlinkSync("/proc/self/ns/pid"))]).slice(0, 12);
}

function isRunning(pid: number): boolean {
  try {
    process.kill(pid, 0);
  } catch (error) {
    return errno(error) === "EPERM";
  }
  // A killed process stays as a zombie until its parent collects it.
  return !/\) Z /.test(attempt(() => readFileSync(`/proc/${pid}/stat`, "utf8")) ?? "");
}

function livingClaims(folder: string, own: string, machine: string): string[] {
  return readdirSync(folder).filter((name) => {
    const [, host, pid] = CLAIM.exec(name) ?? [];
    if (host === undefined || name === own) return false;
    const silent = Date.now() - (statSync(join(folder, name), { throwIfNoEntry: false })?.mtimeMs ?? 0);
    // The second test ends a claim whose process id has been reused.
    const alive = host === machine ? isRunning(Number(pid)) && silent < 3 * SILENCE : silent < SILENCE;
    if (!alive) removeFile(join(folder, name));
    return alive;
  });
}

export async function withLock<T>(folder: string, work: () => Promise<T>): Promise<T> {
  const machine = thisMachine();
  const name = `lock.${machine}.${process.pid}.${randomBytes(6).toString("hex")}`;
  const claim = join(folder, name);
  for (const start = Date.now(); ;) {
    let rival: string | undefined;
    try {
      writeFileSync(claim, "", { mode: 0o600 });
      [rival] = livingClaims(folder, name, machine);
    } catch (error) {
      throw fileError(folder, "lock", error);
    }
    if (rival === undefined) break;
    removeFile(claim);
    if (Date.now() - start > PATIENCE)
      fail("state-busy", "Another run holds the lock.", "Wait for it to end, and run again.", join(folder, rival));
    await sleep(5 + Math.random() * 45);
  }
  const heartbeat = setInterval(() => attempt(() => utimesSync(claim, new Date(), new Date())), SILENCE / 10);
  try {
    return await work();
  } finally {
    clearInterval(heartbeat);
    removeFile(claim);
  }
}
