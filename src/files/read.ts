import {
  closeSync,
  type Dirent,
  existsSync,
  fstatSync,
  openSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  readSync,
  realpathSync,
} from "node:fs";
import { basename, dirname, isAbsolute, join, relative, resolve, sep } from "node:path";
import { getSystemErrorMap } from "node:util";
import { CertgenError, errno, fail } from "../errors.js";

export const MIB = 1024 * 1024;

export function fileError(path: string, verb: string, error: unknown): CertgenError {
  if (error instanceof CertgenError) return error;
  const cause = getSystemErrorMap().get((error as NodeJS.ErrnoException).errno ?? 0)?.[1] ?? String(error);
  const remedy =
    errno(error) === "ENOSPC" ? "Free some space and run it again." : "Check the path and its permissions.";
  return new CertgenError({ code: "file", where: path, message: `Cannot ${verb} it: ${cause}.`, remedy });
}

function tooLarge(name: string, limit: number): never {
  fail("limit", `It is larger than ${limit / MIB} MiB.`, "Check that this is the right file, or split it.", name);
}

/** Reads to the end. A pipe or a device has no size, so it is measured on the way. */
function readDescriptor(fd: number, name: string, limit: number): Buffer {
  const stats = fstatSync(fd);
  if (stats.isFile()) return stats.size > limit ? tooLarge(name, limit) : readFileSync(fd);
  const chunks: Buffer[] = [];
  const buffer = Buffer.allocUnsafe(MIB);
  for (let total = 0; total <= limit;) {
    const count = readSync(fd, buffer);
    if (count === 0) return Buffer.concat(chunks);
    chunks.push(Buffer.from(buffer.subarray(0, count)));
    total += count;
  }
  tooLarge(name, limit);
}

export async function readStdin(limit: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let total = 0;
  for await (const chunk of process.stdin as AsyncIterable<Buffer>) {
    total += chunk.length;
    if (total > limit) tooLarge("stdin", limit);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** Only "not found" means absent. */
export function readBytesIfPresent(path: string, limit: number): Buffer | undefined {
  let fd: number | undefined;
  try {
    fd = openSync(path, "r");
    return readDescriptor(fd, path, limit);
  } catch (error) {
    if (errno(error) === "ENOENT") return undefined;
    throw fileError(path, "read", error);
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

export function readBytes(path: string, limit: number): Buffer {
  return readBytesIfPresent(path, limit) ?? fail("file", "There is no such file.", "Check the path.", path);
}

/** Text as editors and PowerShell save it: UTF-8 or UTF-16, with or without a BOM, with any line ending. */
export function decodeText(bytes: Buffer, name: string): string {
  const [first, second] = bytes;
  let encoding = "utf-8";
  if ((first === 0xff && second === 0xfe) || (first !== 0 && second === 0)) encoding = "utf-16le";
  if ((first === 0xfe && second === 0xff) || (first === 0 && second !== 0)) encoding = "utf-16be";
  try {
    const text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
    return text.includes("\r") ? text.replace(/\r\n?/g, "\n") : text;
  } catch {
    const line = bytes.toString("utf8").split("\ufffd", 1)[0]?.split("\n").length ?? 1;
    fail("syntax", "This is not UTF-8 or UTF-16 text.", "Save the file as UTF-8.", `${name}:${line}`);
  }
}

export function readText(path: string, limit: number): string {
  return decodeText(readBytes(path, limit), path);
}

export function readTextIfPresent(path: string, limit: number): string | undefined {
  const bytes = readBytesIfPresent(path, limit);
  return bytes && decodeText(bytes, path);
}

/** One that does not exist is empty. */
export function listFolder(path: string): Dirent[] {
  try {
    return readdirSync(path, { withFileTypes: true });
  } catch (error) {
    if (errno(error) === "ENOENT") return [];
    throw fileError(path, "list", error);
  }
}

function danglingLinkIn(path: string): { at: string; target: string } | undefined {
  for (let at = resolve(path); !existsSync(at); at = dirname(at)) {
    try {
      return { at, target: readlinkSync(at) };
    } catch {
      // It is no link.
    }
  }
  return undefined;
}

/** A link to a volume that is not mounted reads as "not found", though what it stands for exists. */
export function refuseDanglingLink(path: string): void {
  const link = danglingLinkIn(path);
  if (link)
    fail("file", `It is a link to ${link.target}, which is not there.`, "Mount or restore what it points to.", link.at);
}

/** Where a file really lies, so that replacing it leaves a link to it standing. */
export function followLinks(path: string): string {
  return existsSync(path) ? realpathSync(path) : path;
}

/** Where a path leads, also if its last parts are yet to be made. */
function destinationOf(path: string): string {
  return existsSync(path) ? realpathSync(path) : join(destinationOf(dirname(path)), basename(path));
}

/** By where both really lie, so that no link leads out unseen. A link that leads nowhere is inside nothing. */
export function isInside(folder: string, path: string): boolean {
  if (danglingLinkIn(path)) return false;
  const way = relative(destinationOf(resolve(folder)), destinationOf(resolve(path)));
  return way.split(sep)[0] !== ".." && !isAbsolute(way);
}

/** The manifests that another program pipes in. At a terminal, it fails with this message. */
export async function readPipedText(message: string, remedy: string): Promise<string> {
  if (process.stdin.isTTY) fail("usage", message, remedy);
  return decodeText(await readStdin(256 * MIB), "stdin");
}
