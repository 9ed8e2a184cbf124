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

export interface AuditReport {
  readonly at: string;
  readonly credentials: readonly AuditCredential[];
  readonly findings: readonly Finding[];
  readonly access: readonly Access[];
  /** Each with the fingerprints of the CAs that it trusts. */
  readonly servers: readonly { readonly name: string; readonly trusts: readonly string[] }[];
  readonly clusters: readonly ClusterStatus[];
}
