// Each contender files a claim under a name of its own, and holds the lock if it then sees no other living claim.
// Lock libraries keep one shared name and break it when it looks stale; two waiters can then both break it and
// both get in, which is what happens when several runs follow a kill. Removing a dead claim here harms no live one.
//
// A holder that was only suspended is taken for dead too. So a claim is a folder, and its holder changes state only by
// renaming a file out of it or into it. Once the claim has been removed, the kernel refuses that rename.
import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, readlinkSync, rmSync, statSync, utimesSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import type { Clock } from "../clock.js";
import { errno, fail } from "../errors.js";
import { fileError, followLinks, listFolder } from "../files/read.js";
import { renameFile, replaceFile } from "../files/write.js";
import { digest } from "../pki/digest.js";
import { attempt } from "../text/attempt.js";
import { Conflict, type Fence } from "./store.js";

const CLAIM = /^lock\.([0-9a-f]+)\.(\d+)\.[0-9a-f]+$/;
/** A claim from another machine or container is dead once it has not been touched for this long. */
const SILENCE = 30_000;
const PATIENCE = 120_000;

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

export function hasClaims(folder: string): boolean {
  return listFolder(folder).some(({ name }) => CLAIM.test(name));
}

function removeClaim(path: string): void {
  rmSync(path, { recursive: true, force: true, maxRetries: 3 });
}

/** Tells living claims from dead ones, and removes the dead. */
class Rivals {
  readonly #machine = thisMachine();
  /** A claim from a clock that runs ahead never grows old, so silence is also counted from when we saw it change. */
  readonly #seen = new Map<string, { touched: number; at: number }>();
  readonly own = `lock.${this.#machine}.${process.pid}.${randomBytes(6).toString("hex")}`;

  constructor(
    private readonly folder: string,
    private readonly clock: Clock,
  ) {}

  #silenceOf(name: string): number {
    const touched = statSync(join(this.folder, name), { throwIfNoEntry: false })?.mtimeMs ?? 0;
    if (this.#seen.get(name)?.touched !== touched) this.#seen.set(name, { touched, at: this.clock.now() });
    return Math.max(Date.now() - touched, this.clock.now() - (this.#seen.get(name)?.at ?? 0));
  }

  living(): string[] {
    return readdirSync(this.folder).filter((name) => {
      const [, host, pid] = CLAIM.exec(name) ?? [];
      if (host === undefined || name === this.own) return false;
      const silence = this.#silenceOf(name);
      // The second test ends a claim whose process is suspended, or whose id has been reused.
      const alive = host === this.#machine ? isRunning(Number(pid)) && silence < 3 * SILENCE : silence < SILENCE;
      if (!alive) removeClaim(join(this.folder, name));
      return alive;
    });
  }
}

export interface Claim {
  readonly check: Fence;
  /** For these two, `path` must lie in the locked folder. */
  replace(path: string, text: string): void;
  remove(path: string): void;
}

function claimAt(folder: string): Claim {
  return {
    check() {
      if (!existsSync(folder)) throw new Conflict();
    },
    replace: (path, text) => replaceFile(path, text, 0o600, { durable: true, temporary: join(folder, "next") }),
    remove: (path) => renameFile(path, join(folder, "removed")),
  };
}

export async function withLock<T>(place: string, clock: Clock, work: (claim: Claim) => Promise<T>): Promise<T> {
  const folder = followLinks(place);
  const rivals = new Rivals(folder, clock);
  const own = join(folder, rivals.own);
  for (const start = clock.now(); ; await clock.sleep(5 + Math.random() * 45)) {
    let rival: string | undefined;
    try {
      mkdirSync(own, { mode: 0o700 });
      [rival] = rivals.living();
      if (rival !== undefined) removeClaim(own);
    } catch (error) {
      throw fileError(place, "lock", error);
    }
    if (rival === undefined) break;
    if (clock.now() - start > PATIENCE)
      fail("state-busy", "Another run holds the lock.", "Wait for it to end, and run again.", join(folder, rival));
  }
  const claim = claimAt(own);
  const heartbeat = setInterval(() => attempt(() => utimesSync(own, new Date(), new Date())), SILENCE / 10);
  try {
    const result = await work(claim);
    claim.check();
    return result;
  } catch (error) {
    // A write that failed because the claim was gone is a conflict, not a fault of the disk.
    claim.check();
    throw error;
  } finally {
    clearInterval(heartbeat);
    removeClaim(own);
  }
}
