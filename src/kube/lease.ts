// One leader among several runs, by a Lease. State is safe without it; it spares clusters two writers.
import { randomBytes } from "node:crypto";
import { hostname } from "node:os";
import { explain } from "../errors.js";
import { dig, digMapping, digText } from "../yaml/read.js";
import type { Api } from "./api.js";
import { hasStatus } from "./transport.js";
import { pause } from "./watch.js";

const microTime = (): string => new Date().toISOString().replace("Z", "000Z");

export class Lease {
  readonly identity = `${hostname()}_${randomBytes(4).toString("hex")}`;
  readonly #ref;
  #renewed = -Infinity;
  /** Another holder's time is counted on our own clock, from when we saw it change: clocks may differ. */
  #seen = { version: undefined as unknown, at: 0 };

  constructor(
    private readonly api: Api,
    at: { namespace: string; name: string },
    private readonly duration: number,
  ) {
    this.#ref = { apiVersion: "coordination.k8s.io/v1", kind: "Lease", ...at };
  }

  /** A leader stands down well before a standby may step in. */
  get leading(): boolean {
    return performance.now() - this.#renewed < (this.duration * 2) / 3;
  }

  async #claim(): Promise<void> {
    const started = performance.now();
    const held = await this.api.get(this.#ref);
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
    await (held
      ? this.api.replace({ ...held, spec })
      : this.api.createWithNamespace({ apiVersion, kind, metadata, spec }));
    this.#renewed = started;
  }

  /** Keeps claiming until `signal` aborts, and then lets go, so that a standby need not wait. */
  async run(signal: AbortSignal, onChange: (leading: boolean) => void, warn: (message: string) => void): Promise<void> {
    for (let was: boolean | undefined; !signal.aborted; await pause(this.duration / 7, signal)) {
      await this.#claim().catch((error: unknown) => hasStatus(error, 409) || warn(explain(error)));
      if (was !== this.leading) onChange((was = this.leading));
    }
    const held = this.leading ? await this.api.get(this.#ref).catch(() => undefined) : undefined;
    if (held && digText(held, "spec", "holderIdentity") === this.identity) {
      await this.api
        .replace({ ...held, spec: { ...digMapping(held, "spec"), holderIdentity: "" } })
        .catch(() => undefined);
    }
  }
}
