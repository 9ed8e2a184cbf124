// Distinguished names, alternative names and name constraints, as Go's crypto/x509 reads and compares them.
import { isUtf8 } from "node:buffer";
import { parseSan } from "../names.js";
import { type Element, Elements, refuseUnless, TAG } from "./der.js";

const isAscii = (bytes: Buffer): boolean => bytes.every((byte) => byte < 0x80);

function isBmp(bytes: Buffer): boolean {
  return (
    bytes.length % 2 === 0 &&
    !/[\ud800-\udfff\ufdd0-\ufdef\ufffe\uffff]/.test(Buffer.from(bytes).swap16().toString("utf16le"))
  );
}

/** By tag: the kinds of string that a name may have, and what each may hold. */
const STRINGS: Record<number, (bytes: Buffer) => boolean> = {
  0x0c: isUtf8,
  0x12: (bytes) => /^[0-9 ]*$/.test(bytes.toString("latin1")),
  0x13: (bytes) => /^[A-Za-z0-9 &-/:=?]*$/.test(bytes.toString("latin1")),
  0x14: () => true,
  0x16: isAscii,
  0x1e: isBmp,
};

/** Gives its encoding, which is what Go compares. */
export function readName(outer: Elements, part: string): Buffer {
  const { body, whole } = outer.next(TAG.sequence);
  new Elements(body, part).all((name) =>
    name.enter(TAG.set).all((set) => {
      const attribute = set.enter();
      attribute.oid();
      const value = attribute.next();
      refuseUnless(
        STRINGS[value.tag]?.(value.body) === true,
        `has a character or a kind of string in its ${part} that is not allowed there`,
      );
    }),
  );
  return whole;
}

/** An address is its bytes. In a constraint, a mask of the same length follows them. */
export interface Names {
  readonly dns: string[];
  readonly email: string[];
  readonly uri: string[];
  readonly ip: Buffer[];
}

const TEXT_TAGS: Record<number, "email" | "dns" | "uri"> = { 0x81: "email", 0x82: "dns", 0x86: "uri" };
const IP_TAG = 0x87;

export const countOf = ({ dns, email, uri, ip }: Names): number => dns.length + email.length + uri.length + ip.length;

function sorted(elements: readonly Element[]): Names {
  const names: Names = { dns: [], email: [], uri: [], ip: [] };
  for (const { tag, body } of elements) {
    const kind = TEXT_TAGS[tag];
    refuseUnless(kind === undefined || isAscii(body), "has a name with a character outside ASCII");
    if (kind) names[kind].push(body.toString());
    if (tag === IP_TAG) names.ip.push(body);
  }
  return names;
}

function isDomain(name: string): boolean {
  return name === "" || name.split(".").every((label) => /^[!-~]+$/.test(label));
}

/** With its port. Undefined if Go cannot parse the URI. */
function hostOfUri(uri: string): string | undefined {
  const [, scheme, authority, path = ""] = /^([a-z][a-z0-9+.-]*:)?(?:\/\/([^/?#]*))?([^?#]*)/is.exec(uri) ?? [];
  const isOpaque = scheme !== undefined && authority === undefined && !path.startsWith("/");
  const escaped = (isOpaque ? "" : `${authority ?? ""}${path}`) + (/#.*/s.exec(uri)?.[0] ?? "");
  const host = authority?.replace(/^[\w.:~!$&'()*+,;=%@-]*@/, "") ?? "";
  const isSound =
    /^[ -~]*$/.test(uri.replace(/#.*/s, "")) &&
    !/%(?![0-9a-f]{2})/i.test(escaped) &&
    (scheme !== undefined || authority !== undefined || !/^[^/]*:/.test(path)) &&
    /^(\[[0-9a-f.]*:[0-9a-f:.]*\]|[\w.~!$&'()*+,;=<>"-]*)(:\d*)?$/i.test(host);
  return isSound ? host : undefined;
}

function mailboxOf(address: string): { local: string; domain: string } | undefined {
  const [, local, domain = ""] =
    /^("(?:[^"\\\r\n]|\\.)*"|[\w!#$%&'*+/=?^`{|}~-]+(?:\.[\w!#$%&'*+/=?^`{|}~-]+)*)@(.*)$/.exec(address) ?? [];
  return local !== undefined && isDomain(domain)
    ? { local: local.replace(/^"|"$|\\(.)/g, "$1"), domain: domain.toLowerCase() }
    : undefined;
}

export function readAlternativeNames(value: Elements): Names {
  const names = sorted(value.enter().all((each) => each.next()));
  refuseUnless(
    names.ip.every(({ length }) => length === 4 || length === 16),
    "names an address of the wrong length",
  );
  refuseUnless(
    names.uri.every((uri) => isDomain(hostOfUri(uri) ?? ".")),
    "names a malformed URI",
  );
  return names;
}

export interface Constraints {
  readonly permitted: Names;
  readonly excluded: Names;
  /** It also constrains a kind of name that Go does not know, such as the subject. */
  readonly hasOthers: boolean;
}

function isRange(range: Buffer): boolean {
  const mask = [...range.subarray(range.length / 2)].map((byte) => byte.toString(2).padStart(8, "0")).join("");
  return (range.length === 8 || range.length === 32) && !mask.includes("01");
}

const isAddress = (host: string): boolean => parseSan(host)?.type === "ip";

export function readConstraints(value: Elements): Constraints {
  const lists = value.enter();
  const [permitted = [], excluded = []] = [0xa0, 0xa1].map((tag) =>
    lists.optional(tag)?.all((list) => list.enter().next()),
  );
  const [bases, all] = [[...permitted, ...excluded], sorted([...permitted, ...excluded])];
  const isSuffix = (name: string): boolean => name !== "." && isDomain(name.replace(/^\./, ""));
  value.check(
    value.isEmpty &&
      lists.isEmpty &&
      bases.length > 0 &&
      all.ip.every(isRange) &&
      [...all.dns, ...all.uri].every(isSuffix) &&
      !all.uri.some(isAddress) &&
      all.email.every((name) => (name.includes("@") ? mailboxOf(name) : isSuffix(name))),
  );
  return { permitted: sorted(permitted), excluded: sorted(excluded), hasOthers: countOf(all) < bases.length };
}

/** A wildcard is excluded if any name that it stands for is. */
function isUnder(given: string, base: string, excluding: boolean): boolean {
  const [name, suffix] = [given.toLowerCase(), base.toLowerCase()];
  if (suffix === "" || name === suffix || name.endsWith(suffix.startsWith(".") ? suffix : `.${suffix}`)) return true;
  const parentOf = (domain: string): string | undefined => /\..*/.exec(domain)?.[0];
  return excluding && name.startsWith("*") && parentOf(name) !== undefined && parentOf(name) === parentOf(suffix);
}

function isInRange(address: Buffer, range: Buffer): boolean {
  const mask = range.subarray(address.length);
  // Go looks for an IPv4 address in IPv6 form among the IPv6 ranges, and compares it as IPv4.
  const isMapped = address.length === 16 && address.toString("hex").startsWith(`${"0".repeat(20)}ffff`);
  return (
    !isMapped &&
    range.length === 2 * address.length &&
    address.every((byte, at) => ((byte ^ (range[at] ?? 0)) & (mask[at] ?? 0)) === 0)
  );
}

/** The first of these names that the constraints do not allow, or that cannot be held against any. */
export function forbiddenName(
  { permitted, excluded }: Constraints,
  { dns, ip, uri, email }: Names,
): string | undefined {
  const allows = <Kind extends keyof Names>(
    kind: Kind,
    fits: (base: Names[Kind][number], excluding: boolean) => boolean,
  ): boolean =>
    (permitted[kind].length === 0 || permitted[kind].some((base) => fits(base, false))) &&
    !excluded[kind].some((base) => fits(base, true));
  const allowsUri = (name: string): boolean => {
    const host = (hostOfUri(name) ?? "").replace(/:\d*$/, "");
    return (
      host !== "" &&
      isDomain(host) &&
      !isAddress(host) &&
      allows("uri", (base, excluding) => isUnder(host, base, excluding))
    );
  };
  const allowsMail = (name: string): boolean => {
    const box = mailboxOf(name);
    const isSame = (base: string): boolean => JSON.stringify(mailboxOf(base)) === JSON.stringify(box);
    return (
      box !== undefined &&
      allows("email", (base, excluding) => (base.includes("@") ? isSame(base) : isUnder(box.domain, base, excluding)))
    );
  };
  const address = ip.find((name) => !allows("ip", (range) => isInRange(name, range)));
  return (
    dns.find((name) => !isDomain(name) || !allows("dns", (base, excluding) => isUnder(name, base, excluding))) ??
    uri.find((name) => !allowsUri(name)) ??
    email.find((name) => !allowsMail(name)) ??
    (address && (address.length === 4 ? address.join(".") : address.toString("hex").replace(/(.{4})(?!$)/g, "$1:")))
  );
}
