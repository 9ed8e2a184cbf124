// What a command asks of reconcile: its sources, its issuers and its sinks.
import type { Api } from "../kube/api.js";
import type { Passphrase } from "../pki/lenient-input.js";
import type { ClusterPlanOptions, Facts } from "../plan/facts.js";
import type { SignerSource } from "../profile/spec.js";
import type { FolderChoice } from "../state/ledger.js";
import type { State } from "../state/state.js";

/** `false` has certgen forget the place that an earlier run named. */
interface Places {
  readonly certDir?: string | false | undefined;
  readonly certFiles?: FolderChoice["only"];
  readonly certLayout?: FolderChoice["layout"];
  readonly record?: string | false | undefined;
}

export interface FileSinks extends Places {
  /** Where manifests go. With no state it is also searched for the install, even if none are to be written. */
  readonly outDir: string;
  readonly manifests: boolean;
  readonly isStateOnly?: boolean | undefined;
  readonly isCertDirRemembered?: boolean;
  /** As given, to a command that writes manifests unless it is told not to. */
  readonly output?: Pick<FileFlags, "outDir" | "stateOnly"> | undefined;
  /** false leaves unchanged RBAC and other objects out of the report. */
  readonly listUnchanged?: boolean | undefined;
}

export interface ClusterSink extends ClusterPlanOptions {
  /** The command has said what its restarts will cost. */
  readonly announced?: boolean;
  /** How long to wait for one rollout. */
  readonly rolloutTimeout?: number | undefined;
}

export interface SignerOptions {
  /** How long an approved request may go unanswered. The first that is set counts, and then a default. */
  readonly timeouts: (source: SignerSource) => readonly (number | undefined)[];
  /** Wait no longer than this in one run, whatever the timeout. */
  readonly wait?: number | undefined;
  /** Reach every signer through this, and take its CAs as already known. */
  readonly through?: Api;
}

/** What a stage of a rotation is about. */
export interface Rotating {
  /** Whether it moves this authority to a new CA, which must then be read from its source. */
  begins(authority: string): boolean;
  names(facts: Facts, state: State): readonly string[];
}

export interface Job {
  /**
   * `write` carries the plan out, and `dry-run` stops after it.
   * `compare` also stops there, needs neither state nor keys, and reports a veto where it can instead of failing.
   */
  readonly mode: "write" | "dry-run" | "compare";
  readonly sources: Sources;
  /** Survey every cluster even if there is no cluster sink. Otherwise only what is needed is read. */
  readonly surveysAll?: boolean;
  /** Also look at the agents of members that the vars do not list. */
  readonly readsFleet?: boolean;
  /** For `compare`: read this record in place of state. */
  readonly record?: string | undefined;
  /** For `dry-run`: plan as if this state had been stored. */
  readonly assumed?: State | undefined;
  /** A change that the command itself makes to state, before the plan. */
  readonly edit?: ((facts: Facts, state: State) => Promise<State> | State) | undefined;
  readonly rotating?: Rotating | undefined;
  /** For a rotation: go on although the old CA's key store does not sign. */
  readonly force?: boolean | undefined;
  readonly renew?: readonly string[] | undefined;
  /** Undefined leaves requests to clusters' signers for a later run. */
  readonly asking?: SignerOptions | undefined;
  readonly files?: FileSinks | undefined;
  readonly clusters?: ClusterSink | undefined;
  /** Called once the edit and the renewals are in the stored state, even if the run then fails. */
  readonly onStored?: (() => void) | undefined;
  /** Ends waiting. */
  readonly signal?: AbortSignal | undefined;
}

export const NO_SOURCES: Sources = { against: [], live: false };
export const LIVE_SOURCES: Sources = { against: [], live: true, needsAll: true };

export function modeOf(dryRun: boolean | undefined): Job["mode"] {
  return dryRun ? "dry-run" : "write";
}

/** The file flags, as the commands share them. */
export interface FileFlags extends Places {
  readonly outDir?: string | undefined;
  readonly stateOnly?: boolean | undefined;
}

/** A command that writes to clusters writes manifests only if a folder is named. */
export function fileSinks({ outDir, stateOnly, ...places }: FileFlags, manifests: "always" | "if-named"): FileSinks {
  return {
    outDir: outDir ?? "out",
    manifests: !stateOnly && (manifests === "always" || outDir !== undefined),
    output: manifests === "always" ? { outDir, stateOnly } : undefined,
    isStateOnly: stateOnly,
    ...places,
  };
}

/** What each command that writes is given. */
export interface RunRequest {
  readonly files: FileFlags;
  readonly dryRun: boolean | undefined;
  readonly timeout: number | undefined;
  readonly signal: AbortSignal | undefined;
}

/** What writes to live clusters, as apply, its watcher, a rotation and join do. */
export function applyJob({ files, timeout, signal }: RunRequest, clusters: Omit<ClusterSink, "rolloutTimeout">): Job {
  return {
    mode: "write",
    sources: LIVE_SOURCES,
    // --timeout is about rollouts here, so a signer's own comes first.
    asking: { timeouts: (source) => [source.timeout, timeout] },
    files: fileSinks(files, "if-named"),
    clusters: { ...clusters, rolloutTimeout: timeout },
    signal,
  };
}

export interface Sources {
  /** Files, folders, or `-` for stdin. */
  readonly against: readonly string[];
  /** Believe an empty list on stdin. */
  readonly allowEmpty?: boolean | undefined;
  /** For the encrypted keys and PKCS#12 files among them. */
  readonly passphrase?: Passphrase;
  /** One of them, which is to hold all that --cert-dir writes. */
  readonly certDir?: string | undefined;
  readonly live: boolean;
  /** A cluster that should get objects and has no context is not skipped but lost. */
  readonly needsAll?: boolean;
  /** Also read every role and binding, in the clusters where the profile's users get their rights. */
  readonly readsBindings?: boolean | undefined;
  /** One round of a watcher: only these clusters, and none that is far slower than the rest. */
  readonly round?: Round | undefined;
}

export interface Round {
  readonly clusters: ReadonlySet<string>;
  readonly signal: AbortSignal;
  /** Hears of a cluster that was not waited for. */
  readonly onLate: (cluster: string) => void;
}
