// Leader election among watchers, by a Lease. State is safe without it; it spares clusters two writers.
import { randomBytes } from "node:crypto";
import { hostname } from "node:os";
import { pause } from "../clock.js";
import { explain } from "../errors.js";
import type { Warn } from "../text/logger.js";
import { dig, digMapping, digText } from "../yaml/read.js";
import type { Api } from "./api.js";
import { hasStatus } from "./errors.js";

/** As a Lease has its times. */
export function microTime(time = Date.now()): string {
  return new Date(time).toISOString().replace("Z", "000Z");
}

/** Stops a write by a process that no longer leads. */
export class LeaseLost extends Error {
  override readonly message = "This process has lost the Lease.";
}

export class Lease {
  readonly identity = `${hostname()}_${randomBytes(4).toString("hex")}`;
  readonly #ref;
  #renewed = -Infinity;
  #answered = performance.now();
  /** Another holder's time is counted on our own clock, from when we saw it change: clocks may differ. */
  #seen = { version: undefined as unknown, at: 0 };

  constructor(
    /** Called at each claim, so that it uses the credentials of the moment. */
    private readonly connect: () => Promise<Api>,
    at: { namespace: string; name: string },
    private readonly duration: number,
  ) {
    this.#ref = { apiVersion: "coordination.k8s.io/v1", kind: "Lease", ...at };
  }

  /** A leader stands down well before a standby may step in. */
  get leading(): boolean {
    return performance.now() - this.#renewed < (this.duration * 2) / 3;
  }

  /** It has long been unable to claim, or to see who leads. It is then no standby: it could not step in. */
  get isCutOff(): boolean {
    return performance.now() - this.#answered > 4 * this.duration;
  }

  async #claim(): Promise<void> {
    const started = performance.now();
    const api = await this.connect();
    const held = await api.get(this.#ref);
    const holder = digText(held, "spec", "holderIdentity");
    if (held?.metadata.resourceVersion !== this.#seen.version)
      this.#seen = { version: held?.metadata.resourceVersion, at: started };
    if (
      holder &&
      holder !== this.identity &&
      started - this.#seen.at < Number(dig(held, "spec", "leaseDurationSeconds")) * 1000
    ) {
      this.#renewed = -Infinity;
      return;
    }
    const own = {
      holderIdentity: this.identity,
      leaseDurationSeconds: Math.ceil(this.duration / 1000),
      renewTime: microTime(),
    };
    const spec = { ...digMapping(held, "spec"), ...own, ...(holder !== this.identity && { acquireTime: microTime() }) };
    const { apiVersion, kind, ...metadata } = this.#ref;
    await (held ? api.replace({ ...held, spec }) : api.createWithNamespace({ apiVersion, kind, metadata, spec }));
    this.#renewed = started;
  }

  async #release(): Promise<void> {
    const api = await this.connect();
    const held = await api.get(this.#ref);
    if (held && digText(held, "spec", "holderIdentity") === this.identity)
      await api.replace({ ...held, spec: { ...digMapping(held, "spec"), holderIdentity: "" } });
  }

  /** Keeps claiming until `signal` aborts, and then lets go, so that a standby need not wait. */
  async run(signal: AbortSignal, onChange: (leading: boolean) => void, warn: Warn): Promise<void> {
    for (let was: boolean | undefined; !signal.aborted; await pause(this.duration / 7, signal)) {
      const lapsed = !this.leading;
      try {
        await this.#claim();
        this.#answered = performance.now();
      } catch (error) {
        if (!hasStatus(error, 409)) warn(explain(error));
      }
      // After a suspension it may have stopped leading and started again, unseen. Work that was refused then is owed.
      if (was !== this.leading || (was && lapsed)) onChange((was = this.leading));
    }
    // If this fails, the Lease runs out by itself.
    if (this.leading) await this.#release().catch(() => undefined);
  }
}
