import type { RunRequest } from "../../pipeline/job.js";
import type { VoidedToken } from "../../pipeline/rotation/types.js";
import type { MovedAgent } from "../../plan/fleet/agents.js";
import type { RewiringMethod } from "../../profile/spec.js";
import type { VarValue } from "../../profile/vars.js";
import type { Holders } from "../../report/holders.js";
import type { Report } from "../../report/report.js";

export interface MigrateRequest extends RunRequest {
  /** Nothing is installed yet: prepare for the installer. */
  readonly isNew: boolean | undefined;
  readonly rotate: boolean | undefined;
  readonly waitForUsers: boolean | undefined;
  readonly confirmed: readonly string[];
  readonly leaveBehind: readonly string[] | undefined;
}

export interface InheritedCa {
  readonly authorities: readonly string[];
  readonly subject: string;
  readonly fingerprint: string;
  readonly notAfter: string;
  /** Why it seems to be someone else's, such as a company's, and not one that the installer made. */
  readonly foreign?: string | undefined;
}

/** `restarts` are the moves, and then those of the rotation. */
export interface MigrateReport extends Report {
  readonly installer: string;
  readonly namespace: string;
  /** How the workloads are kept on their own Secrets. After an undo, `none`. */
  readonly way: RewiringMethod | "none";
  /** The vars that this run found out. */
  readonly vars: Readonly<Record<string, VarValue>>;
  /** The steps that were taken, or in a dry run would be. */
  readonly steps: readonly string[];
  /** Names that the installer's server certificates had, and that ours do not. */
  readonly droppedNames: readonly string[];
  /** The authorities and key pairs that were replaced, or in a dry run would be. */
  readonly rotated: readonly string[];
  /** Those that the installer made and that are still trusted, so that its shared keys still work. */
  readonly inherited: readonly string[];
  /** The CAs of before the migration that were still trusted when this run began. A rotation ends that. */
  readonly inheritedCas: readonly InheritedCa[];
  /** What to put in Git, where Argo CD or Flux manages the install. */
  readonly commit: readonly string[];
  /** Whom its rotation locks out. */
  readonly lockouts: Holders;
  readonly voidedTokens: readonly VoidedToken[];
  /** The members' agents that its rotation moves. */
  readonly agents: readonly MovedAgent[];
  /** Whether every workload is on its own Secrets, and with `rotate`, nothing is inherited any more. In an undo, whether all are back. */
  readonly finished: boolean;
  /** What is not done, each with how to finish it. */
  readonly remains: readonly string[];
  readonly next: readonly string[];
}
