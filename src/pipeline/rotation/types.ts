import type { MovedAgent } from "../../plan/fleet/agents.js";
import type { Holders } from "../../report/holders.js";
import type { Report } from "../../report/report.js";
import type { Stage } from "../../state/stage-names.js";
import type { State } from "../../state/state.js";
import type { Install } from "../install.js";
import type { RunRequest, Sources } from "../job.js";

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
  /** Whom the rotation locks out. Empty for a stage after the first. */
  readonly lockouts: Holders;
  /** Token Secrets that the dropped key had signed. */
  readonly voidedTokens: readonly VoidedToken[];
  /** The URIs of keys in stores that no CA has any more. certgen never deletes them. */
  readonly unneededKeys: readonly string[];
  /** The steps that were taken, or in a dry run would be. */
  readonly steps: readonly string[];
  /** The members' agents that it moves. */
  readonly agents: readonly MovedAgent[];
  /** What to do now. */
  readonly next: readonly string[];
}

export interface VoidedToken {
  readonly cluster: string;
  readonly namespace: string;
  readonly name: string;
  readonly serviceAccount: string;
}

/** A rotation, as rotate-ca, migrate or revoke asks for it. */
export interface RotationOptions extends RunRequest {
  /** An authority, a key pair, or `all`. */
  readonly name: string;
  /** With `all`: only these. */
  readonly only?: readonly string[];
  /** By authority: another whose CAs it moves to, in place of a new one. */
  readonly onto?: ReadonlyMap<string, string>;
  readonly abort?: boolean | undefined;
  /** Undefined for a command that has no such flag. */
  readonly force?: boolean | undefined;
  readonly confirmed: readonly string[];
  readonly leaveBehind?: readonly string[] | undefined;
  /** A run that has restarted the control plane already gives agents time to come back. */
  readonly isPatient?: boolean;
  /** What a longer run has said already: this one's restarts in the control plane, or also its agents and lockouts. */
  readonly announced?: "control-plane" | "all";
  /** That run has also taken the stage `trust`, which no agent has yet. */
  readonly isJustBegun?: boolean;
  /** Stop once the users have kubeconfigs that outlast the rotation, and their old ones still work. */
  readonly waitForUsers?: boolean | undefined;
  /** For a dry run that begins before state is stored: a state with which the install's own API can be read. */
  readonly wayIn?: State | undefined;
  readonly sources: Sources;
}

export interface RotationRun extends RotationOptions {
  readonly install: Install;
  /** As this run found it. */
  readonly start: State;
  readonly isUnattended: boolean;
  /** It is of the authority that signs members' agents. */
  readonly movesAgents: boolean;
  /** The gates note them here before the old key goes. They are keyed, since a step may be tried twice. */
  readonly voidedTokens: Map<string, VoidedToken>;
}

export interface RotateRequest extends RotationOptions {
  readonly stage: Stage | undefined;
  readonly auto: boolean | undefined;
}
