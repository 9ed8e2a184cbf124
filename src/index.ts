// The library: the calls behind the commands. Each loads what it needs when it is first used.
import type { ApplyOptions, WatchOptions } from "./apply/types.js";
import type { AdoptOptions, AdoptReport } from "./commands/adopt/types.js";
import type { AuditOptions, AuditReport } from "./commands/audit/types.js";
import type { RotateOptions, RotateReport } from "./commands/rotate-ca/types.js";
import type { ApproveOptions, CreatedToken, Decision, JoinOptions, TokenOptions } from "./enrollment/types.js";
import type { DiffOptions, GenerateOptions, GenerateReport } from "./install/types.js";
import type { Report } from "./report/report.js";

export { CertgenError, type ErrorCode } from "./errors.js";
export type * from "./commands/adopt/types.js";
export type * from "./apply/types.js";
export type { Access, AuditCredential, AuditOptions, AuditReport, Finding, Severity } from "./commands/audit/types.js";
export type { ApproveOptions, CreatedToken, Decision, JoinOptions, TokenOptions } from "./enrollment/types.js";
export type * from "./install/types.js";
export type {
  Action,
  ClusterStatus,
  ObjectPlan,
  Reason,
  ReasonCode,
  Report,
  Restart,
  SecretPlan,
} from "./report/report.js";
export type { RotateOptions, RotateReport, RotationStatus, Stage } from "./commands/rotate-ca/types.js";

/**
 * Brings state and output in line with a profile.
 *
 * @example
 * const report = await generate({ profile: "karmada.yaml", set: { members: ["member1"] } });
 */
export async function generate(options: GenerateOptions): Promise<GenerateReport> {
  return (await import("./commands/generate.js")).generate(options);
}

/** Compares a profile with existing Secrets. It writes nothing and needs no state. */
export async function diff(options: DiffOptions): Promise<Report> {
  return (await import("./commands/diff.js")).diff(options);
}

/** Takes an existing install's CAs and keys into new state. */
export async function adopt(options: AdoptOptions): Promise<AdoptReport> {
  return (await import("./commands/adopt/adopt.js")).adopt(options);
}

/** Judges any install: its faults, and who can reach what. */
export async function audit(options: AuditOptions): Promise<AuditReport> {
  return (await import("./commands/audit/audit.js")).audit(options);
}

/** Carries out diff's plan on live clusters. One that cannot be reached is in the report, and does not throw. */
export async function apply(options: ApplyOptions): Promise<Report> {
  return (await import("./commands/apply/apply.js")).apply(options);
}

/** Applies whenever something changes or falls due, until `signal` aborts. */
export async function watch(options: WatchOptions): Promise<void> {
  return (await import("./commands/apply/watch.js")).watch(options);
}

/** Runs a stage of a rotation, or all of them, or says where it stands. */
export async function rotateCa(options: RotateOptions): Promise<RotateReport> {
  return (await import("./commands/rotate-ca/rotate.js")).rotateCa(options);
}

/** Makes a bootstrap token, and whatever the cluster lacks for it. */
export async function createToken(options: TokenOptions): Promise<CreatedToken> {
  return (await import("./commands/token.js")).createToken(options);
}

/** On a member: gets or renews its certificate. */
export async function join(options: JoinOptions): Promise<Report> {
  return (await import("./commands/join/join.js")).join(options);
}

/** Decides the pending certificate requests, once. */
export async function approve(options: ApproveOptions): Promise<Decision[]> {
  return (await import("./commands/approve/approve.js")).approve(options);
}
