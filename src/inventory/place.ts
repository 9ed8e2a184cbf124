/** Where a certificate or key lies: in a Secret, in another object, or in a file of its own. */
export interface Place {
  readonly cluster?: string | undefined;
  readonly namespace?: string | undefined;
  readonly secret?: string | undefined;
  readonly kind?: string | undefined;
  readonly name?: string | undefined;
  readonly key?: string | undefined;
  /** Within a kubeconfig: `user NAME` or `cluster NAME`. */
  readonly entry?: string | undefined;
  readonly file?: string | undefined;
}

export function describePlace(
  { cluster, namespace, secret, kind, name, key, file }: Place,
  withCluster = false,
): string {
  if (secret === undefined && kind === undefined) return file ?? "";
  const path = [namespace, secret ?? name, key].filter((part) => part !== undefined).join("/");
  return `${withCluster && cluster ? `${cluster}: ` : ""}${kind === undefined ? "" : `${kind} `}${path}`;
}
