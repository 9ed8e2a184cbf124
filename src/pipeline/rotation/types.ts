import type { Report } from "../../report/report.js";
import type { Stage } from "../../state/stage-names.js";
import type { FileFlags, Sources } from "../job.js";

export interface RotationStatus {
  readonly name: string;
  readonly kind: "authority" | "keyPair";
  /** The last stage that was run. `revert` is an aborted `issue`. */
  readonly stage: Stage | "revert" | "none";
  /** The CA or key that signs. A dry run makes none, and gives `new:NAME` for one that it would make. */
  readonly signer: string;
  readonly trusted: readonly string[];
}

/** `secrets` and `objects` are what the stage changed. */
export interface RotateReport extends Report {
  readonly rotations: readonly RotationStatus[];
  /** Token Secrets that the dropped key had signed. */
  readonly voidedTokens: readonly VoidedToken[];
  /** The URIs of keys in stores that no CA has any more. certgen never deletes them. */
  readonly unneededKeys: readonly string[];
  /** What to do now. */
  readonly next: readonly string[];
}

export interface VoidedToken {
  readonly cluster: string;
  readonly namespace: string;
  readonly name: string;
}

export interface RotateRequest {
  /** An authority, a key pair, or `all`. */
  readonly name: string;
  /** With `all`: only these. */
  readonly only?: readonly string[];
  readonly stage: Stage | undefined;
  readonly auto: boolean | undefined;
  readonly abort: boolean | undefined;
  readonly force: boolean | undefined;
  readonly confirmed: readonly string[];
  readonly sources: Sources;
  readonly files: FileFlags;
  readonly dryRun: boolean | undefined;
  readonly timeout: number | undefined;
  readonly signal: AbortSignal | undefined;
}
