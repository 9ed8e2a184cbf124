// What the library's users see of this folder. It must not reach the types of a bundled package, which they lack.
import type { SourceOptions } from "../kube/options.js";
import type { VarEdits } from "../profile/vars.js";
import type { Report, Verdict } from "../report/report.js";

export interface Notice {
  readonly level: "note" | "warning";
  readonly message: string;
}

export interface InstallOptions extends VarEdits {
  /** A file, or the name of a bundled profile. */
  readonly profile: string;
  /** A folder (default `.certgen`), or `secret://NAMESPACE/NAME`. */
  readonly state?: string | undefined;
  /** Encrypt state to exactly these age recipients. State remembers them. */
  readonly ageRecipients?: readonly string[] | undefined;
  /** Default: CERTGEN_AGE_KEY_FILE, then SOPS_AGE_KEY_FILE. */
  readonly ageKeyFile?: string | undefined;
  /** A file that lists the members, or `cluster` to add those that the cluster has objects for. */
  readonly membersFrom?: string | undefined;
  /** Only these clusters. */
  readonly clusters?: readonly string[] | undefined;
  /** The time to act or judge at. Default: the clock. */
  readonly now?: Date | undefined;
  /** Receives what the command prints on stderr. */
  readonly onNotice?: ((notice: Notice) => void) | undefined;
}

export interface FileOptions {
  /** Default `out`. */
  readonly outDir?: string | undefined;
  /** Also write PEM files and kubeconfigs here. */
  readonly certDir?: string | undefined;
  /** Also write the keyless record here. */
  readonly record?: string | undefined;
  /** Write no manifests: with encrypted state, no key is then on disk in the clear. */
  readonly stateOnly?: boolean | undefined;
  /** Report, and write nothing. */
  readonly dryRun?: boolean | undefined;
}

export interface GenerateOptions extends InstallOptions, FileOptions, SourceOptions {
  /** Components, Secrets or members to reissue now, or `all`. */
  readonly renew?: readonly string[] | undefined;
  /** false leaves unchanged RBAC and other objects out of the report, which is quicker for a large fleet. */
  readonly listUnchanged?: boolean | undefined;
  /** How long to wait for a cluster's signer, in milliseconds. Default 2 minutes. */
  readonly timeout?: number | undefined;
}

export interface GenerateReport extends Report {
  /** Every certificate, also those that go in no Secret. */
  readonly certificates: readonly (Verdict & {
    readonly id: string;
    readonly secret: boolean;
    readonly notAfter: string | undefined;
  })[];
  readonly authorities: readonly {
    readonly name: string;
    readonly action: "keep" | "create";
    readonly fingerprint: string;
    readonly notAfter: string;
  }[];
  readonly revision: number;
}

export interface DiffOptions extends InstallOptions, SourceOptions {
  /** Read this keyless record in place of state. */
  readonly record?: string | undefined;
}
