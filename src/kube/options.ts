export interface ClusterOptions {
  /** Kubeconfig files; the first to define a name wins. Default: KUBECONFIG, ~/.kube/config, then the pod's own account. */
  readonly kubeconfigs?: readonly string[] | undefined;
  /** `CLUSTER=CONTEXT`, or a bare context for the default cluster. Otherwise a cluster's name is its context. */
  readonly contexts?: readonly string[] | undefined;
  /** Let the current context serve the default cluster, as it does one named `default`. */
  readonly currentContext?: boolean | undefined;
  /** The deadline of one call, in milliseconds. Default 15,000. */
  readonly requestTimeout?: number | undefined;
  /** How many clusters to work on at once. Default 32. */
  readonly concurrency?: number | undefined;
  readonly onProgress?: ((done: number, total: number) => void) | undefined;
}

export interface SourceOptions extends ClusterOptions {
  /** Files, folders, or `-` for stdin. */
  readonly against?: readonly string[] | undefined;
  /** Believe an empty list on stdin. */
  readonly allowEmpty?: boolean | undefined;
}

/** No cluster is contacted unless a flag, or the command's job, says so. */
export function wantsLive({ kubeconfigs, contexts }: ClusterOptions): boolean {
  return Boolean(kubeconfigs?.length) || Boolean(contexts?.length);
}

/** Whether there are files or clusters to read Secrets from. */
export function hasSource(options: SourceOptions): boolean {
  return Boolean(options.against?.length) || wantsLive(options);
}
