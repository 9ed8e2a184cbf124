import type { FileOptions, InstallOptions } from "../install/types.js";
import type { ClusterOptions } from "../kube/options.js";

/** It writes files only if `outDir`, `certDir` or `record` is given. */
export interface ApplyOptions extends InstallOptions, ClusterOptions, FileOptions {
  readonly renew?: readonly string[] | undefined;
  /** Delete what carries this install's id and has left the profile. Never a Namespace. */
  readonly prune?: boolean | undefined;
  /** Roll the workloads that mount what changed, servers first, and wait for each. */
  readonly restart?: boolean | undefined;
  /** How long to wait for one rollout, in milliseconds. Default 5 minutes. */
  readonly timeout?: number | undefined;
  /** Ends waiting. */
  readonly signal?: AbortSignal | undefined;
}

export interface WatchOptions extends ApplyOptions {
  readonly signal: AbortSignal;
  /** `HOST:PORT` for /healthz, /readyz and /metrics. */
  readonly listen?: string | undefined;
  /** `NAMESPACE/NAME` of the Lease. Default: that of the state's Secret, and none for a folder. */
  readonly lease?: string | undefined;
  readonly leaseDuration?: number | undefined;
  /** The longest time between two rounds. Default one minute. */
  readonly interval?: number | undefined;
}
