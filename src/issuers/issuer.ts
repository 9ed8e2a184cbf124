// Who signs for an authority: a CA whose key we hold, a cluster's signer, or, for a mirror, nobody.
import type { KeyObject } from "node:crypto";
import type { Certificate } from "../pki/certificate.js";
import type { Reason } from "../report/report.js";
import type { KeyRef, PendingRequest } from "../state/state.js";
import type { WantedCertificate } from "./compare.js";

/** The CAs that an authority's source shows now. Whether they come to be trusted is the plan's decision. */
export interface OfferedCas {
  /** The one that signs comes first. Empty if the source is at fault. */
  readonly cas: readonly Certificate[];
  /** For an imported CA: the chain above it, and its key if state lacks that. */
  readonly above?: readonly string[];
  readonly key?: KeyRef | undefined;
  /** For the answer to a request: who was asked. */
  readonly signedBy?: string | undefined;
  readonly fault?: Reason;
}

export interface LeafRequest {
  readonly wanted: Omit<WantedCertificate, "byRequest">;
  readonly publicKey: KeyObject;
  /** For a CA of ours: it ends no later than this. */
  readonly endsBy?: number | undefined;
  /** What state holds of a request to a cluster's signer. */
  readonly pending?: PendingRequest | undefined;
}

export type IssueOutcome =
  | { readonly kind: "issued"; readonly pem: string }
  /** It may yet be answered. `overdue`: it should have been. */
  | { readonly kind: "pending"; readonly overdue: boolean; readonly message: string; readonly remedy: string }
  | { readonly kind: "refused"; readonly message: string; readonly remedy: string };

export interface Issuer {
  /** Undefined if the source has nothing to show, or was not asked. */
  trust(): Promise<OfferedCas | undefined>;
  readonly issue: (request: LeafRequest) => Promise<IssueOutcome>;
}

/** What became of a request to a cluster's signer. `request` is its name. */
export type SignerAnswer = IssueOutcome & { readonly request: string };
