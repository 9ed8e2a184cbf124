import type { ClusterStatus, Reason } from "../../report/report.js";
import type { KeyRef } from "../../state/state.js";

/** What to do where the source does not settle it. Each list may hold `missing`. */
export interface AdoptChoices {
  readonly map: Readonly<Record<string, string>>;
  readonly newCa: readonly string[];
  readonly trustOnly: readonly string[];
  /** CAs' keys that were found in a key store, by key id. */
  readonly storedKeys?: ReadonlyMap<string, KeyRef>;
}

export interface AdoptedTrust {
  readonly name: string;
  readonly action: "adopt" | "trust-only" | "new";
  /** The CA's fingerprint, or the key's id. */
  readonly fingerprint?: string | undefined;
  readonly from?: string | undefined;
  /** Other authorities on the same CA. */
  readonly sharedWith: readonly string[];
  /** Components that must restart together, since their CA is replaced at once. */
  readonly restartTogether: readonly string[];
}

export interface DroppedNames {
  readonly component: string;
  readonly names: readonly string[];
  /** The argument of `--set` that keeps them, if the component has a var for its SANs. */
  readonly set?: string | undefined;
}

export interface AdoptReport {
  readonly authorities: readonly AdoptedTrust[];
  readonly keyPairs: readonly AdoptedTrust[];
  /** `borrow`: it does not fit, but serves until its keyless CA is rotated. */
  readonly certificates: readonly {
    readonly id: string;
    readonly action: "keep" | "borrow" | "issue";
    readonly from?: string | undefined;
    readonly reasons: readonly Reason[];
  }[];
  readonly droppedNames: readonly DroppedNames[];
  /** For an install that was migrated: the vars that were found in it. */
  readonly vars: Readonly<Record<string, string>>;
  readonly clusters: readonly ClusterStatus[];
}
