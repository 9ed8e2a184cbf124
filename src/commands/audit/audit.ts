// Judges an Inventory, whoever made it. Nothing is changed.
import { fail } from "../../errors.js";
import { CredentialIndex } from "../../inventory/credential-index.js";
import { entriesOf } from "../../inventory/entries.js";
import type { Survey } from "../../inventory/inventory.js";
import { describePlace, type Place } from "../../inventory/place.js";
import { usageText } from "../../issuers/compare.js";
import { Install } from "../../pipeline/install.js";
import type { Sources } from "../../pipeline/job.js";
import type { Settings } from "../../pipeline/settings.js";
import { type Observer, readFiles, requireReachable, requireSource, survey } from "../../pipeline/sources.js";
import { expectedFromSnapshot } from "../../plan/trust/expected.js";
import type { ClusterStatus } from "../../report/report.js";
import { groupBy } from "../../text/lists.js";
import { timestamp } from "../../text/time.js";
import { byText, matches } from "../../text/words.js";
import { accessTo, serversOf } from "./access.js";
import { certificateViolations, type Violation } from "./certificate-rules.js";
import { endlessTokens, revokedButWorking } from "./credential-rules.js";
import { keyViolations } from "./key-rules.js";
import { auditObserver, clustersOfContexts } from "./live.js";
import { Owners } from "./owners.js";
import { trustViolations } from "./trust-rules.js";
import { type AuditReport, type Finding, SEVERITIES } from "./types.js";
import { auditWorkloads } from "./workloads.js";

/** With no profile, the clusters are whatever the files and the contexts say. */
async function surveyAny(
  { connections, only }: Omit<Settings, "profile">,
  sources: Sources,
  observer: Observer,
): Promise<Survey> {
  const inventory = await readFiles(undefined, only, sources);
  const statuses: ClusterStatus[] = [...inventory.clusters.keys()].map((name) => ({ name, status: "ok" }));
  const clusters = sources.live ? await clustersOfContexts(connections, only) : undefined;
  for (const { result, ...status } of (await clusters?.each(clusters.topology.clusters, observer)) ?? []) {
    statuses.push(status);
    for (const { object } of result?.found ?? []) inventory.view(status.name, "live").add(object);
  }
  return { inventory, statuses };
}

/** A violation is accepted only if every place of it is. */
function acceptance({ rule, where }: Violation, owners: Owners | undefined): string | undefined {
  return owners?.spec.accepted.find(({ rule: accepted, components, secrets }) => {
    const covers = (place: Place): boolean => {
      const component = owners.componentAt(place);
      return (
        components.some((pattern) => component !== undefined && matches(pattern, component)) ||
        secrets.some((pattern) => matches(pattern, place.secret ?? place.name ?? place.file ?? ""))
      );
    };
    return accepted === rule && (components.length + secrets.length === 0 || where.every(covers));
  })?.reason;
}

function findingsOf(violations: readonly Violation[], owners: Owners | undefined): Finding[] {
  const judged = violations.map((violation) => ({ ...violation, accepted: acceptance(violation, owners) }));
  const rank = ({ accepted, severity }: Finding): number =>
    SEVERITIES.indexOf(severity) + (accepted === undefined ? 0 : SEVERITIES.length);
  return [...groupBy(judged, ({ rule, group, accepted }) => JSON.stringify([rule, group, accepted])).values()]
    .flatMap((same) => {
      const worst = same.sort((a, b) => rank(a) - rank(b)).slice(0, 1);
      const where = [...new Set(same.flatMap((violation) => violation.where))];
      return worst.map(({ rule, severity, message, remedy, accepted }) => ({
        rule,
        severity,
        where,
        message,
        remedy,
        accepted,
      }));
    })
    .sort(
      (a, b) =>
        rank(a) - rank(b) || byText(a.rule, b.rule) || b.where.length - a.where.length || byText(a.message, b.message),
    );
}

export async function audit(
  settings: Omit<Settings, "profile">,
  profile: string | undefined,
  { sources, record, namespaces }: AuditRequest,
): Promise<AuditReport> {
  const install = profile === undefined ? undefined : await Install.open({ ...settings, profile });
  requireSource(sources);
  const known = await install?.read(record);
  const expected = known && expectedFromSnapshot(known, settings.command);
  const now = settings.at ?? settings.clock.now();
  const observer = auditObserver(known?.spec, settings.log.warn, namespaces);
  const { inventory, statuses } = await (install && known
    ? survey(install, known.spec, { ...sources, readsBindings: known.before?.generations !== undefined }, observer)
    : surveyAny(settings, sources, observer));
  const holdings = new CredentialIndex(entriesOf(inventory));
  if (holdings.credentials.length === 0) {
    requireReachable(statuses, "To read less, pass --namespace.");
    const [unread] = inventory.unread;
    if (unread)
      fail(
        "source",
        `The source holds no certificate that can be read. This one ${unread.why}.`,
        "Give certgen a copy that it can read.",
        describePlace(unread.where),
      );
    fail("source", "The source holds no certificate.", "Check the path, or the namespace that it was taken from.");
  }

  if (known && inventory.files.length === 0 && statuses.every(({ status }) => status === "skipped")) {
    fail(
      "source",
      "The source holds none of the profile's clusters.",
      "Check the path, or audit it without --profile.",
      "--against",
    );
  }

  const owners = known && new Owners(known.spec);
  const servers = serversOf(holdings, owners, expected);
  for (const { name } of servers.filter(({ roots }) => roots.length === 0))
    install?.log.warn(`The source does not show what ${name} trusts, so its access is not known.`);
  const access = servers.flatMap((server) => accessTo(server, holdings, owners, expected, now));
  return {
    at: timestamp(now),
    credentials: holdings.credentials.map(({ entry, certificate, keyEntry }) => {
      const { cn, o, isCA, keyType, fingerprint } = certificate;
      return {
        where: entry.where,
        cn,
        o,
        isCA,
        notBefore: timestamp(certificate.notBefore),
        notAfter: timestamp(certificate.notAfter),
        sans: certificate.sans.map(({ value }) => value),
        usage: usageText(certificate.usages),
        keyType,
        hasKey: keyEntry !== undefined,
        fingerprint,
        issuer: holdings.issuerOf(certificate)?.fingerprint,
      };
    }),
    findings: findingsOf(
      [
        ...certificateViolations(holdings, now),
        ...keyViolations(holdings, inventory),
        ...trustViolations(holdings, servers, access),
        ...endlessTokens(inventory),
        ...(known ? revokedButWorking(known, inventory) : []),
      ],
      owners,
    ),
    access,
    workloads: auditWorkloads(inventory, holdings, access),
    servers: servers.map(({ name, roots }) => ({ name, trusts: roots.map(({ fingerprint }) => fingerprint) })),
    clusters: statuses,
  };
}

export interface AuditRequest {
  readonly sources: Sources;
  readonly record: string | undefined;
  readonly namespaces: readonly string[] | undefined;
}
