// What a profile asks for, flat and checked. Everything after the profile reads this and nothing else.
import type { Mode } from "../fleet/modes.js";
import type { ObjectRef } from "../kube/objects.js";
import type { CaFiles } from "../pki/ca-files.js";
import type { Role } from "../pki/certificate.js";
import type { KeyType } from "../pki/keys.js";
import type { San } from "../pki/names.js";

/** The place in the profile, as `file:line`. Finding it is slow, so it waits for an error. */
export type Where = () => string;

export interface Member {
  readonly name: string;
  readonly mode: Mode;
  readonly context: string | undefined;
}

/** Who signs an authority's CA, and what that takes. */
export interface ParentSpec {
  /** As the profile writes it. State keeps it with each CA. */
  readonly uri: string;
  /** A person takes a request there, and brings the answer back. */
  readonly isByHand: boolean;
  /** Set if it is another authority of the profile. */
  readonly authority?: string;
  /** Set if it is a PKI engine of Vault. */
  readonly mount?: string;
}

export interface NewCa {
  readonly kind: "own";
  readonly cn: string;
  readonly o: readonly string[];
  readonly key: KeyType;
  readonly validity: number;
  /** The URI of the store in which its key is made. With none, state holds the key. */
  readonly keyStore: string | undefined;
  /** With none, it signs itself. */
  readonly signedBy?: ParentSpec | undefined;
  /** How many levels of CAs the profile has below it. */
  readonly pathLength: number;
  readonly sans: readonly San[];
  /** Names in the certificates that another program signs with it. */
  readonly signs: readonly San[];
}

/** A CA that someone else rotates. */
export interface MirrorSource {
  readonly kind: "mirror";
  readonly cluster: string;
  readonly ref: {
    readonly apiVersion: "v1";
    readonly kind: "Secret" | "ConfigMap";
    readonly namespace: string;
    readonly name: string;
  };
  readonly key: string;
}

/** A cluster's signer, which issues by request. */
export interface SignerSource {
  readonly kind: "signer";
  readonly name: string;
  readonly cluster: string;
  readonly approve: boolean;
  /** The file of its CA, if that is not the one that the cluster is dialled with. */
  readonly ca: string | undefined;
  readonly timeout: number | undefined;
}

export interface AuthoritySpec {
  /** The entry's name, or `entry/member`. */
  readonly name: string;
  readonly file: string;
  /** When it first appears, it takes over the CAs of this other authority. */
  readonly startsAs: string | undefined;
  readonly source: NewCa | ({ readonly kind: "import" } & CaFiles) | MirrorSource | SignerSource;
  readonly where: Where;
}

export interface KeyPairSpec {
  readonly name: string;
  readonly key: KeyType;
  readonly file: string;
  readonly tokens: boolean;
  readonly startsAs: string | undefined;
  /** Where the tokens that it signs lie. */
  readonly cluster: string;
}

export interface KubeconfigSpec {
  readonly server: string;
  readonly context: string;
  /** The authority that signs the server. */
  readonly trust: string;
  /** It names files beside it, which client-go rereads, in place of embedding them. */
  readonly reload?: true;
  /** That one is under `RELOAD_KEY`, and the Secret's own data key keeps one that embeds them. */
  readonly standalone?: true;
  /** It also trusts the root above that authority, without which OpenSSL's clients refuse the server. */
  readonly withRoot?: true;
}

export const RELOAD_KEY = "reload.config";

/** A person or a CI system. */
export interface UserSpec {
  readonly name: string;
  /** A ClusterRole. */
  readonly role: string;
  /** With none, the role is bound in the whole cluster. */
  readonly namespaces: readonly string[];
  /** As it was written. */
  readonly ttl: string | undefined;
  readonly renews: boolean;
  /** Set if the user holds the key. */
  readonly publicKey: string | undefined;
}

export interface UserRules {
  /** The list var. Undefined if the profile uses the usual name for something else. */
  readonly list: string | undefined;
  /** Undefined if the profile has several, and does not say. */
  readonly authority: string | undefined;
  readonly cluster: string;
  /** Undefined if the profile does not say what people dial. */
  readonly kubeconfig: KubeconfigSpec | undefined;
  /** The list is set, so there are or were users. */
  readonly isUsed: boolean;
  /** By name. A revoked one is here too, and has neither a certificate nor an output in the Spec. */
  readonly listed: ReadonlyMap<string, UserSpec>;
}

export interface CertificateSpec {
  /** The component's name, or `component/member`, or `component/item`. */
  readonly id: string;
  readonly component: string;
  readonly member: string | undefined;
  readonly user?: UserSpec | undefined;
  readonly authority: string;
  /** Who asks, where that can change. A request that another made is not resumed. */
  readonly requester?: string | undefined;
  readonly role: Role;
  readonly cn: string;
  readonly o: readonly string[];
  readonly sans: readonly San[];
  /** The list vars that are spliced into its SANs. */
  readonly sanVars: readonly string[];
  readonly key: KeyType;
  /** The key pair whose key it takes, whatever the type of that. */
  readonly keyPair?: string | undefined;
  readonly validity: number;
  readonly file: string;
  readonly kubeconfig: (KubeconfigSpec & { readonly file: string }) | undefined;
  readonly where: Where;
}

export interface Template {
  readonly file: string;
  readonly source: string;
  readonly digest: string;
}

/** The material that an output holds. */
export type OutputContent = (
  | { readonly kind: "certificate"; readonly certificate: CertificateSpec; readonly authority: string }
  | { readonly kind: "ca" | "trust"; readonly authority: string }
  | { readonly kind: "keyPair"; readonly keyPair: string }
  | { readonly kind: "nothing" }
) & {
  /** Set if it holds the root or the chain: the authority, and then those above it. */
  readonly lineage?: readonly string[];
  /** Its bundle has the root beside the authority's CAs, as a person's kubeconfig may. */
  readonly withRoot?: true;
};

/** One file of the output: a Secret, or other objects. */
export interface OutputSpec {
  readonly kind: "secret" | "manifest";
  /** Below the output folder. */
  readonly path: string;
  readonly cluster: string;
  readonly namespace: string;
  readonly name: string;
  /** The component, or the entry of `secrets` or `manifests`, that asks for it. */
  readonly entry: string;
  readonly member: string | undefined;
  /** The user whose bindings it holds. */
  readonly user?: string | undefined;
  /** For an entry with `per`. */
  readonly item?: string | undefined;
  readonly holds: OutputContent;
  readonly template: Template;
  readonly kubeconfig: KubeconfigSpec | undefined;
  /** For the bundled templates that have one key. */
  readonly dataKey: string;
  readonly labels: Readonly<Record<string, string>>;
  readonly annotations: Readonly<Record<string, string>>;
  readonly vars: Readonly<Record<string, string | readonly string[]>>;
  /** For a user that a binding names: those to name in its place. */
  readonly grants?: { readonly users: ReadonlyMap<string, readonly string[]>; readonly digest: string };
  /** It keeps workloads rewired in the host. Few users may write it, so a refusal must hold up nothing else. */
  readonly isAdmission?: boolean;
  /** It is left out where the cluster does not serve its kinds, and a refusal holds up nothing else. */
  readonly isOptional?: boolean;
  /** The labels, as `KEY` or `KEY=VALUE`, of pods in any namespace that get their roots or certificates through it. */
  readonly meshed?: readonly string[] | undefined;
  readonly where: Where;
}

/** Someone else's object, whose caBundle is ours to fill. */
export interface BundleTarget extends ObjectRef {
  readonly cluster: string;
  readonly authority: string;
  /** An entry of a ConfigMap that someone else fills. We only take dropped CAs out of it. */
  readonly key: string | undefined;
}

/** What a running program can take up anew: its certificate with the key, or the CAs that it trusts. */
export const RELOADABLE = ["certificate", "trust"] as const;
export type Reloadable = (typeof RELOADABLE)[number];

/** A file in one of our Secrets. An empty `file` is the whole folder. */
export interface OwnFile {
  readonly secret: string;
  readonly file: string;
  /** Of a kubeconfig: the data key for a container that is given this one file alone. */
  readonly standalone?: string;
}

/** The Secrets that an installer's workloads share, which rewiring moves them off. */
export interface RewiringSpec {
  readonly secrets: readonly string[];
  /** With those of `otherKubeconfigs`. */
  readonly kubeconfigs: readonly string[];
  readonly kubeconfigKey: string;
  /** Secrets that only some installs share, each with the data key of its kubeconfig. */
  readonly otherKubeconfigs: ReadonlyMap<string, string>;
  /** The kubeconfig for the installer's Jobs, which run no program that the profile knows. */
  readonly jobs: OwnFile | undefined;
  /** The names of the Jobs that are to do nothing. */
  readonly skipJobs: readonly string[];
  /** The kubeconfigs for other programs, by the name of the workload. */
  readonly clients: ReadonlyMap<string, OwnFile>;
  /** `secrets` and `kubeconfigs` together. */
  readonly shared: readonly string[];
  /** The Secret that takes over the files of flags whose component is switched off. */
  readonly carry: string | undefined;
  readonly except: readonly string[];
  readonly by: RewiringMethod | (typeof MIGRATION_PHASES)[number] | undefined;
  readonly managedBy: Manager | undefined;
  readonly policyVersion: string;
  readonly guard: boolean;
  readonly webhook: { readonly url: string; readonly component: string } | undefined;
}

export const REWIRING_METHODS = ["policy", "webhook", "renderer", "kustomize", "patch"] as const;
export type RewiringMethod = (typeof REWIRING_METHODS)[number];
/** Nothing keeps the workloads rewired: certgen migrate is moving them, is moving them back, or has done that. */
export const MIGRATION_PHASES = ["pending", "undoing", "undone"] as const;

export function isRewiringMethod(by: unknown): by is RewiringMethod {
  return REWIRING_METHODS.some((method) => method === by);
}

export function isGivenBack({ rewiring: { by } }: Pick<Spec, "rewiring">): boolean {
  return by === "undoing" || by === "undone";
}

export const MANAGERS = ["argocd", "flux"] as const;
export type Manager = (typeof MANAGERS)[number];
export const POLICY_VERSIONS = ["v1", "v1beta1"];

export type KeptValue =
  | { readonly kind: "empty" }
  | { readonly kind: "trust" | "key"; readonly authority: string }
  | { readonly kind: "leaf"; readonly certificate: string; readonly part: "cert" | "key" }
  | { readonly kind: "kubeconfig"; readonly certificate: string; readonly kubeconfig: KubeconfigSpec };

/** A Secret of the installer's, which it goes on reading once no workload does. */
export interface KeptSecret {
  readonly name: string;
  readonly seed: boolean;
  readonly type?: string | undefined;
  readonly data: ReadonlyMap<string, KeptValue>;
}

export interface SharedMount {
  readonly secret: string;
  readonly volume: string;
  readonly path: string;
}

/** How an installer lays its certificates out. */
export interface LayoutSpec {
  /** The shared kubeconfig. Undefined while its component is switched off. */
  readonly kubeconfig: (KeptValue & { readonly kind: "kubeconfig" }) | undefined;
  /** Each authority that it has no CA for, with the authority whose CA it uses there. */
  readonly sharesCa: ReadonlyMap<string, string>;
  readonly secrets: readonly KeptSecret[];
  readonly kubeconfigVolume: string;
  /** By a pattern of programs. The last one fits all. */
  readonly mounts: readonly (readonly [pattern: string, mount: SharedMount])[];
}

export interface InstallerSpec {
  readonly name: string;
  readonly labels: Readonly<Record<string, string>>;
  readonly dataKey: string | undefined;
  readonly instanceLabel: string | undefined;
  readonly instanceSuffix: string | undefined;
  readonly ways: readonly RewiringMethod[];
  readonly install: string | undefined;
  /** What to tell the user after each migration. */
  readonly afterwards: string | undefined;
  /** By Secret: the data key of the kubeconfig that some of its releases share. */
  readonly formerKubeconfigs: ReadonlyMap<string, string>;
  readonly leaves:
    | {
        readonly labels: Readonly<Record<string, string>>;
        readonly advice: string;
        readonly undoAdvice: string | undefined;
      }
    | undefined;
  readonly keeps: readonly KeptSecret[];
  readonly layout: LayoutSpec | undefined;
}

export const FINDINGS = [
  "installer",
  "instance",
  "namespace",
  "domain",
  "address",
  "serviceNamespace",
  "way",
  "policyVersion",
  "guard",
  "webhookUrl",
  "except",
  "manager",
  "clients",
  "kubeconfigs",
  "context",
  "sharing",
  "boundAdministrator",
] as const;
export type FoundVar = (typeof FINDINGS)[number];

export interface MigrationSpec {
  /** The one that the vars choose. */
  readonly installer: InstallerSpec;
  readonly installers: readonly string[];
  readonly administrator: string | undefined;
  readonly admits: { readonly apiVersion: string; readonly kind: string } | undefined;
  /** By program. */
  readonly optional: ReadonlyMap<string, string>;
  readonly vars: Readonly<Partial<Record<FoundVar, string>>>;
}

/** What the profile knows of a program that runs in pods. */
export interface WorkloadRule {
  readonly program: string;
  /** By the name of a component, or of an entry of `secrets` or `manifests`. Anything else is read only at start. */
  readonly rereads: ReadonlyMap<string, readonly Reloadable[]>;
  readonly ignores: ReadonlyMap<string, readonly Reloadable[]>;
  readonly data: Readonly<Record<"flag" | "variable" | "path", string | undefined>> | undefined;
  /** What each flag is to name. One whose component is switched off names a file that is carried over, or is left out. */
  readonly flags: ReadonlyMap<string, OwnFile>;
  /** It may take its settings from a file that an init container writes. `files` are by the names in there. */
  readonly config: { readonly flag: string; readonly files: ReadonlyMap<string, OwnFile> } | undefined;
  /** It reads a push member's token only at start. */
  readonly keepsTokens: boolean;
  /** Flags that it must not have. */
  readonly dropped: readonly string[];
  readonly kubeconfig: OwnFile | undefined;
  readonly quorum: boolean;
  readonly service: string | undefined;
  readonly endpoint:
    | {
        readonly component: string;
        readonly port: number;
        readonly portFlag: string | undefined;
        readonly health: string | undefined;
        readonly cluster: string | undefined;
      }
    | undefined;
}

export interface AdoptionHints {
  /** Names of Secrets that only an older layout has. */
  readonly secrets: readonly string[];
  /** A pattern of entries' names, and the data keys that served those entries in older layouts. */
  readonly from: readonly (readonly [pattern: string, keys: readonly string[]])[];
}

export const AUDIT_RULES = {
  "unintended-access": "A server accepts a key that is not meant for it",
  "shared-ca": "Servers that should be apart trust one CA",
  "shared-root": "A server trusts a root that other CAs are under too",
  "ca-key-copied": "One CA's private key lies in several clusters",
  "shared-key": "One private key serves in several places",
  "system-masters": "A client is in the group system:masters",
  "ca-key-exposed": "A CA's private key lies with the install",
  "key-in-annotation": "A private key is copied into an annotation",
  "key-mismatch": "A private key does not belong to its certificate",
  "untrusted-issuer": "A certificate is not signed by the CA beside it",
  "weak-key": "A key or signature is too weak",
  expired: "A certificate has expired",
  expiring: "A certificate is due for renewal",
  "not-yet-valid": "A certificate is not valid yet",
  "outlives-ca": "A certificate ends after its CA",
  "wildcard-san": "A server certificate has a wildcard name",
  "dual-use": "A certificate is good as both server and client",
  unreadable: "An entry is garbled or encrypted, or could not be read",
  "revoked-works": "A revoked certificate still works",
  "endless-token": "A copy of a service account's token never expires",
  unusable: "A Go program cannot load or verify it",
};
export type AuditRule = keyof typeof AUDIT_RULES;

export interface AcceptedFinding {
  readonly rule: AuditRule;
  /** Patterns. With neither, the rule is accepted everywhere. */
  readonly components: readonly string[];
  readonly secrets: readonly string[];
  readonly reason: string;
}

/** A server that checks client certificates. */
export interface ServerSpec {
  readonly name: string;
  readonly authority: string;
  /** The component whose Secret holds the CAs that it trusts. */
  readonly component: string | undefined;
  /** `cn` has `*` where a member's name goes. */
  readonly callers: readonly { readonly component: string; readonly cn: string }[];
  /** If any, the only CNs that it lets in. */
  readonly names: readonly string[];
  /** The key pair whose tokens it accepts. */
  readonly tokens: string | undefined;
  /** The data keys that held its CA in older layouts. */
  readonly formerly: readonly string[];
}

export interface EnrollmentSpec {
  readonly cluster: string;
  readonly component: string;
  /** The list var that the component repeats over. */
  readonly list: string;
  readonly authority: string;
  readonly server: string;
  readonly signer: string;
  /** Of a token for any member, and the start of that of a token for one. */
  readonly group: string;
  readonly memberGroup: string;
  /** The RBAC that a token needs. */
  readonly template: Template;
}

export interface ApprovalRule {
  readonly name: string;
  readonly cluster: string;
  readonly signer: string;
  /** The subresource of certificatesigningrequests that the requester must be allowed to create. */
  readonly permission: string;
  readonly role: Role;
  /** A `*` stands for a name. */
  readonly cn: string;
  readonly o: readonly string[];
  readonly sans: readonly San[];
  readonly nodeAddresses: boolean;
  readonly self: boolean;
  readonly member: boolean;
  readonly validity: number | undefined;
  /** Signs what the rule approves. */
  readonly authority: string | undefined;
}

/** A built-in signer of a cluster, in whose place certgen signs. */
export interface SignerSpec {
  readonly name: string;
  readonly signer: string;
  readonly cluster: string;
  readonly authority: string;
  /** The longest life. */
  readonly validity: number;
  /** The certificate that certgen shows the cluster for this work. With none, it uses the kubeconfig's user. */
  readonly identity: string | undefined;
}

export interface FleetRules {
  readonly reservedNames: readonly string[];
  readonly maxNameLength: number;
  /** The var that --members-from fills. */
  readonly list: string;
  /** What remains of a member that is removed. */
  readonly leftovers: string | undefined;
  /** The objects that stand for members. One whose `pushField` is `pushValue` has no agent. */
  readonly source:
    | (Record<"cluster" | "apiVersion" | "kind", string> &
        Record<
          | "pushField"
          | "pushValue"
          | "endpointField"
          | "proxyField"
          | "proxyHeaderField"
          | "insecureField"
          | "versionField",
          string | undefined
        > & {
          readonly tokenFields: readonly string[];
        })
    | undefined;
}

/** Where one way of installing an agent puts its kubeconfig. */
export interface KnownAgentSecret {
  readonly installer: string;
  /** A `*` stands for the name of the agent's workload. */
  readonly name: string;
  readonly key: string;
  readonly ownRights: boolean;
  readonly needsContext: boolean;
  readonly rewritten: boolean;
}

/** What the user says of an agent that certgen cannot look at. */
export type AgentHints = Readonly<Record<"server" | "secret" | "context", string | undefined>>;

export interface DeliverySpec {
  readonly template: Template;
  readonly condition: string;
  readonly overwrite: Readonly<Record<string, string>>;
  readonly exists: readonly string[];
}

export interface AgentRules {
  readonly source: NonNullable<FleetRules["source"]>;
  /** The var that keeps the members which were found. */
  readonly list: string;
  readonly component: string;
  readonly authority: string;
  readonly program: string;
  readonly flags: Readonly<Record<"member" | "kubeconfig" | "context", string | undefined>>;
  /** A `*` stands for the member's name. */
  readonly lease: string;
  readonly heartbeats: string;
  readonly refresh: number;
  readonly secrets: readonly KnownAgentSecret[];
  readonly delivery: DeliverySpec | undefined;
  readonly hintsFor: (member: string) => AgentHints;
  /** The var behind each hint. */
  readonly hintVars: Readonly<Record<keyof AgentHints, string>>;
}

export interface Spec {
  readonly name: string;
  readonly defaultCluster: string;
  readonly defaultNamespace: string;
  /** Every cluster that gets something, the default one first. */
  readonly clusters: readonly string[];
  readonly members: ReadonlyMap<string, Member>;
  readonly authorities: ReadonlyMap<string, AuthoritySpec>;
  readonly keyPairs: ReadonlyMap<string, KeyPairSpec>;
  /** Those with `enabled: false`. Each is read only when asked for, since it may use vars that are not set. */
  readonly switchedOff: {
    readonly authorities: ReadonlyMap<string, () => AuthoritySpec>;
    readonly keyPairs: ReadonlyMap<string, () => KeyPairSpec>;
  };
  readonly certificates: ReadonlyMap<string, CertificateSpec>;
  readonly outputs: readonly OutputSpec[];
  /** The authorities of components that members have one each of. */
  readonly fleetAuthorities: readonly string[];
  readonly bundleTargets: readonly BundleTarget[];
  readonly workloads: readonly WorkloadRule[];
  readonly rewiring: RewiringSpec;
  readonly migration: MigrationSpec | undefined;
  readonly adoption: AdoptionHints;
  readonly access: readonly ServerSpec[];
  readonly accepted: readonly AcceptedFinding[];
  readonly fleet: FleetRules;
  readonly agents: AgentRules | undefined;
  readonly users: UserRules;
  readonly enrollment: EnrollmentSpec | undefined;
  readonly approval: readonly ApprovalRule[];
  readonly signers: readonly SignerSpec[];
  readonly warnings: readonly string[];
}

export type FleetSpec = Spec & { readonly agents: AgentRules };

export function hasAgentRules(spec: Spec): spec is FleetSpec {
  return spec.agents !== undefined;
}

/** Its certificates go to hosts outside Kubernetes, as files. */
export function isForHosts({ outputs }: Spec): boolean {
  return outputs.every(({ user }) => user !== undefined);
}

/** What tells one member's or user's certificates and outputs from all others. */
export function ownerOf({ member, user }: CertificateSpec | OutputSpec): string | undefined {
  return user === undefined ? member : userId(typeof user === "string" ? user : user.name);
}

export const USER_COMPONENT = "user";

export function userId(name: string): string {
  return `${USER_COMPONENT}/${name}`;
}

/** The installer's Secrets in which people find this component's kubeconfig. */
export function keptSecretsOf({ migration, rewiring }: Spec, id: string): string[] {
  const keeps = rewiring.by === undefined ? [] : (migration?.installer.keeps ?? []);
  return keeps.flatMap(({ name, data }) =>
    [...data.values()].some((value) => value.kind === "kubeconfig" && value.certificate === id) ? name : [],
  );
}

/** The certificates that renew by themselves. */
export function renewedIdsOf({ certificates }: Spec): string[] {
  return [...certificates.values()].flatMap(({ id, user }) => (user?.renews === false ? [] : id));
}

/** Undefined for an authority that signs itself, or whose CA certgen does not make. */
export function parentOf(authority: AuthoritySpec | undefined): ParentSpec | undefined {
  return authority?.source.kind === "own" ? authority.source.signedBy : undefined;
}

/** The authority, and then those of the profile that are above it. */
export function lineageOf(authorities: Spec["authorities"], name: string): string[] {
  const parent = parentOf(authorities.get(name))?.authority;
  return [name, ...(parent === undefined ? [] : lineageOf(authorities, parent))];
}

/** Also one that is switched off. */
export function declaredAuthority({ authorities, switchedOff }: Spec, name: string): AuthoritySpec | undefined {
  return authorities.get(name) ?? switchedOff.authorities.get(name)?.();
}

/** Whether `given` is this name, or the entry that it is a member's copy of. */
export function isNamedBy(given: string, name: string): boolean {
  return name === given || name.startsWith(`${given}/`);
}
