import type { IncomingMessage } from "node:http";
import { pipeline } from "node:stream";
import { createGunzip } from "node:zlib";
import { MIB } from "../files/read.js";
import { attempt } from "../text/attempt.js";

/** Undefined if it is not JSON. `limit` counts the bytes once they are unpacked. */
export async function readJson(reply: IncomingMessage, limit: number, onProgress?: () => void): Promise<unknown> {
  const isPacked = reply.headers["content-encoding"] === "gzip";
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of (isPacked
    ? pipeline(reply, createGunzip(), () => undefined)
    : reply) as AsyncIterable<Buffer>) {
    if ((size += chunk.length) > limit) throw new RangeError(`it sent over ${limit / MIB} MiB`);
    onProgress?.();
    chunks.push(chunk);
  }
  return attempt((): unknown => JSON.parse(Buffer.concat(chunks).toString()));
}
