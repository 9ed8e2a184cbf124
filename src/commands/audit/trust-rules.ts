// The rules about who is trusted by whom.
import type { CredentialIndex } from "../../inventory/credential-index.js";
import type { Place } from "../../inventory/place.js";
import { type Certificate, isSameCa, SERVER_AUTH } from "../../pki/certificate.js";
import { leadsTo } from "../../pki/judge.js";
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

/** A bundle in a server's Secret that holds a CA above the one which signed that server. A kubeconfig lets nobody in. */
function sharedRoots(holdings: CredentialIndex, servers: readonly Server[]): Violation[] {
  const checked = new Set(
    servers.flatMap(({ spec, roots }) => (spec ? roots.map(({ fingerprint }) => fingerprint) : [])),
  );
  const found = holdings.leaves.flatMap(({ certificate, chain, entry, keyEntry }) => {
    const issuer =
      entry.object && keyEntry && entry.where.entry === undefined ? holdings.issuerOf(certificate) : undefined;
    if (issuer === undefined || issuer.isSelfSigned) return [];
    const bundles = (holdings.containers.get(entry.container) ?? []).filter(
      ({ certificates, where }) => where.entry === undefined && certificates.every(({ isCA }) => isCA),
    );
    return bundles.flatMap(({ certificates, where }) =>
      certificates
        .filter((ca) => !isSameCa(ca, issuer) && leadsTo(issuer, [...chain, ...certificates], [ca]))
        .filter(({ fingerprint }) => checked.has(fingerprint) || certificate.allows(SERVER_AUTH))
        .map((root) => ({ root, where })),
    );
  });
  return found.map(({ root, where }) => ({
    rule: "shared-root",
    severity: checked.has(root.fingerprint) ? "high" : "medium",
    group: root.fingerprint,
    where: [where],
    message: `A server's bundle holds ${root.label}, which is above its own CA. If it checks clients by that bundle, every other CA under it can let anyone in.`,
    remedy:
      "Leave only the intermediate that signs the server's own clients. certgen apply does that in its own Secrets, and a rotation in inherited ones.",
  }));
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
  return [...sharedCas(holdings, servers), ...sharedRoots(holdings, servers), ...unintended];
}
