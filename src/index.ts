// The library.
export {
  adopt,
  apply,
  approve,
  audit,
  createToken,
  diff,
  generate,
  join,
  migrate,
  rotateCa,
  watch,
} from "./api/calls.js";
export type * from "./api/options.js";
export type { Clock } from "./clock.js";
export type { AdoptedTrust, AdoptReport, DroppedNames } from "./plan/adoption/types.js";
export type { Decision } from "./pipeline/csr/decision.js";
export type { Access, AuditCredential, AuditReport, AuditWorkload, Finding, Severity } from "./commands/audit/types.js";
export type { RotateReport, RotationStatus } from "./pipeline/rotation/types.js";
export type { MigrateReport } from "./commands/migrate/types.js";
export type { CreatedToken } from "./commands/token.js";
export { CertgenError, type ErrorCode } from "./errors.js";
export type { Stage } from "./state/stage-names.js";
export type {
  Action,
  CertificatePlan,
  ClusterStatus,
  GenerateReport,
  ObjectPlan,
  Interruption,
  Reason,
  Reload,
  ReasonCode,
  Report,
  Restart,
  SecretPlan,
} from "./report/report.js";
export type { Activity, Notice } from "./text/logger.js";
export type { CryptoKeys, GivenCryptoKey } from "./keys/crypto-keys.js";
export { history, pushTokens, readmit, revoke, status } from "./api/calls.js";
export type { ReadmitReport } from "./commands/readmit.js";
export type { MovedAgent } from "./plan/fleet/agents.js";
export type { MemberStatus } from "./plan/fleet/status.js";
export type { HistoryEntry, HistoryReport } from "./commands/history.js";
export type { RevokeReport, Trial } from "./commands/revoke/types.js";
export type { AuthorityStatus, StatusReport } from "./commands/status.js";
export type { PushToken } from "./pipeline/push-tokens.js";
export { addUser, listUsers, removeUser, userKubeconfig } from "./api/calls.js";
export type { AddUserReport } from "./commands/user/add.js";
export type { UserKubeconfig } from "./commands/user/show.js";
export type { UserStatus } from "./plan/users/status.js";
export type { Holder, Holders } from "./report/holders.js";
export { acceptCas, cancelCaRequest, requestCas } from "./api/calls.js";
export type { AcceptedCa, AcceptReport } from "./commands/ca/accept.js";
export type { CancelReport, CaRequestFile } from "./commands/ca/request.js";
export type { WantedSignature } from "./plan/trust/requests.js";
