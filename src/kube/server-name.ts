import type { RequestOptions } from "node:https";
import { isIP } from "node:net";
import { checkServerIdentity, type PeerCertificate } from "node:tls";

/** An address is checked against the certificate like a name, but is not sent in the handshake. */
export function serverName(name: string | undefined): Pick<RequestOptions, "servername" | "checkServerIdentity"> {
  if (name === undefined || isIP(name) === 0) return {};
  return { servername: "", checkServerIdentity: (_: string, cert: PeerCertificate) => checkServerIdentity(name, cert) };
}
