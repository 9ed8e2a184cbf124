// The shape of one profile file. Almost everything is optional here, since a file may extend another, and any text
// may hold a var. What is required, and what each value must look like, is checked as the profile is expanded.
import * as z from "zod/mini";
import { MODES } from "../fleet/modes.js";
import { KEY_TYPES } from "../pki/keys.js";
import { AUDIT_RULES, FINDINGS, MANAGERS, MIGRATION_PHASES, POLICY_VERSIONS, REWIRING_METHODS } from "./spec.js";

type Shape = Record<string, z.ZodMiniType>;

function doc<T extends z.ZodMiniType>(
  schema: T,
  description: string,
  examples?: readonly string[],
): z.ZodMiniOptional<T> {
  const field = z.optional(schema);
  z.globalRegistry.add(field, { description, ...(examples && { examples }) });
  return field;
}

const text = (description: string, examples?: readonly string[]): z.ZodMiniOptional<z.ZodMiniString> =>
  doc(z.string(), description, examples);
const textOrList = z.union([z.string(), z.array(z.string())]);
const list = (description: string): z.ZodMiniOptional<typeof textOrList> => doc(textOrList, description);
const flag = z.union([z.string(), z.boolean()]);
const pairs = z.record(z.string(), z.string());
const named = <T extends z.ZodMiniType>(
  item: T,
  description: string,
): z.ZodMiniOptional<z.ZodMiniRecord<z.ZodMiniString, T>> => doc(z.record(z.string(), item), description);

const enabled = doc(flag, "false, or a var that is false or an empty list, drops this entry.");
const group = (description: string, fields: Shape): z.ZodMiniType => doc(z.strictObject(fields), description);
const entries = (description: string, fields: Shape): z.ZodMiniType =>
  named(z.strictObject({ enabled, ...fields }), description);

const key = text("Key type.", KEY_TYPES);
const validity = text("Lifetime.", ["90d", "8760h", "5y"]);
const cluster = text("The cluster that it goes to.");
const namespace = text("Kubernetes namespace.");
const file = text("The name of its files under --cert-dir, without the extension.");
const template = text("A bundled template's name, or the path of your own Handlebars file.", ["tls", "kubeconfig"]);
const metadata = { labels: doc(pairs, "Labels to add."), annotations: doc(pairs, "Annotations to add.") };
const repeated = {
  each: text("A list var of members. Makes one for each, with ${member} set."),
  per: text("A list var of names that are not members. Makes one for each, with ${item} set."),
  modes: list("Only members in these modes."),
};
const dialled = {
  server: text("The https URL that the kubeconfig dials."),
  servedBy: text("The component that answers at that URL. Its certificate must name the host."),
  context: text("The name of the kubeconfig's context, cluster and user."),
};
const withRoot = doc(flag, "The kubeconfig also trusts the root above the server's CA, as Python and Node need.");
const meshed = list("Labels, as KEY or KEY=VALUE, of the pods in any namespace that restart when its root changes.");
const dataKey = text("The data key of a kubeconfig or of a trust bundle.");
const secret = { name: text("The Secret's name."), dataKey, cluster, namespace, template, ...metadata };

/** A member or a user. Which fields go with which is checked as the profile is expanded. */
const member = z.strictObject({
  name: z.string(),
  mode: doc(z.enum(MODES), "How the member gets its identity."),
  context: text("Its kubeconfig context, if that is not its name."),
  vars: named(textOrList, "Vars that differ for this member."),
  role: text("For a user: the ClusterRole that is bound to it."),
  namespace: list("For a user: where that role is bound. Default: in the whole cluster."),
  ttl: text("For a user: how long its certificate lasts. Default: 90d."),
  autoRenew: doc(flag, "For a user: renew its certificate like a component's."),
  publicKey: text("For a user who holds the key: the public half, as PEM."),
});

export const varsSchema = z.record(z.string(), z.nullable(z.union([flag, z.array(z.union([z.string(), member]))])));

const authority = z.strictObject({
  enabled,
  cn: text("The CA's common name."),
  o: list("The CA's organizations."),
  key,
  validity,
  file,
  keyStore: text("Where certgen makes its keys. Default: none, which keeps them in state.", [
    "hashivault://transit",
    "pkcs11:token=ca",
    "awskms:",
  ]),
  signedBy: text("Who signs its CA: a company by request, Vault's PKI engine, or another authority. Default: none.", [
    "request:",
    "vaultpki://pki",
  ]),
  each: text("A list var of members. Makes one CA for each, named NAME/MEMBER, with ${member} set."),
  sans: list("Names in the CA's own certificate."),
  signs: list("Names that another program puts in what it signs with this CA. No CA above may forbid them."),
  startsAs: text("Another authority, whose CAs this one takes over when it first appears: to rename or split it."),
  import: group("Use a CA of your own.", {
    cert: text("The CA's certificate, and any chain above it. Relative to this file."),
    key: text("The CA's private key: a file, or the URI of a key in a store. Without it the CA is only trusted."),
    passphraseEnv: text("The environment variable that holds the key's passphrase."),
    passphraseFile: text("The file whose first line is the key's passphrase."),
  }),
  signer: group("Have a cluster's signer issue, through the CertificateSigningRequest API.", {
    name: text("The signer's name.", ["kubernetes.io/kube-apiserver-client"]),
    cluster,
    approve: doc(flag, "Approve our own requests."),
    ca: text("The file of the signer's CA. Default: the CA in the cluster's kubeconfig."),
    timeout: text("How long to wait for an answer."),
  }),
  mirror: group("Follow a CA that someone else rotates.", {
    cluster,
    namespace,
    secret: text("The source Secret."),
    configMap: text("Or the source ConfigMap."),
    key: text("The data key that holds the CA."),
  }),
});

const component = z.strictObject({
  enabled,
  role: text("What the certificate may be used for; peer is both.", ["server", "client", "peer"]),
  authority: text("The authority that signs it."),
  cn: text("Common name. To Kubernetes, the user."),
  o: list("Organizations. To Kubernetes, the groups."),
  sans: list("DNS names, IP addresses, URIs and e-mail addresses."),
  key,
  keyPair: text("A key pair whose key it takes when it is issued, in place of a new one."),
  validity,
  file,
  ...repeated,
  secret: doc(
    z.union([
      z.strictObject({
        ...secret,
        ...dialled,
        reload: doc(flag, "The kubeconfig names tls.crt, tls.key and ca.crt beside it, which client-go rereads."),
        standalone: doc(flag, "With reload: that kubeconfig is reload.config, and dataKey keeps one that embeds all."),
      }),
      z.literal([false, "false"]),
    ]),
    "The Secret to write, or false for none.",
  ),
  kubeconfig: group("A kubeconfig to write under --cert-dir.", {
    file: text("The file's name."),
    ...dialled,
    withRoot,
  }),
});

const keptSecret = z.strictObject({
  name: text("The Secret's name."),
  seed: doc(flag, "Create it if it is missing, so that the installer makes no CA of its own."),
  trust: doc(pairs, "Data keys, each with the authority whose trusted certificates it holds, the signer first."),
  key: doc(pairs, "Data keys, each with the authority whose signing key it holds."),
  kubeconfig: doc(pairs, "Data keys, each with the component whose kubeconfig it gets when it has no working one."),
  pairs: doc(pairs, "Names, each with the component whose certificate and key go in NAME.crt and NAME.key."),
  empty: list("Data keys that must exist, and may be empty."),
  type: text("Its type, if it has to be created. Default: Opaque."),
});

const installer = z.strictObject({
  vars: doc(varsSchema, "The defaults that other vars get when the var installer names it."),
  labels: doc(pairs, "Labels that it puts on the API's workload."),
  dataKey: text("A data key that its first shared Secret has."),
  instanceLabel: text("The label of that workload which names the instance."),
  instanceSuffix: text("Or what follows the instance in that workload's name."),
  formerKubeconfigs: list("SECRET/KEY of the kubeconfig that some of its releases share in place of the usual ones."),
  ways: list("The ways of rewiring that suit it, the best first."),
  install: text("What to do once a new install is prepared. Without it, the installer must run before migrate."),
  afterwards: text("What to tell the user after each migration."),
  leaves: group("Shared Secrets that the installer would put back, and that are therefore left alone.", {
    labels: doc(pairs, "Their labels."),
    advice: text("How to change them instead."),
    undoAdvice: text("What they need after an undo."),
  }),
  keeps: named(keptSecret, "Its own Secrets that it goes on reading, and all that they are to hold."),
  undo: group("Its layout, for an undo that has no copy of the original to go by.", {
    certificate: text("The component whose kubeconfig all its programs share."),
    sharesCa: doc(pairs, "Authorities that it has no CA for, each with the authority whose CA it uses there."),
    secrets: named(keptSecret, "Its Secrets of certificates and keys, and all that they are to hold."),
    kubeconfigVolume: text("The name of the kubeconfig's volume."),
    mounts: named(
      z.strictObject({
        secret: text("Default: the first of secrets."),
        volume: text("The volume's name. Default: the Secret's."),
        path: text("Default: /etc/karmada/pki."),
      }),
      "For a pattern of programs, where they mount their certificates. The first that fits counts.",
    ),
  }),
});

export const profileSchema = z.strictObject({
  $schema: text("For editors."),
  apiVersion: doc(z.literal("certgen/v1"), "The version of the profile language."),
  kind: doc(z.literal("Profile"), "Always Profile."),
  name: text("Names the install in state. Profiles of one name share their CAs."),
  extends: text("A profile to merge this one over: a path, or a bundled profile.", ["karmada.yaml", "webhook.yaml"]),
  vars: doc(varsSchema, "Vars and their defaults. An empty one must be set."),
  derived: doc(varsSchema, "Vars that follow from others, and that users seldom set."),
  variants: named(
    z.record(z.string(), z.nullable(varsSchema)),
    "For a var, each value that it may have, with the defaults that other vars then get.",
  ),
  defaults: group("What entries get unless they say otherwise.", { cluster, namespace, key, validity, ...metadata }),
  fleet: group("Rules for members.", {
    var: text("The list var that --members-from fills. Default: members."),
    source: group("The objects that stand for members.", {
      cluster,
      apiVersion: text("Their API."),
      kind: text("Their kind."),
      pushField: text("A dotted path in each."),
      pushValue: text("Its value for a member with no agent."),
      endpointField: text("The dotted path of the member's address."),
      proxyField: text("That of the proxy which leads there."),
      proxyHeaderField: text("That of the headers for that proxy."),
      insecureField: text("That of the switch which has the member's certificate go unchecked."),
      tokenFields: list("Those of the Secrets that hold its tokens. The first token can make them all."),
      versionField: text("That of the member's version of Kubernetes."),
    }),
    leftovers: text("What remains of a member that is removed, and how to end it. MEMBER stands for its name."),
    agents: group("How certgen finds members' agents, and moves them in the Secrets that they already read.", {
      var: text("The list var that keeps the members which a rotation has found."),
      component: text("The component that is an agent's certificate."),
      program: text("The base name of an agent's command."),
      flags: group("An agent's flags.", {
        member: text("The one that names its member."),
        kubeconfig: text("The one that names its kubeconfig."),
        context: text("The one that picks a context there."),
      }),
      lease: text("The name of its leader Lease, with * for the member."),
      heartbeats: text("The namespace of the Leases that keep members Ready."),
      server: text("For a member that certgen has never reached: the address that its agent dials."),
      secret: text("For such a member: one of secrets, or NAMESPACE/SECRET/KEY."),
      context: text("For such a member: the context that its agent asks for."),
      refresh: text("How long a member's kubelet takes to refresh a volume.", ["90s"]),
      secrets: entries("Where each way of installing an agent puts its kubeconfig.", {
        name: text("The Secret's name, with * for that of the agent's workload."),
        key: text("Its data key."),
        ownRights: doc(flag, "This installer also binds the agent's own user."),
        needsContext: doc(flag, "The agent asks for a context by name."),
        rewritten: doc(flag, "An upgrade writes the Secret again."),
      }),
      delivery: group("How to have an agent apply objects on its member.", {
        template: text("Of the object that does it. It is given member, name and manifests."),
        condition: text("The condition by which the agent answers."),
        overwrite: doc(pairs, "The annotations that let a manifest replace an object which is there."),
        exists: list("Words of that answer when a manifest without them meets such an object."),
      }),
    }),
    reservedNames: list("Names that no member may have."),
    maxNameLength: doc(z.union([z.string(), z.number()]), "The longest name that a member may have."),
  }),
  users: group("How people and CI systems get a certificate and a binding.", {
    var: text("The list var that holds them. Default: users, which needs no declaration."),
    authority: text("The authority that signs them. Default: the only one."),
    cluster: text("The cluster that gets their bindings."),
    ...dialled,
    withRoot,
  }),
  authorities: named(z.nullable(authority), "The CAs."),
  components: named(component, "One key and certificate each."),
  keyPairs: named(
    z.nullable(
      z.strictObject({
        enabled,
        key,
        file,
        startsAs: text("Another key pair, whose keys this one takes over when it first appears."),
        cluster: text("The cluster in which its tokens lie."),
        tokens: doc(flag, "It signs Kubernetes tokens, so it cannot be ed25519."),
      }),
    ),
    "Keys with no certificate.",
  ),
  secrets: entries("Secrets that belong to no component.", {
    ...repeated,
    ...secret,
    ca: text("Holds this authority's signing certificate and its key."),
    withKey: doc(flag, "With ca: false leaves tls.key empty, and puts the trusted certificates in tls.crt."),
    trust: text("Holds this authority's trusted certificates, and no key."),
    keyPair: text("Holds this key pair."),
    meshed,
  }),
  manifests: entries("Other objects, such as RBAC and trust bundles in ConfigMaps.", {
    ...repeated,
    cluster,
    namespace,
    template,
    dataKey,
    trust: text("The authority whose trusted certificates the template gets as {{ca}}."),
    meshed,
    optional: doc(flag, "Leave it out where the cluster does not serve its kinds, and go on if it is refused."),
    ...metadata,
  }),
  caBundles: entries("Other people's objects whose caBundle is kept filled.", {
    authority: text("The authority whose trusted certificates go there."),
    cluster,
    apiVersion: text("Needed for a kind that Kubernetes does not have built in."),
    kind: text("The objects' kind.", ["ValidatingWebhookConfiguration", "APIService", "CustomResourceDefinition"]),
    namespace,
    names: list("The objects' names."),
    key: text("An entry of a ConfigMap that someone else fills. Only dropped CAs are taken out of it."),
  }),
  workloads: entries("What the programs that mount the Secrets need when one changes.", {
    program: text("The base name of the container's command. Default: the entry's name."),
    rereads: named(
      textOrList,
      "For a component or Secret, what it takes up while it runs: certificate, trust or both.",
    ),
    ignores: named(textOrList, "Likewise, what it mounts and never reads."),
    dataFlag: text("It keeps data in the folder that this flag names.", ["--data-dir"]),
    dataEnv: text("Or in the folder that this variable names."),
    dataPath: text("Or, failing those, in this folder."),
    quorum: doc(flag, "Most of its replicas must be up for any to serve."),
    service: text("What is down while none of its pods serves, in words."),
    serves: text("The component whose certificate it shows on its port."),
    port: doc(z.union([z.string(), z.number()]), "The port on which it serves TLS, also on the pod's loopback."),
    portFlag: text("The flag that sets another port.", ["--secure-port"]),
    health: text("A path on that port that fails while it cannot serve.", ["/readyz"]),
    cluster: text("The profile's cluster whose API it is."),
    flags: named(
      z.string(),
      "For each flag that names a certificate or key: COMPONENT/FILE, or COMPONENT/ for a folder.",
    ),
    configFlag: text("The flag that names a configuration file, which an init container writes.", ["--config-file"]),
    configFiles: named(z.string(), "For each file that such a configuration may name: COMPONENT/FILE."),
    keepsTokens: doc(flag, "It goes on using a push member's old token until it restarts."),
    dropFlags: list("Flags that rewiring and apply --restart take away."),
    kubeconfig: text("The component whose kubeconfig it uses."),
  }),
  rewiring: group("What certgen rewire replaces, and how that is kept up.", {
    secrets: list("The installer's Secrets of certificates and keys, which workloads are moved off."),
    kubeconfigs: list("Its Secrets that hold a kubeconfig."),
    kubeconfigKey: text("The data key of the kubeconfig in those."),
    otherKubeconfigs: list(
      "Further Secrets that hold that kubeconfig, each as SECRET/KEY. They are emptied, not deleted.",
    ),
    jobs: text("The component whose kubeconfig the installer's Jobs get."),
    skipJobs: list("The installer's Jobs that are to do nothing."),
    clients: text("A component with per. A workload that is named like one of its items gets that kubeconfig."),
    carry: text("The Secret that takes over the files of flags whose component is switched off."),
    except: list("Workloads to leave as they are."),
    by: text("How workloads are kept rewired, or how far certgen migrate has come.", [
      "none",
      ...MIGRATION_PHASES,
      ...REWIRING_METHODS,
    ]),
    managedBy: text("The GitOps controller that writes the workloads.", ["none", ...MANAGERS]),
    policyVersion: text("The version of the host's MutatingAdmissionPolicy API.", POLICY_VERSIONS),
    guard: doc(flag, "Have the host refuse a workload that was not rewired."),
    webhook: group("For rewiring by webhook.", {
      url: text("Where the host reaches apply --watch."),
      component: text("The component whose certificate is served there."),
    }),
  }),
  migration: group("What certgen migrate needs to know.", {
    installer: text("Which of the installers made this install."),
    administrator: text("The component as which certgen reaches the install's own API."),
    admits: group("An object that is created as a dry run after each move, to see that the webhooks answer.", {
      apiVersion: text("Its API."),
      kind: text("Its kind, which has no namespace."),
    }),
    optional: doc(pairs, "For a program, the var to make false if no workload runs it."),
    vars: doc(z.partialRecord(z.enum(FINDINGS), z.string()), "For each thing that migrate finds out, the var to set."),
    installers: named(installer, "The installers, in the order in which they are tried."),
  }),
  adopt: group("How older layouts of this install look.", {
    secrets: list("Names of Secrets that only an older layout has."),
    from: named(
      textOrList,
      "For a pattern of components or key pairs, the data keys that served them in older layouts.",
    ),
  }),
  access: entries("The servers that check client certificates, for audit.", {
    authority: text("The authority that it trusts for its clients."),
    component: text("The component whose Secret holds that CA."),
    callers: list("The components that it is meant for; * stands for any text."),
    names: list("The only CNs that it lets in."),
    tokens: text("The key pair whose tokens it accepts."),
    formerly: list("The data keys that held its CA in older layouts."),
  }),
  accept: entries("Findings that audit shows as accepted.", {
    rule: text("The audit rule.", Object.keys(AUDIT_RULES)),
    components: list("Only in these components' Secrets and files; * stands for any text."),
    secrets: list("Only in Secrets, other objects or files of these names."),
    reason: text("Why it stays."),
  }),
  enrollment: group("How members join.", {
    cluster,
    component: text("The component, with each, whose identity a member asks for."),
    server: text("The URL that members dial."),
    signer: text("Default: kubernetes.io/kube-apiserver-client."),
    group: text("The group of a token for any member."),
    memberGroup: text("With :NAME added, the group of a token for one member."),
    template: text("The RBAC that a token needs. It sees {{group}} and {{member}}."),
  }),
  approval: entries("Rules for certgen approve.", {
    cluster,
    signer: text("The signer that a request must name."),
    permission: text("The subresource of certificatesigningrequests that the requester must be allowed to create."),
    role: text("The usages that it must ask for.", ["server", "client", "peer"]),
    cn: text("The CN. One * stands for a name."),
    o: list("Exactly these organizations."),
    sans: list("The only SANs that it may ask for."),
    nodeAddresses: doc(flag, "It may also name the addresses of the Node of that name."),
    self: doc(flag, "The requester must be the CN itself."),
    member: doc(flag, "The name is a member's, and a first approval grants that member's manifests."),
    validity: text("The longest lifetime."),
    authority: text("Also sign, with this authority."),
  }),
  signers: entries("Built-in signers in whose place certgen signs every approved request.", {
    cluster,
    signer: text("The signer's name.", ["kubernetes.io/kube-apiserver-client"]),
    authority: text("The authority that signs."),
    validity: text("The longest lifetime. Default: 1y."),
    identity: text("The component, with a kubeconfig, as which certgen does this work."),
  }),
});
