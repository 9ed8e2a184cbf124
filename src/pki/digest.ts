import { hash } from "node:crypto";

export function sha256(data: string | Buffer): string {
  return hash("sha256", data);
}

/** A short digest of plain data, to tell whether it changed. */
export function digest(value: unknown): string {
  return sha256(typeof value === "string" ? value : JSON.stringify(value)).slice(0, 32);
}
