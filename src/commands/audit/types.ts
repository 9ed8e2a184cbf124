import type { Place } from "../../inventory/place.js";
import type { AuditRule } from "../../profile/spec.js";
import type { ClusterStatus } from "../../report/report.js";

/** The worst first. */
export const SEVERITIES = ["critical", "high", "medium", "low"] as const;
export type Severity = (typeof SEVERITIES)[number];

export interface AuditCredential {
  readonly where: Place;
  readonly cn: string;
  readonly o: readonly string[];
  readonly isCA: boolean;
  readonly notBefore: string;
  readonly notAfter: string;
  readonly sans: readonly string[];
  readonly usage: string;
  readonly keyType: string;
  /** Whether its private key lies with it. */
  readonly hasKey: boolean;
  readonly fingerprint: string;
  /** The fingerprint of the CA that signed it, if the source has that CA. */
  readonly issuer?: string | undefined;
}

export interface Finding {
  readonly rule: AuditRule;
  readonly severity: Severity;
  readonly where: readonly Place[];
  readonly message: string;
  readonly remedy: string;
  /** The profile's reason for living with it. */
  readonly accepted?: string | undefined;
}

export interface Access {
  readonly server: string;
  readonly where: Place;
  /** `*` for a key that can make any identity. */
  readonly user: string;
  readonly groups: readonly string[];
  /** null with no profile to say. */
  readonly intended: boolean | null;
  readonly via: "certificate" | "ca-key" | "token-key";
}

/** What someone who took over one of its pods would have. */
export interface AuditWorkload {
  readonly cluster: string;
  readonly namespace: string | undefined;
  readonly kind: string;
  readonly name: string;
  /** The private keys that it is given. */
  readonly holds: readonly Place[];
  /** The servers that accept one of them. */
  readonly reaches: readonly string[];
  /** How many of them are CAs'. */
  readonly caKeys: number;
}

export interface AuditReport {
  readonly at: string;
  readonly credentials: readonly AuditCredential[];
  readonly findings: readonly Finding[];
  readonly access: readonly Access[];
  /** Those of the source that hold a key. */
  readonly workloads: readonly AuditWorkload[];
  /** Each with the fingerprints of the CAs that it trusts. */
  readonly servers: readonly { readonly name: string; readonly trusts: readonly string[] }[];
  readonly clusters: readonly ClusterStatus[];
}
