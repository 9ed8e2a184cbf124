import { once } from "node:events";
import { Duplex, PassThrough } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it } from "vitest";
import { Transport } from "../../src/kube/transport.ts";

// The fault was an unhandled error, which fails the run.
it("closes a tunnel that opens after its request has given up, and does not crash", async () => {
  const tunnel = Duplex.from({ readable: new PassThrough(), writable: new PassThrough() }).on("error", () => {});
  const route = { cluster: { name: "c", server: "https://localhost:1", skipTLSVerify: true }, user: { name: "u" } };
  const transport = new Transport("c", route);
  const stop = new AbortController();
  transport.connect = async () => (stop.abort(), await sleep(10), tunnel);
  await expect(transport.open({ method: "GET", path: "/", action: "get" }, stop.signal)).rejects.toThrow("aborted");
  await once(tunnel, "close").catch(() => {});
  await sleep(10);
  expect(tunnel.destroyed).toBe(true);
});
