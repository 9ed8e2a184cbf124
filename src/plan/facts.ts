// What a plan is made from, and what it comes to.
import type { Fault } from "../errors.js";
import type { Inventory, Survey } from "../inventory/inventory.js";
import type { OfferedCas, SignerAnswer } from "../issuers/issuer.js";
import type { ObjectRef } from "../kube/objects.js";
import type { CaChain } from "../pki/ca-files.js";
import type { KeyType } from "../pki/keys.js";
import type { CertificateSpec, NewCa, OutputSpec, Spec } from "../profile/spec.js";
import type { Vars } from "../profile/vars.js";
import type { Reason } from "../report/report.js";
import type { CertDirListing } from "../sinks/cert-dir.js";
import type { OutDirListing } from "../sinks/out-dir.js";
import type { RecordListing } from "../sinks/record.js";
import type { InstallRecord } from "../state/record.js";
import type { State } from "../state/state.js";
import type { CommandLine } from "../text/command-line.js";

/** One reading of the state, and the Spec as of then. */
export interface Snapshot {
  readonly before: State | undefined;
  /** The keyless record, if that was read in place of state. */
  readonly record?: InstallRecord | undefined;
  readonly vars: Vars;
  readonly spec: Spec;
  readonly now: number;
}

/** Everything that was read. A plan reads nothing more. */
export interface Facts extends Snapshot {
  /** The name of the profile's file. */
  readonly profile: string;
  readonly bundled: boolean;
  /** By authority. */
  readonly offers: ReadonlyMap<string, OfferedCas>;
  readonly survey: Survey | undefined;
  /** With no state: where the install was looked for, if that is more than the survey. */
  readonly lookout: Inventory | undefined;
  readonly outDir: OutDirListing | undefined;
  readonly certDir: CertDirListing | undefined;
  readonly recordFile: RecordListing | undefined;
  readonly command: CommandLine;
}

/** What this run is asked to do. */
export interface PlanOptions {
  /** The ids of certificates to reissue. */
  readonly renew: ReadonlySet<string>;
  /** What clusters' signers have said, by certificate. */
  readonly answers: ReadonlyMap<string, SignerAnswer>;
  /** By CA: its new certificate, or why its parent gave none. Undefined until they are asked, as in a dry run. */
  readonly renewals?: ReadonlyMap<string, CaChain | string> | undefined;
  /** Authorities that this run rotates. That they cannot sign is what the rotation mends, so it blocks nothing. */
  readonly rotating: readonly string[];
  /** Whether to write manifests. The output folder may have been read only to look for the install. */
  readonly manifests: boolean;
  /** Whether to compare with the surveyed clusters, and how. */
  readonly clusters: ClusterPlanOptions | undefined;
  readonly includes: (cluster: string) => boolean;
}

export type MigrationStep =
  /** It finishes the moves that an earlier run began, and begins none. */
  | "resuming"
  /** It restarts only the servers that the install's own API runs on. */
  | "rescuing"
  | "moving"
  /** It does not yet cut the installer's Secrets down, since the rewiring has not been seen to hold. */
  | "binding"
  /** Only this one deletes the installer's Secrets. */
  | "finishing"
  // An undo: the installer's Secrets come back, the admission objects go, the workloads move, and the rest of ours goes.
  | "restoring"
  | "unbinding"
  | "unwiring"
  | "releasing";

export interface ClusterPlanOptions {
  readonly prune?: boolean | undefined;
  readonly restart?: boolean | undefined;
  /** Which step of certgen migrate this is. */
  readonly migration?: MigrationStep | undefined;
  /** The Secrets that are there may be replaced although there is no state, as a joining member's are. */
  readonly takesOver?: boolean | undefined;
  /** This is a watcher's round, and nobody is there to read a warning. */
  readonly isUnattended?: boolean | undefined;
  /** An earlier round had state, so a new install is not what is wanted. */
  readonly hadState?: boolean | undefined;
  /** An earlier round saw the install's own Secrets. */
  readonly installSeen?: boolean | undefined;
  /** `skip` leaves members' agents as they are. `await` waits for those that are down, and `readmit` for those left behind too. */
  readonly agents?: "skip" | "await" | "readmit" | undefined;
  /** Write only these objects, and restart only for them. */
  readonly only?: ((object: { ref: ObjectRef; output?: OutputSpec | undefined }) => boolean) | undefined;
  /** Whether a watcher has put this object right so often that someone else must be writing it. */
  readonly isContested?: ((cluster: string, ref: ObjectRef) => boolean) | undefined;
}

export interface CaIssuance {
  /** For a `ca-request`, only the key and its request are made. */
  readonly kind: "ca" | "ca-request";
  readonly name: string;
  readonly source: NewCa;
}

/** The CA `id` is to be signed again, with its key and subject. */
export interface CaRenewal {
  readonly name: string;
  readonly source: NewCa;
  readonly id: string;
}

export type TrustIssuance = CaIssuance | { readonly kind: "key-pair"; readonly name: string; readonly type: KeyType };

/** A `leaf` is signed here. For a `request`, only the key is made. */
export interface LeafIssuance {
  readonly kind: "leaf" | "request";
  readonly certificate: CertificateSpec;
  /** It ends no later than this. */
  readonly endsBy?: number | undefined;
}

/** Something to be made. These are the only steps that make a key or sign. */
export type IssuanceStep =
  TrustIssuance | LeafIssuance | { readonly kind: "probe-certificates"; readonly authority: string };

/** Why nothing of a plan may be carried out. */
export interface PlanRefusal extends Fault {
  /** How diff shows it on each object. Without one, it is an error there too. */
  readonly reason?: Reason;
}

/** What stands in the way of a step. */
export interface GateResult {
  /** Each names something that lags. */
  readonly unmet: string[];
  readonly warnings: string[];
  /** Waiting is of no use. */
  readonly isFinal?: boolean;
}
