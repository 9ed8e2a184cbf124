// The options of the library's calls. Each flag of a command is an option under its name in camel case. A flag that
// can be repeated takes one value or a list, and some also have a plural spelling.
import type { Clock } from "../clock.js";
import type { CryptoKeys } from "../keys/crypto-keys.js";
import type { VarValue } from "../profile/vars.js";
import type { Stage } from "../state/stage-names.js";
import type { Notice } from "../text/logger.js";

type OneOrMore = string | readonly string[] | undefined;
/** Milliseconds, or text such as `90s`. */
type Duration = number | string | undefined;
/** An object, or `NAME=VALUE` as on the command line. */
type Pairs<T> = Readonly<Record<string, T>> | OneOrMore;

export interface InstallOptions {
  /** A file, or the name of a bundled profile. Default: the one that the state's folder was last used with. */
  readonly profile?: string | undefined;
  /** A folder (default `.certgen`), or `secret://NAMESPACE/NAME`. */
  readonly state?: string | undefined;
  /** These five edit the stored vars, in this order. For a list var, text is split at commas. */
  readonly unset?: OneOrMore;
  readonly values?: OneOrMore;
  readonly set?: Pairs<VarValue | number | boolean>;
  readonly add?: Pairs<VarValue>;
  readonly remove?: Pairs<string | readonly string[]>;
  /** What errors call the source of `set`. Default `--set`. */
  readonly setBy?: string | undefined;
  /** Encrypt state to exactly these age recipients. State remembers them. */
  readonly ageRecipient?: OneOrMore;
  readonly ageRecipients?: OneOrMore;
  /** Default: CERTGEN_AGE_KEY_FILE, then SOPS_AGE_KEY_FILE. */
  readonly ageKeyFile?: string | undefined;
  /** A file that lists the members, or `cluster` to add those that the cluster has objects for. */
  readonly membersFrom?: string | undefined;
  /** Only these clusters. */
  readonly cluster?: OneOrMore;
  readonly clusters?: OneOrMore;
  /** The time to act or judge at. Default: the clock's. */
  readonly at?: Date | string | undefined;
  readonly now?: Date | undefined;
  /** What a watcher schedules by. Default: the system's. */
  readonly clock?: Clock | undefined;
  /** The keys that the profile names as `webcrypto:NAME`. */
  readonly cryptoKeys?: CryptoKeys | undefined;
  /** Receives what the command prints on stderr. */
  readonly onNotice?: ((notice: Notice) => void) | undefined;
}

export interface ClusterOptions {
  /** Kubeconfig files; the first to define a name wins. Default: KUBECONFIG, ~/.kube/config, then the pod's own account. */
  readonly kubeconfig?: OneOrMore;
  readonly kubeconfigs?: OneOrMore;
  /** `CLUSTER=CONTEXT`, or a bare context for the default cluster. Otherwise a cluster's name is its context. */
  readonly context?: OneOrMore;
  readonly contexts?: OneOrMore;
  /** Let the current context serve the default cluster, as it does one named `default`. */
  readonly currentContext?: boolean | undefined;
  /** The deadline of one call. Default 15 seconds. */
  readonly requestTimeout?: Duration;
  /** How many clusters to work on at once. Default 32. */
  readonly concurrency?: number | string | undefined;
  readonly onProgress?: ((done: number, total: number) => void) | undefined;
}

export interface SourceOptions extends ClusterOptions {
  /** Files, folders, or `-` for stdin. */
  readonly against?: OneOrMore;
  /** Believe an empty list on stdin. */
  readonly allowEmpty?: boolean | undefined;
  /** For encrypted keys and PKCS#12 files: the variable that holds the passphrase. Default CERTGEN_CA_PASSPHRASE. */
  readonly passphraseEnv?: string | undefined;
  /** Or the file whose first line it is. */
  readonly passphraseFile?: string | undefined;
}

export interface FileOptions {
  /** Default `out`. */
  readonly outDir?: string | undefined;
  /** Also write PEM files and kubeconfigs here, now and in later runs. `false` ends that. */
  readonly certDir?: string | false | undefined;
  /** Only these files there: by name or pattern, or by their component, authority or member. */
  readonly certFiles?: OneOrMore;
  /** `members` gives each member a folder there. */
  readonly certLayout?: "flat" | "members" | undefined;
  /** Also write the keyless record here, now and in later runs. `false` ends that. */
  readonly record?: string | false | undefined;
  /** Write no manifests: with encrypted state, no key is then on disk in the clear. */
  readonly stateOnly?: boolean | undefined;
  /** Report, and make and write nothing. */
  readonly dryRun?: boolean | undefined;
}

export interface GenerateOptions extends InstallOptions, FileOptions, SourceOptions {
  /** Components, Secrets or members to reissue now, or `all`. */
  readonly renew?: OneOrMore;
  /** false leaves unchanged RBAC and other objects out of the report, which is quicker for a large fleet. */
  readonly listUnchanged?: boolean | undefined;
  /** How long to wait for a cluster's signer. Default 2 minutes. */
  readonly timeout?: Duration;
  /** Ends waiting. */
  readonly signal?: AbortSignal | undefined;
}

export interface DiffOptions extends InstallOptions, SourceOptions {
  /** Read this keyless record in place of state. */
  readonly record?: string | undefined;
  /** Also compare the PEM files and kubeconfigs in this folder. */
  readonly certDir?: string | undefined;
}

export interface AdoptOptions extends InstallOptions, SourceOptions {
  /** An authority or key pair, and the `SECRET/KEY` that holds it. */
  readonly map?: Pairs<string>;
  /** Authorities or key pairs to make anew, or `missing` for all whose key is not found. */
  readonly newCa?: OneOrMore;
  /** Authorities to keep without their key, or `missing`. */
  readonly trustOnly?: OneOrMore;
  /** Take the vars from this record. */
  readonly record?: string | undefined;
  readonly dryRun?: boolean | undefined;
}

export interface AuditOptions extends Omit<InstallOptions, "profile">, SourceOptions {
  /** With a profile, the audit also knows who should reach what. */
  readonly profile?: string | undefined;
  readonly record?: string | undefined;
  /** Of live clusters, read only these namespaces. */
  readonly namespace?: OneOrMore;
  readonly namespaces?: OneOrMore;
}

/** It writes manifests only if `outDir` is given. */
export interface ApplyOptions extends InstallOptions, ClusterOptions, FileOptions {
  readonly renew?: OneOrMore;
  /** Delete what carries this install's id and has left the profile. Never a Namespace. */
  readonly prune?: boolean | undefined;
  /** Roll the workloads that mount what changed, servers first, and wait for each. */
  readonly restart?: boolean | undefined;
  /** How long to wait for one rollout. Default 5 minutes. */
  readonly timeout?: Duration;
  /** Ends waiting. */
  readonly signal?: AbortSignal | undefined;
}

export interface WatchOptions extends ApplyOptions {
  readonly signal: AbortSignal;
  /** `HOST:PORT` for /healthz, /readyz and /metrics. */
  readonly listen?: string | undefined;
  /** `HOST:PORT` for the webhook that rewires workloads. */
  readonly webhookListen?: string | undefined;
  /** Also sign approved requests, for the profile's signers. */
  readonly sign?: boolean | undefined;
  /** Also approve requests by the profile's rules, and sign them. */
  readonly approve?: boolean | undefined;
  /** Also renew the tokens of push members. */
  readonly pushTokens?: boolean | undefined;
  /** `NAMESPACE/NAME` of the Lease. Default: that of the state's Secret, and none for a folder. */
  readonly lease?: string | undefined;
  readonly leaseDuration?: Duration;
  /** The longest time between two rounds. Default one minute. */
  readonly interval?: Duration;
}

/** With none of `stage`, `auto` and `abort`, it only says where the rotation stands. */
export interface RotateOptions extends Omit<ApplyOptions, "renew" | "prune" | "restart">, SourceOptions {
  /** An authority, a key pair, or `all`. */
  readonly name: string;
  readonly stage?: Stage | undefined;
  /** Run every stage on live clusters, applying and restarting in between. */
  readonly auto?: boolean | undefined;
  readonly abort?: boolean | undefined;
  /** Members that cannot be seen, and that you know have taken the last stage. */
  readonly confirmMember?: OneOrMore;
  readonly confirmMembers?: OneOrMore;
  readonly force?: boolean | undefined;
}

export interface MigrateOptions
  extends
    Omit<InstallOptions, "cluster" | "clusters">,
    ClusterOptions,
    FileOptions,
    Pick<RotateOptions, "confirmMember" | "confirmMembers" | "timeout" | "signal"> {
  /** Then replace the installer's CAs and keys, so that its shared key stops working. */
  readonly rotate?: boolean | undefined;
  /** Nothing is installed yet: prepare for the installer that the vars name. */
  readonly new?: boolean | undefined;
}

/** Their profile is `karmada.yaml` unless another is named. */
type EnrollingOptions = Partial<InstallOptions> & ClusterOptions;

export interface TokenOptions extends EnrollingOptions {
  /** The token can obtain this member's identity, and no other. */
  readonly member?: string | undefined;
  /** Default 24 hours. */
  readonly ttl?: Duration;
}

/** With a kubeconfig or a context it applies to the member. Otherwise it writes to the output. */
export interface JoinOptions
  extends EnrollingOptions, FileOptions, Pick<ApplyOptions, "restart" | "timeout" | "signal"> {
  readonly member: string;
  /** The name that the member goes by since it was revoked. State remembers it. */
  readonly user?: string | undefined;
  /** The server, the token and the hash are needed the first time only. */
  readonly server?: string | undefined;
  readonly token?: string | undefined;
  readonly caHash?: OneOrMore;
  readonly caHashes?: OneOrMore;
  readonly renew?: boolean | undefined;
}

export interface ApproveOptions extends EnrollingOptions {
  /** Sign what others have approved, and approve nothing. */
  readonly signOnly?: boolean | undefined;
  readonly dryRun?: boolean | undefined;
}

export interface HistoryOptions extends InstallOptions, ClusterOptions {
  /** Only this component, member or Secret. */
  readonly name?: string | undefined;
}

export interface StatusOptions extends InstallOptions, SourceOptions {}

export interface RevokeOptions extends InstallOptions, ClusterOptions, FileOptions {
  /** A component, a member, a Secret, an authority or a key pair. */
  readonly name: string;
  /** Also run a rotation, if nothing less will do. */
  readonly auto?: boolean | undefined;
  /** Take no step, and only prove that the earlier credentials are locked out. */
  readonly check?: boolean | undefined;
  /** Members that certgen cannot see, and that have taken their new Secret up. */
  readonly confirmMember?: OneOrMore;
  /** How long to wait for one rollout. */
  readonly timeout?: Duration;
}

export interface PushTokenOptions extends EnrollingOptions {
  readonly member?: string | undefined;
  /** How long new tokens last. Without it, only those that certgen made are renewed. */
  readonly ttl?: Duration;
  /** Renew them although they are not due. */
  readonly force?: boolean | undefined;
  readonly dryRun?: boolean | undefined;
}
