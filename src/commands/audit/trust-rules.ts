// The rules about who is trusted by whom.
import type { CredentialIndex } from "../../inventory/credential-index.js";
import type { Place } from "../../inventory/place.js";
import type { Certificate } from "../../pki/certificate.js";
import { groupBy } from "../../text/lists.js";
import type { Server } from "./access.js";
import type { Violation } from "./certificate-rules.js";
import type { Access } from "./types.js";

interface Use {
  readonly ca: Certificate;
  readonly server: string;
}

/** With no profile, the three that Kubernetes keeps apart are known by their usual names. */
function guessedUses(holdings: CredentialIndex): Use[] {
  return holdings.credentials.flatMap(({ certificate, entry }): Use[] => {
    if (entry.where.entry?.startsWith("cluster") && certificate.isCA)
      return [{ ca: certificate, server: "the apiserver" }];
    const ca = certificate.isCA ? undefined : holdings.issuerOf(certificate);
    const server = /\betcd\b/.test(certificate.cn)
      ? "etcd"
      : certificate.cn.includes("front-proxy")
        ? "the front proxy"
        : undefined;
    return ca && server ? [{ ca, server }] : [];
  });
}

function sharedCas(holdings: CredentialIndex, servers: readonly Server[]): Violation[] {
  const declared = servers.flatMap(({ name, roots, spec }) =>
    spec ? roots.map((ca) => ({ ca, server: name, authority: spec.authority })) : [],
  );
  const uses = declared.length > 0 ? declared : guessedUses(holdings).map((use) => ({ ...use, authority: use.server }));
  return [...groupBy(uses, ({ ca }) => ca.fingerprint)].flatMap(([group, list]): Violation[] => {
    if (new Set(list.map(({ authority }) => authority)).size < 2) return [];
    const where: Place[] = holdings.credentials
      .filter(({ certificate }) => certificate.fingerprint === group)
      .map(({ entry }) => entry.where);
    const message = `One CA, ${list[0]?.ca.label ?? ""}, serves ${[...new Set(list.map(({ server }) => server))].join(", ")}. A client of one is accepted by the others.`;
    return [
      {
        rule: "shared-ca",
        severity: "high",
        group,
        where,
        message,
        remedy: "Give each its own CA: certgen adopt, then certgen rotate-ca NAME for all but one.",
      },
    ];
  });
}

export function trustViolations(
  holdings: CredentialIndex,
  servers: readonly Server[],
  access: readonly Access[],
): Violation[] {
  const remedy =
    "Give the server a CA of its own, and each certificate only the usage that it needs: certgen adopt, apply and rotate-ca.";
  const unintended = access
    .filter(({ intended }) => intended === false)
    .map(({ server, where }): Violation => ({
      rule: "unintended-access",
      severity: "critical",
      group: server,
      where: [where],
      message: `Keys that are not meant for ${server} open it.`,
      remedy,
    }));
  return [...sharedCas(holdings, servers), ...unintended];
}
