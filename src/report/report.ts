// The JSON that generate, diff and apply print. Fields and codes may be added; none is ever renamed.

export type ReasonCode =
  | "missing"
  | "missing-key"
  | "extra-key"
  | "type"
  | "immutable"
  | "unreadable"
  | "unusable"
  | "encrypted"
  | "contested"
  | "role"
  | "subject"
  | "sans"
  | "usage"
  | "key-algorithm"
  | "key-mismatch"
  | "shared-key"
  | "issuer"
  | "trust"
  | "server"
  | "expired"
  | "expiring"
  | "not-yet-valid"
  | "stale"
  | "requested"
  | "validity"
  | "metadata"
  | "content"
  | "old-layout"
  | "revision"
  | "owner"
  | "data"
  | "unfinished-restart"
  | "forbidden"
  | "not-applied";

export interface Reason {
  readonly code: ReasonCode;
  readonly message: string;
  readonly old?: string;
  readonly new?: string;
}

export const ACTIONS = ["keep", "create", "reissue", "update", "pending", "blocked", "orphan"] as const;
export type Action = (typeof ACTIONS)[number];

export interface Verdict {
  readonly action: Action;
  readonly reasons: readonly Reason[];
  /** An orphan that has been deleted. */
  readonly pruned?: boolean;
}

export interface SecretPlan extends Verdict {
  readonly cluster: string;
  readonly namespace: string;
  readonly name: string;
  /** When the certificate in it ends. */
  readonly notAfter?: string | undefined;
  /** Where generate wrote it. */
  readonly file?: string | undefined;
}

export interface ObjectPlan extends Verdict {
  readonly cluster: string;
  readonly apiVersion: string;
  readonly kind: string;
  readonly namespace?: string | undefined;
  readonly name: string;
}

export interface ClusterStatus {
  readonly name: string;
  readonly status: "ok" | "unreachable" | "skipped";
  readonly message?: string | undefined;
  readonly summary?: Report["summary"] | undefined;
}

export interface Obstacle {
  readonly why: string;
  readonly avoid: string;
}

/** A restart that takes a service down. */
export interface Interruption extends Obstacle {
  readonly service: string;
}

export interface WorkloadName {
  readonly cluster: string;
  readonly namespace: string;
  readonly kind: string;
  readonly name: string;
}

export interface Restart extends WorkloadName {
  readonly restarted?: boolean;
  /** What it cannot take up while it runs. */
  readonly why?: string | undefined;
  readonly interrupts?: Interruption | undefined;
  /** The service is away for some seconds, and its clients wait. */
  readonly delays?: Interruption | undefined;
  /** certgen will not make this restart. */
  readonly obstacle?: Obstacle | undefined;
  /** The stage of a rotation that calls for it. */
  readonly stage?: string | undefined;
}

/** A workload that takes the change up while it runs. */
export interface Reload extends WorkloadName {
  readonly reloaded?: boolean;
}

export interface CertificatePlan extends Verdict {
  readonly id: string;
  /** Whether a Secret holds it. */
  readonly secret: boolean;
  readonly notAfter: string | undefined;
}

export interface Report {
  readonly secrets: readonly SecretPlan[];
  readonly objects: readonly ObjectPlan[];
  readonly clusters: readonly ClusterStatus[];
  readonly restarts: readonly Restart[];
  readonly reloads: readonly Reload[];
  /** It counts `secrets` and `objects`. */
  readonly summary: Readonly<Record<Action, number>>;
  /**
   * Certificates in state, also those that go in no Secret. Only `generate` lists the ones that are kept.
   * A CA that waits for its signer, or is signed again, is here as `ca:NAME`.
   */
  readonly certificates: readonly CertificatePlan[];
}

export interface GenerateReport extends Report {
  readonly authorities: readonly {
    readonly name: string;
    readonly action: "keep" | "create";
    /** A dry run makes no CA, and gives `new:NAME` for one that it would make. */
    readonly fingerprint: string;
    readonly notAfter: string;
  }[];
  readonly revision: number;
  /** Where the manifests go, unless there are to be none. */
  readonly outDir?: string;
  /** The folder of PEM files, if there is one, and how many of them change. */
  readonly certDir?: { readonly path: string; readonly written: number; readonly removed: number };
  /** After a first run: what to do now. */
  readonly next?: readonly string[];
}

export const KEEP: Verdict = { action: "keep", reasons: [] };
export const CREATE: Verdict = { action: "create", reasons: [{ code: "missing", message: "does not exist" }] };
export const ORPHAN: Verdict = { action: "orphan", reasons: [] };

export function summarize(verdicts: readonly Verdict[]): Report["summary"] {
  const summary = Object.fromEntries(ACTIONS.map((action) => [action, 0])) as Record<Action, number>;
  for (const { action } of verdicts) summary[action]++;
  return summary;
}

export function makeReport(parts: Omit<Report, "summary" | "reloads"> & Partial<Pick<Report, "reloads">>): Report {
  return { reloads: [], ...parts, summary: summarize([...parts.secrets, ...parts.objects]) };
}

export const NO_REPORT = makeReport({ secrets: [], objects: [], clusters: [], restarts: [], certificates: [] });

export function hasDifferences({ summary }: Pick<Report, "summary">): boolean {
  return ACTIONS.some((action) => action !== "keep" && summary[action] > 0);
}

/** Whether anything waits for a person or for a signer. */
export function isUnfinished({ secrets, objects, certificates }: Report): boolean {
  return [...secrets, ...objects, ...certificates].some(({ action }) => action === "blocked" || action === "pending");
}

/** Whether the object's content is to be written. */
export function isWrite({ action }: Verdict): boolean {
  return action === "create" || action === "reissue" || action === "update";
}

export function hasReason({ reasons }: Pick<Verdict, "reasons">, ...codes: ReasonCode[]): boolean {
  return reasons.some(({ code }) => codes.includes(code));
}

/** The verdict, held back for this reason. */
export function blockedBy(reason: Reason, { reasons }: Pick<Verdict, "reasons"> = KEEP): Verdict {
  return { action: "blocked", reasons: [reason, ...reasons.filter(({ code }) => code !== reason.code)] };
}

export const IMMUTABLE: Reason = { code: "immutable", message: "is immutable, so delete it to have it replaced" };
