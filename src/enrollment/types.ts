import type { ApplyOptions } from "../apply/types.js";
import type { InstallOptions } from "../install/types.js";
import type { ClusterOptions } from "../kube/options.js";

export interface TokenOptions extends InstallOptions, ClusterOptions {
  /** The token can obtain this member's identity, and no other. */
  readonly member?: string | undefined;
  /** In milliseconds. Default 24 hours. */
  readonly ttl?: number | undefined;
}

export interface CreatedToken {
  readonly token: string;
  readonly server: string;
  readonly caHash: string;
  readonly expires: string;
  readonly command: string;
}

/** It never holds the token's secret half. */
export interface ListedToken {
  readonly id: string;
  readonly expires: string | undefined;
  readonly member: string | undefined;
  readonly groups: readonly string[];
}

/** With a kubeconfig or a context it applies to the member. Otherwise it writes to the output. */
export interface JoinOptions extends Omit<ApplyOptions, "renew" | "prune"> {
  readonly member: string;
  /** These three are needed the first time only. */
  readonly server?: string | undefined;
  readonly token?: string | undefined;
  readonly caHashes?: readonly string[] | undefined;
  readonly renew?: boolean | undefined;
}

export interface ApproveOptions extends InstallOptions, ClusterOptions {
  readonly dryRun?: boolean | undefined;
}

export interface Decision {
  readonly cluster: string;
  readonly name: string;
  readonly requester: string;
  readonly decision: "approved" | "signed" | "ignored" | "error";
  readonly rule?: string | undefined;
  readonly reason: string;
}
