// One table of options for each command. Its flags, its help, the checks, the library's types and what a printed
// command repeats all follow from it. A flag is its option's name with dashes.
import type { OptionTable } from "./check-options.js";
import {
  asDuration,
  asNames,
  asPlace,
  asRefused,
  asSignal,
  asStage,
  asSwitch,
  asText,
  asTextPairs,
  asTexts,
} from "./readers.js";
import { COMMON, DRY_RUN, FILES, HEADINGS, RECIPIENT, SOURCES } from "./shared-options.js";

const WRITING = { ...COMMON, ...FILES, ageRecipient: RECIPIENT, dryRun: DRY_RUN } as const;
/** These write manifests only if a folder is named. */
const LIVE = { ...WRITING, outDir: { ...FILES.outDir, help: "also write manifests here" } } as const;

const RENEW = {
  read: asNames,
  value: "<name>",
  help: "reissue a component, Secret, member or intermediate CA now, or all",
} as const;
const CONFIRM = { read: asNames, alias: "confirmMembers", value: "<name>" } as const;
const LEAVE = {
  read: asNames,
  value: "<name>",
  help: "go on without this member, which certgen readmit brings back later",
} as const;
const WAIT = {
  read: asSwitch,
  help: "stop once the users have new kubeconfigs to hand out, and their old ones still work",
} as const;
const MEMBER = { read: asText, value: "<name>" } as const;
const DURATION = { read: asDuration, value: "<duration>" } as const;
const RECORD = { read: asPlace, value: "<file>", heading: HEADINGS.state } as const;
const JUDGING = {
  ...COMMON,
  ...SOURCES,
  record: { ...RECORD, help: "read this file of --record in place of state" },
  at: { ...COMMON.at, help: "judge as of this date" },
} as const;

export const GENERATE = {
  ...WRITING,
  ...SOURCES,
  renew: RENEW,
  timeout: { ...DURATION, help: "how long to wait for a cluster's signer (default: 2m)" },
  /** false leaves unchanged RBAC and other objects out of the report, which is quicker for a large fleet. */
  listUnchanged: { read: asSwitch },
} as const;

export const DIFF = {
  ...JUDGING,
  certDir: {
    read: asPlace,
    value: "<dir>",
    heading: HEADINGS.reading,
    help: "also compare the PEM files and kubeconfigs here",
  },
} as const;

export const AUDIT = {
  ...JUDGING,
  namespace: {
    read: asNames,
    alias: "namespaces",
    short: "-n",
    value: "<name>",
    help: "of live clusters, read only this namespace",
  },
} as const;

export const ADOPT = {
  ...COMMON,
  ...SOURCES,
  ageRecipient: RECIPIENT,
  map: {
    read: asTextPairs,
    value: "<authority=secret/key>",
    help: "where an authority's CA, or a key pair's key, lies",
  },
  newCa: { read: asNames, value: "<name|missing>", help: "make a new CA; all that use it must restart together" },
  trustOnly: { read: asNames, value: "<name|missing>", help: "keep a CA without its key, for rotate-ca to move off" },
  record: { ...RECORD, help: "take the vars from this record" },
  dryRun: { ...DRY_RUN, help: "say what would be adopted, and write nothing" },
} as const;

export const MIGRATE = {
  ...LIVE,
  cluster: { ...COMMON.cluster, isHidden: true, read: asRefused("A migration is of the whole install.") },
  rotate: { read: asSwitch, help: "then replace the installer's CAs and keys, so that its shared key stops working" },
  waitForUsers: WAIT,
  undo: { read: asSwitch, help: "give the install back to its installer, on its shared Secrets" },
  new: { read: asSwitch, help: "nothing is installed yet: prepare for the installer that the vars name" },
  confirmMember: {
    ...CONFIRM,
    help: "in a rotation: confirm that a member which certgen cannot reach has the last stage",
  },
  leaveBehind: LEAVE,
  timeout: { ...DURATION, help: "how long to wait for one workload before it is put back (default: 5m)" },
} as const;

export const APPLY = {
  ...LIVE,
  renew: RENEW,
  prune: { read: asSwitch, help: "delete what certgen wrote and the profile no longer lists" },
  restart: { read: asSwitch, help: "have the workloads use what changed: reload those that can, and restart the rest" },
} as const;

const heading = HEADINGS.watch;

export const WATCH = {
  ...APPLY,
  signal: { read: asSignal, required: "Pass the AbortSignal that ends the watcher." },
  sign: { read: asSwitch, heading, help: "sign approved certificate requests, for the profile's signers" },
  approve: { read: asSwitch, heading, help: "approve requests by the profile's rules too" },
  pushTokens: { read: asSwitch, heading, help: "renew the tokens that token push has put in" },
  listen: { read: asText, value: "<host:port>", heading, help: "serve /healthz, /readyz and /metrics" },
  webhookListen: { read: asText, value: "<host:port>", heading, help: "serve the webhook that rewires workloads" },
  interval: { ...DURATION, heading, help: "the longest time between rounds (default: 1m)" },
  lease: {
    read: asText,
    value: "<namespace/name>",
    heading,
    help: "elect one leader (default: beside a secret:// state)",
  },
  leaseDuration: { ...DURATION, heading, help: "how long a silent leader keeps the Lease (default: 15s)" },
} as const;

export const ROTATE_CA = {
  ...WRITING,
  ...SOURCES,
  /** An authority, a key pair, or `all`. */
  name: { read: asText, required: "Name an authority, a key pair, or all." },
  stage: { read: asStage, value: "<stage>", help: "run one stage, and render its output" },
  auto: { read: asSwitch, help: "run every stage on live clusters, applying and restarting" },
  waitForUsers: WAIT,
  abort: { read: asSwitch, help: "go back; possible until drop" },
  confirmMember: { ...CONFIRM, help: "confirm that a member which certgen cannot reach has the last stage" },
  leaveBehind: LEAVE,
  force: { read: asSwitch, help: "go on although something lags" },
} as const;

export const REVOKE = {
  ...LIVE,
  /** A component, a member, a user, a Secret, an authority or a key pair. */
  name: { read: asText, required: "Name a component or a member." },
  cluster: { ...COMMON.cluster, isHidden: true, read: asRefused("A revocation finds its own clusters.") },
  auto: { read: asSwitch, help: "also run a rotation, if nothing less will do" },
  check: { read: asSwitch, help: "take no step, and only prove that the earlier credentials are locked out" },
  confirmMember: { ...CONFIRM, help: "confirm that a member which certgen cannot reach uses its new Secret" },
  leaveBehind: LEAVE,
} as const;

export const READMIT = {
  ...COMMON,
  name: { read: asText, required: "Name a member." },
  cluster: { ...COMMON.cluster, isHidden: true, read: asRefused("It finds its own clusters.") },
  print: { read: asSwitch, help: "print the agent's Secret, with its key, for someone to apply on the member" },
  timeout: { ...DURATION, help: "how long to wait for the agent (default: 5m)" },
} as const;

export const USER_LIST = {
  ...COMMON,
  cluster: { ...COMMON.cluster, isHidden: true, read: asRefused("The profile says where its users belong.") },
} as const;
const ONE_USER = { ...USER_LIST, name: { read: asText, required: "Name a user." } } as const;

export const USER_ADD = {
  ...ONE_USER,
  role: { read: asText, value: "<name>", help: "the ClusterRole to bind; without it, the user is renewed as it is" },
  namespace: { ...AUDIT.namespace, help: "bind it only here (default: in the whole cluster)" },
  ttl: { read: asText, value: "<duration>", help: "how long the certificate lasts (default: 90d)" },
  csr: { read: asText, value: "<file>", help: "sign the key of this request, which stays with its owner" },
  autoRenew: { read: asSwitch, help: "have apply renew it, like a component's" },
  timeout: GENERATE.timeout,
  dryRun: DRY_RUN,
} as const;

export const USER_KUBECONFIG = {
  ...ONE_USER,
  server: { read: asText, value: "<url>", help: "the address to dial, in place of the profile's" },
} as const;

export const USER_REMOVE = { ...ONE_USER, dryRun: DRY_RUN } as const;

const OF_CAS = {
  ...COMMON,
  cluster: { ...COMMON.cluster, isHidden: true, read: asRefused("A CA is of the whole install.") },
} as const;

export const CA_REQUEST = {
  ...OF_CAS,
  ageRecipient: RECIPIENT,
  /** Only these authorities, due or not. */
  name: { read: asNames },
  dir: { read: asText, required: "Pass --dir DIR.", value: "<dir>", help: "where to write NAME.csr" },
} as const;

export const CA_ACCEPT = {
  ...OF_CAS,
  file: { read: asTexts, alias: "files", required: "Name the files of the answers." },
  root: { read: asText, value: "<file>", help: "the root that every chain must end in" },
  dryRun: { ...DRY_RUN, help: "check the answers, and store nothing" },
} as const;

export const CA_CANCEL = { ...OF_CAS, name: { read: asText, required: "Name an authority, or all." } } as const;

export const STATUS = { ...COMMON, ...SOURCES } as const;

export const HISTORY = {
  ...COMMON,
  /** Only this component, member or Secret. */
  name: { read: asText },
} as const;

export const REWIRE = {
  ...COMMON,
  except: { read: asNames, value: "<name>", help: "leave this workload as it is" },
  patches: { read: asSwitch, help: "print only the changes, as kustomize patches" },
  policy: { read: asText, value: "<v1|v1beta1>", help: "print admission policies that do the same in a cluster" },
} as const;

export const STATE_MOVE = {
  ...COMMON,
  to: { read: asText, required: "Pass --to.", value: "<place>", help: "a folder, or secret://NAMESPACE/NAME" },
} as const;

export const STATE_BACKUP = { ...COMMON, file: { read: asText, required: "Name the backup's file." } } as const;

export const TOKEN_LIST = { ...COMMON, member: { ...MEMBER, help: "only this member's" } } as const;
export const TOKEN_DELETE = { ...COMMON, member: { ...MEMBER, help: "all of this member's" } } as const;

export const TOKEN_CREATE = {
  ...COMMON,
  member: { ...MEMBER, help: "a token that obtains this member's identity and no other" },
  ttl: { ...DURATION, help: "how long it lasts (default: 24h)" },
} as const;

export const TOKEN_PUSH = {
  ...COMMON,
  member: { ...MEMBER, help: "only this member" },
  ttl: { ...DURATION, help: "how long they last; needed to replace tokens that never expire" },
  pull: { read: asSwitch, help: "also those of members that have an agent" },
  force: { read: asSwitch, help: "renew them although they are not due" },
  timeout: { ...DURATION, help: "how long to wait for one workload to restart (default: 5m)" },
  dryRun: DRY_RUN,
} as const;

export const JOIN = {
  ...WRITING,
  member: { ...MEMBER, required: "Pass --member NAME.", help: "this member's name" },
  user: {
    read: asText,
    value: "<name>",
    help: "its user name since it was revoked, as token create prints it; remembered",
  },
  server: { read: asText, value: "<url>", help: "the control plane; remembered" },
  token: { read: asText, value: "<token>", help: "for the first time (default: CERTGEN_TOKEN)" },
  caHash: { read: asNames, alias: "caHashes", value: "<sha256:hex>", help: "for the first time: the CA's pinned key" },
  renew: { read: asSwitch, help: "renew now" },
  restart: { read: asSwitch, help: "when applying: roll the workloads that mount the Secret" },
  timeout: { ...DURATION, help: "how long to wait for approval (default: 2m)" },
} as const;

export const JOIN_WATCH = {
  ...JOIN,
  signal: WATCH.signal,
  interval: { ...WATCH.interval, help: "how often to look for a rotation (default: 1m)" },
} as const;

export const APPROVE = {
  ...COMMON,
  dryRun: { ...DRY_RUN, help: "say what would become of each request, and why" },
  signOnly: { read: asSwitch, help: "sign what others have approved, and approve nothing" },
} as const;

/** The commands that a message may advise, by their first word. With none, it is generate. */
export const ADVISED: Readonly<Record<string, OptionTable | undefined>> = {
  adopt: ADOPT,
  apply: APPLY,
  diff: DIFF,
  migrate: MIGRATE,
  readmit: READMIT,
  revoke: REVOKE,
  rewire: REWIRE,
  "rotate-ca": ROTATE_CA,
};
