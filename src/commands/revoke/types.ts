import type { RunRequest } from "../../pipeline/job.js";
import type { Holders } from "../../report/holders.js";

export interface RevokeRequest extends RunRequest {
  readonly name: string;
  /** Also run a rotation, if nothing less will do. */
  readonly auto: boolean | undefined;
  /** Take no step, and only prove that the earlier credentials are locked out. */
  readonly check: boolean | undefined;
  /** Members that certgen cannot see, and that have taken their new Secret up. */
  readonly confirmed: readonly string[];
  /** It is a user, who is also to leave the list. */
  readonly removesUser?: boolean;
  readonly leaveBehind: readonly string[] | undefined;
}

/** What a live server did with the old credential. */
export interface Trial {
  readonly server: string;
  readonly refused: boolean;
  readonly answer: string;
}

export interface RevokeReport {
  readonly name: string;
  readonly way: "binding" | "rotation";
  /** The steps, in words. */
  readonly plan: readonly string[];
  /** The authorities and key pairs that are rotated for it. */
  readonly rotations: readonly string[];
  /** Every step was taken, and the servers showed that no earlier credential opens anything. */
  readonly finished: boolean;
  readonly trials: readonly Trial[];
  /** What was not shown. */
  readonly unproved: readonly string[];
  /** For an administrator's key: what it could have made, and that outlasts it. */
  readonly leftovers: Holders;
  /** What to do now. */
  readonly next: readonly string[];
}
