// The members as the control plane shows them, and their agents as far as they could be looked at.
import type { KubeObject } from "../kube/objects.js";
import type { Route } from "../kube/route.js";
import type { AgentSite } from "../state/state.js";

/** An agent, as read from its member's API. */
export interface SeenAgent {
  /** By the token of the member's object. With none, a context led there. */
  readonly route?: Route | undefined;
  /** A digest of that route's address and CA. */
  readonly endpoint?: string | undefined;
  readonly workload: KubeObject;
  readonly pods: readonly KubeObject[];
  readonly secret: KubeObject;
  readonly site: AgentSite;
}

/** What a member that holds its own key says of the files that its agent has restarted on. */
export interface Receipt {
  readonly user: string;
  readonly notAfter: number;
  /** The fingerprints of the CA that signed its certificate, and of those that it trusts. */
  readonly issuer: string;
  readonly trusted: readonly string[];
}

export interface SeenReceipt extends Receipt {
  /** Its writer keeps running, and so will take the next stage by itself. */
  readonly isWatched: boolean;
  /** The agent has led since. */
  readonly isConfirmed: boolean;
}

export interface SeenMember {
  readonly name: string;
  readonly object: KubeObject;
  readonly hasAgent: boolean;
  /** Its agent's leader Lease. Without one, nothing shows whether that works. */
  readonly lease: KubeObject | undefined;
  /** That Lease is being renewed. */
  readonly isUp: boolean;
  readonly receipt: SeenReceipt | undefined;
  readonly agent?: SeenAgent | undefined;
  /** Why there is no `agent`, if it was looked for. */
  readonly whyUnseen?: string | undefined;
}

export interface FleetView {
  readonly members: ReadonlyMap<string, SeenMember>;
  /** Why they could not be listed. */
  readonly fault?: string | undefined;
}
