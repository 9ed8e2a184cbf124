// The library: the calls behind the commands. Each loads what it needs when it is first used.
export { CertgenError, type ErrorCode } from "./errors.js";
export { generate, type GenerateOptions } from "./install/generate.js";
export type { GenerateReport } from "./install/generate-report.js";
export type { InstallOptions, Notice } from "./install/open.js";
export type {
  Action,
  ClusterStatus,
  ObjectPlan,
  Reason,
  ReasonCode,
  Report,
  Restart,
  SecretPlan,
} from "./plan/report.js";
