// The library: the calls behind the commands. Each loads what it needs when it is first used.
import type { AdoptOptions, AdoptReport } from "./adoption/types.js";
import type { AuditOptions, AuditReport } from "./audit/types.js";
import type { DiffOptions } from "./install/diff.js";
import type { Report } from "./plan/report.js";

export { CertgenError, type ErrorCode } from "./errors.js";
export { generate, type GenerateOptions } from "./install/generate.js";
export type { GenerateReport } from "./install/generate-report.js";
export type { InstallOptions, Notice } from "./install/open.js";
export type { Action, ClusterStatus, ObjectPlan, Reason, ReasonCode, Restart, SecretPlan } from "./plan/report.js";
export type { AdoptOptions, AdoptReport, AuditOptions, AuditReport, DiffOptions, Report };

/** Compares a profile with existing Secrets. It writes nothing and needs no state. */
export async function diff(options: DiffOptions): Promise<Report> {
  return (await import("./install/diff.js")).diff(options);
}

/** Takes an existing install's CAs and keys into new state. */
export async function adopt(options: AdoptOptions): Promise<AdoptReport> {
  return (await import("./adoption/adopt.js")).adopt(options);
}

/** Judges any install: its faults, and who can reach what. */
export async function audit(options: AuditOptions): Promise<AuditReport> {
  return (await import("./audit/audit.js")).audit(options);
}
