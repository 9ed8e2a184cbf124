import { domainToASCII } from "node:url";
import ipaddr from "ipaddr.js";

/** A subject alternative name. `value` is canonical, so equal names have equal text. */
export interface San {
  readonly type: "dns" | "ip" | "uri" | "email" | "other";
  readonly value: string;
}

const LABEL = /^(?!-)[a-z0-9_-]{1,63}(?<!-)$/;

/** Loading node:net for this would add a tenth to the time of a rerun. */
function isIP(text: string): 0 | 4 | 6 {
  if (/^[\d.]+$/.test(text)) return ipaddr.IPv4.isValidFourPartDecimal(text) ? 4 : 0;
  return /^[\da-f.]*:[\da-f:.]+$/i.test(text) && URL.canParse(`http://[${text}]`) ? 6 : 0;
}

export function canonicalSan(type: San["type"], value: string): San {
  if (type === "dns") return { type, value: value.toLowerCase() };
  if (type === "email") return { type, value: value.replace(/@[^@]*$/, (domain) => domain.toLowerCase()) };
  if (type !== "ip" || isIP(value) !== 6) return { type, value };
  // Go treats ::ffff:10.0.0.1 as 10.0.0.1, and the X.509 library encodes the mapped form wrongly.
  const address = ipaddr.IPv6.parse(new URL(`http://[${value}]`).hostname.slice(1, -1));
  return {
    type,
    value: address.isIPv4MappedAddress() ? address.toIPv4Address().toString() : address.toRFC5952String(),
  };
}

function dnsName(text: string): string | undefined {
  const name = (/^[ -~]*$/.test(text) ? text.toLowerCase() : domainToASCII(text)).replace(/\.$/, "");
  const labels = name.split(".");
  // A last label of digits is a mistyped address, such as 10.0.0.256, which no client would match as a name.
  return name.length <= 253 && labels.every((label) => LABEL.test(label)) && !/^\d+$/.test(labels.at(-1) ?? "")
    ? name
    : undefined;
}

/** Tells a name's type by its form. Undefined if it is none of the four. */
export function parseSan(text: string): San | undefined {
  const bare = text.replace(/^\[(.*)\]$/, "$1");
  if (isIP(bare) !== 0) return canonicalSan("ip", bare);
  if (/^([a-z][a-z0-9+.-]*:\/\/|urn:)/i.test(text)) {
    // Go refuses a whole certificate over a URI that it cannot parse.
    const plain = /^([\w.~:/?#[\]@!$&'()*+,;=-]|%[0-9a-f]{2})+$/i.test(text) && URL.canParse(text);
    const host = plain ? hostOf(text) : "";
    const valid = plain && (host === "" || isIP(host) !== 0 || dnsName(host) === host.toLowerCase());
    return valid ? { type: "uri", value: text } : undefined;
  }
  const mail = /^([\w!#$%&'*+/=?^`{|}~.-]+)@(.+)$/.exec(text);
  const wildcard = !mail && text.startsWith("*.");
  const name = dnsName(mail?.[2] ?? text.slice(wildcard ? 2 : 0));
  if (name === undefined) return undefined;
  return mail
    ? { type: "email", value: `${mail[1] ?? ""}@${name}` }
    : { type: "dns", value: wildcard ? `*.${name}` : name };
}

export function sanKey(san: San): string {
  return `${san.type}:${san.value}`;
}

/** The names of the first list that the second lacks. */
export function sansMissing(from: readonly San[], other: readonly San[]): San[] {
  const held = new Set(other.map(sanKey));
  return from.filter((san) => !held.has(sanKey(san)));
}

export function hostOf(url: string): string {
  return new URL(url).hostname.replace(/^\[|\]$/g, "");
}

/** Whether a client that dials `host` accepts these names. A wildcard stands for exactly one label. */
export function namesHost(sans: readonly San[], host: string): boolean {
  const wanted = parseSan(host);
  if (wanted === undefined) return false;
  const wildcard = wanted.type === "dns" ? wanted.value.replace(/^[^.]+\./, "*.") : undefined;
  return sans.some((san) => san.type === wanted.type && (san.value === wanted.value || san.value === wildcard));
}
