// The options that several commands share. A printed command repeats those of the run that prints it, in this order.
import type { Activity, Notice } from "../text/logger.js";
import type { Checked } from "./check-options.js";
import {
  asCallback,
  asClock,
  asCount,
  asCryptoKeys,
  asDuration,
  asItems,
  asLayout,
  asNames,
  asPlace,
  asSignal,
  asSwitch,
  asText,
  asTexts,
  asTime,
  asVars,
} from "./readers.js";

/** The headings of help, in its order. */
export const HEADINGS = {
  vars: "Profile and vars:",
  state: "State:",
  writing: "Files to write:",
  reading: "Files to read:",
  clusters: "Clusters:",
  watch: "With --watch:",
} as const;
const { vars, state, writing, reading, clusters } = HEADINGS;

/** Which install, and the way to its clusters. */
export const PLACE = {
  profile: {
    read: asText,
    value: "<file>",
    heading: vars,
    help: "a file, or a bundled profile; needed only until there is state",
  },
  state: {
    read: asText,
    value: "<place>",
    heading: state,
    help: "a folder (default: .certgen), or secret://NAMESPACE/NAME",
  },
  ageKeyFile: { read: asText, value: "<file>", heading: state, help: "the age identity that opens encrypted state" },
  cluster: { read: asTexts, alias: "clusters", value: "<name>", heading: clusters, help: "only this cluster" },
  kubeconfig: {
    read: asTexts,
    alias: "kubeconfigs",
    value: "<file>",
    heading: clusters,
    help: "reach live clusters through this file",
  },
  context: {
    read: asTexts,
    alias: "contexts",
    value: "<[cluster=]context>",
    heading: clusters,
    help: "the context of a cluster, if it is not the cluster's name",
  },
  requestTimeout: {
    read: asDuration,
    value: "<duration>",
    heading: clusters,
    help: "the deadline of one call (default: 15s)",
  },
  concurrency: {
    read: asCount,
    value: "<number>",
    heading: clusters,
    help: "how many clusters to work on at once (default: 32)",
  },
} as const;

export const DRY_RUN = { read: asSwitch, help: "say what would happen, and write nothing" } as const;

export const FILES = {
  stateOnly: { read: asSwitch, heading: writing, help: "write no manifests" },
  outDir: { read: asText, value: "<dir>", heading: writing, help: "where manifests go (default: out)" },
  certDir: {
    read: asPlace,
    value: "<dir>",
    heading: writing,
    help: "also write PEM files and kubeconfigs here, from now on",
    negated: "stop keeping that folder up to date",
  },
  certFiles: {
    read: asNames,
    value: "<name>",
    heading: writing,
    help: "only these there: files, patterns, components or members",
  },
  certLayout: { read: asLayout, value: "<layout>", heading: writing, help: "members gives each member a folder there" },
  record: {
    read: asPlace,
    value: "<file>",
    heading: state,
    help: "also write a copy of state without its keys here, from now on",
    negated: "stop keeping that file up to date",
  },
  timeout: { read: asDuration, value: "<duration>", help: "how long to wait for one rollout (default: 5m)" },
} as const;

export const SOURCES = {
  against: {
    read: asTexts,
    value: "<file|dir|->",
    heading: reading,
    help: "existing manifests, PEM files or kubeconfigs",
  },
  allowEmpty: { read: asSwitch, heading: reading, help: "accept an empty list on stdin" },
  passphraseEnv: {
    read: asText,
    value: "<name>",
    heading: reading,
    help: "the variable that opens encrypted keys and PKCS#12 files",
  },
  passphraseFile: { read: asText, value: "<file>", heading: reading, help: "or the file whose first line does" },
} as const;

/** What state remembers once it is given. */
export const VARS = {
  set: {
    read: asVars,
    value: "<name=value>",
    heading: vars,
    help: "set a var, which state remembers; a list takes commas",
  },
  values: { read: asTexts, value: "<file>", heading: vars, help: "set vars from a YAML or JSON file" },
  unset: { read: asTexts, value: "<name>", heading: vars, help: "drop a stored var" },
  add: { read: asItems, value: "<name=item>", heading: vars, help: "add to a list var" },
  remove: { read: asItems, value: "<name=item>", heading: vars, help: "remove from a list var" },
  membersFrom: {
    read: asText,
    value: "<file|cluster>",
    heading: vars,
    help: "take the members from a file, or add those of the cluster",
  },
  ageRecipient: { read: asNames, alias: "ageRecipients", value: "<key>", heading: state },
} as const;

/** For the commands that store state. */
export const RECIPIENT = { ...VARS.ageRecipient, help: "encrypt state to exactly these recipients" } as const;

/** What every call takes. */
export const COMMON = {
  ...PLACE,
  ...VARS,
  /** What errors call the source of `set`. Default `--set`. */
  setBy: { read: asText },
  /** The time to act or judge at. Default: the clock's. */
  at: { read: asTime, alias: "now", value: "<date>" },
  /** What waiting and a watcher go by. Default: the system's. */
  clock: { read: asClock },
  /** The keys that the profile names as `webcrypto:NAME`. */
  cryptoKeys: { read: asCryptoKeys },
  /** Let the current context serve the default cluster, as it does one named `default`. */
  currentContext: { read: asSwitch },
  /** Receives what the command prints on stderr. */
  onNotice: { read: asCallback<(notice: Notice) => void>() },
  /** Receives each step of a long run, and what it waits for. */
  onActivity: { read: asCallback<(activity: Activity) => void>() },
  onProgress: { read: asCallback<(done: number, total: number) => void>() },
  /** Ends waiting. */
  signal: { read: asSignal },
} as const;

/** The checked options of any call, as far as they are shared. */
export type SharedOptions = Partial<Checked<typeof COMMON & typeof FILES & typeof SOURCES>>;
