import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { digText } from "../yaml/read.js";
import type { Api, Collection } from "./api.js";

const WATCH_SECONDS = 300;

export function pause(milliseconds: number, signal?: AbortSignal): Promise<void> {
  return sleep(milliseconds, undefined, { signal }).catch(() => undefined);
}

/**
 * Calls `onChange` whenever the selected objects may have changed, until `signal` aborts. It always lists and then
 * watches, and each new list counts as a change, so nothing is missed across a 410 or a restart of the server.
 */
export async function watchChanges(
  connect: () => Api,
  collection: Collection,
  selectors: Record<string, string>,
  onChange: () => void,
  signal: AbortSignal,
): Promise<void> {
  for (let failures = 0; !signal.aborted;) {
    const deadline = new AbortController();
    const stop = (): void => deadline.abort();
    // A connection that died silently would never end by itself.
    const timer = setTimeout(stop, (WATCH_SECONDS + 30) * 1000);
    signal.addEventListener("abort", stop);
    try {
      const api = connect();
      const { resourceVersion } = await api.listing(collection, selectors, 1);
      const { path, action } = await api.route("watch", collection);
      const query = new URLSearchParams({
        ...selectors,
        watch: "1",
        resourceVersion,
        timeoutSeconds: String(WATCH_SECONDS),
      });
      const reply = await api.transport.open(
        { method: "GET", path: `${path}?${query.toString()}`, action },
        deadline.signal,
      );
      if (reply.statusCode !== 200) throw new Error(String(reply.statusCode));
      failures = 0;
      onChange();
      const lines = createInterface({ input: reply });
      reply.once("close", () => lines.close());
      for await (const line of lines) {
        // A watch reports 410 inside a 200 response.
        if (digText(JSON.parse(line), "type") === "ERROR") break;
        onChange();
      }
    } catch {
      // The regular round meets the same fault, and reports it.
      failures++;
    } finally {
      clearTimeout(timer);
      signal.removeEventListener("abort", stop);
      stop();
    }
    await pause(Math.min(250 * 2 ** failures, 3000), signal);
  }
}

/** Lets a loop sleep until it is poked, its time is up, or it is told to stop. */
export class Alarm {
  #wake: AbortController | undefined;
  #poked = false;

  readonly poke = (): void => {
    this.#poked = true;
    this.#wake?.abort();
  };

  async sleep(milliseconds: number, signal: AbortSignal): Promise<void> {
    this.#wake = new AbortController();
    signal.addEventListener("abort", this.poke);
    if (!this.#poked && !signal.aborted) await pause(Math.max(milliseconds, 0), this.#wake.signal);
    signal.removeEventListener("abort", this.poke);
    this.#poked = false;
  }
}
