import type { ApplyOptions } from "../../apply/types.js";
import type { SourceOptions } from "../../kube/options.js";
import type { Report } from "../../report/report.js";

export const STAGES = ["trust", "issue", "drop"] as const;
export type Stage = (typeof STAGES)[number];

/** With none of `stage`, `auto` and `abort`, it only says where the rotation stands. */
export interface RotateOptions extends Omit<ApplyOptions, "renew" | "prune" | "restart">, SourceOptions {
  /** An authority, a key pair, or `all`. */
  readonly name: string;
  readonly stage?: Stage | undefined;
  /** Run every stage on live clusters, applying and restarting in between. */
  readonly auto?: boolean | undefined;
  readonly abort?: boolean | undefined;
  /** Members that cannot be seen, and that you know have taken the last stage. */
  readonly confirmMembers?: readonly string[] | undefined;
  readonly force?: boolean | undefined;
}

export interface RotationStatus {
  readonly name: string;
  readonly kind: "authority" | "keyPair";
  /** The last stage that was run. `revert` is an aborted `issue`. */
  readonly stage: Stage | "revert" | "none";
  readonly signer: string;
  readonly trusted: readonly string[];
}

/** `secrets` and `objects` are what the stage changed. */
export interface RotateReport extends Report {
  readonly rotations: readonly RotationStatus[];
  /** Token Secrets that the dropped key had signed. */
  readonly voidedTokens: readonly { readonly cluster: string; readonly namespace: string; readonly name: string }[];
  /** What to do now. */
  readonly next: readonly string[];
}
