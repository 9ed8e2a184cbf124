// The options of the library's calls. Each flag of a command is an option under its name in camel case. A flag that
// can be repeated takes one value or a list, and some also have a plural spelling.
import type { Given } from "./check-options.js";
import type * as tables from "./command-options.js";
import type { COMMON, SOURCES } from "./shared-options.js";

export type InstallOptions = Given<typeof COMMON>;
export type ClusterOptions = InstallOptions;
export type SourceOptions = Given<typeof COMMON & typeof SOURCES>;
export type FileOptions = Pick<
  GenerateOptions,
  "outDir" | "certDir" | "certFiles" | "certLayout" | "record" | "stateOnly" | "dryRun"
>;

export type GenerateOptions = Given<typeof tables.GENERATE>;
export type DiffOptions = Given<typeof tables.DIFF>;
export type AdoptOptions = Given<typeof tables.ADOPT>;
/** With a profile, the audit also knows who should reach what. */
export type AuditOptions = Given<typeof tables.AUDIT>;
/** It writes manifests only if `outDir` is given. */
export type ApplyOptions = Given<typeof tables.APPLY>;
export type WatchOptions = Given<typeof tables.WATCH>;
/** With none of `stage`, `auto` and `abort`, it only says where the rotation stands. */
export type RotateOptions = Given<typeof tables.ROTATE_CA>;
export type MigrateOptions = Given<typeof tables.MIGRATE>;
export type TokenOptions = Given<typeof tables.TOKEN_CREATE>;
export type PushTokenOptions = Given<typeof tables.TOKEN_PUSH>;
/** With a kubeconfig or a context it applies to the member. Otherwise it writes to the output. */
export type JoinOptions = Given<typeof tables.JOIN>;
export type ApproveOptions = Given<typeof tables.APPROVE>;
export type HistoryOptions = Given<typeof tables.HISTORY>;
export type StatusOptions = Given<typeof tables.STATUS>;
export type ReadmitOptions = Given<typeof tables.READMIT>;
export type RevokeOptions = Given<typeof tables.REVOKE>;
export type AddUserOptions = Given<typeof tables.USER_ADD>;
export type UserKubeconfigOptions = Given<typeof tables.USER_KUBECONFIG>;
export type RemoveUserOptions = Given<typeof tables.USER_REMOVE>;
export type RequestCasOptions = Given<typeof tables.CA_REQUEST>;
export type AcceptCasOptions = Given<typeof tables.CA_ACCEPT>;
export type CancelCaRequestOptions = Given<typeof tables.CA_CANCEL>;
