// Which proxy leads to a server, by HTTPS_PROXY, HTTP_PROXY and NO_PROXY as Go reads them.
import ipaddr from "ipaddr.js";
import { fail } from "../errors.js";
import { hostOf, parseSan } from "../pki/names.js";
import { splitList } from "../text/lists.js";

function variable(name: string): string | undefined {
  return [process.env[name], process.env[name.toLowerCase()]].find(Boolean);
}

function addressOf(host: string): ipaddr.IPv4 | ipaddr.IPv6 | undefined {
  return parseSan(host)?.type === "ip" ? ipaddr.process(host) : undefined;
}

/** One item of NO_PROXY: `*`, a range, an address, a domain with all below it, or `.domain` for only those below. */
function exempts(item: string, host: string, port: string): boolean {
  const address = addressOf(host);
  if (ipaddr.isValidCIDR(item)) {
    const range = ipaddr.parseCIDR(item);
    return address?.kind() === range[0].kind() && address.match(range);
  }
  const [, bracketed, bare, itsPort = ""] = /^(?:\[(.*)\]|([^:]*)):([^:]*)$/.exec(item) ?? [];
  const name = bracketed ?? bare ?? item;
  if (name === "" || (itsPort !== "" && itsPort !== port)) return false;
  if (address) return item === "*" || addressOf(name)?.toString() === address.toString();
  const suffix = name.replace(/^\*\./, ".");
  return item === "*" || host === suffix || host.endsWith(suffix.startsWith(".") ? suffix : `.${suffix}`);
}

/** In the form that the Kubernetes client takes. */
export function proxyUrl(text: string, where: string): string {
  // Go leaves it to a SOCKS proxy to look names up.
  const url = text.includes("://") ? text.replace(/^socks5:/, "socks5h:") : `http://${text}`;
  if (/^(https?|socks\w*):/.test(url) && URL.canParse(url) && !/%(?![0-9a-f]{2})/i.test(url)) return url;
  fail(
    "cluster",
    "It is not a proxy's URL.",
    "Write it as http://HOST:PORT, https:// or socks5://, with %25 for a % in its password.",
    where,
  );
}

export function proxyFor(server: string): string | undefined {
  const [url, host] = [new URL(server), hostOf(server)];
  const [name, usualPort] = url.protocol === "http:" ? ["HTTP_PROXY", "80"] : ["HTTPS_PROXY", "443"];
  const proxy = variable(name);
  if (proxy === undefined || host === "localhost" || addressOf(host)?.range() === "loopback") return undefined;
  const exceptions = splitList(variable("NO_PROXY")?.toLowerCase() ?? "");
  return exceptions.some((item) => exempts(item, host, url.port || usualPort)) ? undefined : proxyUrl(proxy, name);
}
