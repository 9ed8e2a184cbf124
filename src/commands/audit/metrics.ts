import { Gauge, Registry } from "prom-client";
import { AUDIT_RULES } from "../../profile/spec.js";
import { printable } from "../../text/words.js";
import { type AuditReport, SEVERITIES } from "./types.js";

export function toMetrics(report: AuditReport): Promise<string> {
  const registry = new Registry();
  const gauge = (name: string, help: string, ...labelNames: string[]): Gauge =>
    new Gauge({ name: `certgen_${name}`, help, labelNames, registers: [registry] });
  const place = ["cluster", "namespace", "name", "key", "file", "cn", "ca", "fingerprint"];
  const starts = gauge("certificate_not_before_timestamp_seconds", "When a certificate starts.", ...place);
  const ends = gauge("certificate_not_after_timestamp_seconds", "When a certificate ends.", ...place);
  for (const { where, cn, isCA, fingerprint, notBefore, notAfter } of report.credentials) {
    const values = [
      where.cluster,
      where.namespace,
      where.secret ?? where.name,
      where.key,
      where.file,
      cn,
      String(isCA),
      fingerprint.slice(0, 16),
    ].map((value) => printable(value ?? ""));
    starts.labels(...values).set(Date.parse(notBefore) / 1000);
    ends.labels(...values).set(Date.parse(notAfter) / 1000);
  }
  const findings = gauge("findings", "Findings of the audit.", "rule", "severity", "accepted");
  // A series that is 0, not absent, lets an alert end.
  for (const rule of Object.keys(AUDIT_RULES))
    for (const severity of SEVERITIES) findings.labels(rule, severity, "false").set(0);
  for (const { rule, severity, accepted } of report.findings)
    findings.labels(rule, severity, String(accepted !== undefined)).inc();
  const access = gauge("accepted_credentials", "Credentials that a server accepts.", "server", "intended");
  for (const { server, intended } of report.access)
    access.labels(printable(server), String(intended ?? "unknown")).inc();
  const reachable = gauge("cluster_reachable", "Whether a cluster could be read.", "cluster");
  for (const { name, status } of report.clusters)
    if (status !== "skipped") reachable.labels(printable(name)).set(Number(status === "ok"));
  gauge("audit_timestamp_seconds", "The time that the audit judged at.").set(Date.parse(report.at) / 1000);
  return registry.metrics();
}
