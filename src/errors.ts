/** Stable names for what can go wrong. A later release may add more. */
export type ErrorCode =
  | "usage"
  | "file"
  | "syntax"
  | "limit"
  | "profile"
  | "var"
  | "template"
  | "ca-invalid"
  | "ca-expired"
  | "ca-key-mismatch"
  | "ca-key-missing"
  | "ca-changed"
  | "key-store"
  | "name-constraints"
  | "verification"
  | "state-missing"
  | "state-exists"
  | "state-damaged"
  | "state-newer"
  | "state-stale"
  | "state-busy"
  | "state-encrypted"
  | "foreign-file"
  | "source"
  | "adoption"
  | "cluster"
  | "rotation"
  | "signer"
  | "token"
  | "discovery";

export interface Fault {
  readonly code: ErrorCode;
  readonly message: string;
  /** What the user can do about it. */
  readonly remedy: string;
  /** A file and line, a flag or an object. */
  readonly where?: string | undefined;
}

/** A URL may hold a password, or a token in the place of a user's name. */
export function withoutUserInfo(text: string): string {
  return text.replace(/:\/\/(?:[^\s/:@]{0,256}:(?!\d+\/)\S{0,4096}|[^\s/?#]{0,4096})@/g, "://");
}

/** A key pasted where a path or a name belongs would otherwise come back in the complaint about it. */
export function withoutKeys(text: string): string {
  return withoutUserInfo(text)
    .replace(/\bpin-value=[^\s;&"]*/g, "pin-value=…")
    .replace(
      /AGE-SECRET-KEY-\S+|-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[^]*?-----END [A-Z ]*-----|[\w+/=\\\s]*)|\b[a-z0-9]{6}\.[a-z0-9]{16}\b(?![.-])|LS0tLS1CRUdJT[\w+/=]+/g,
      "(a key, not shown)",
    );
}

/** The one error that certgen throws on purpose. Its text never holds key bytes. */
export class CertgenError extends Error {
  override readonly name = "CertgenError";
  readonly code: ErrorCode;
  readonly remedy: string;
  readonly where: string | undefined;

  constructor(fault: Fault) {
    super(withoutKeys(fault.where === undefined ? fault.message : `${fault.where}: ${fault.message}`));
    this.code = fault.code;
    this.remedy = withoutKeys(fault.remedy);
    this.where = fault.where && withoutKeys(fault.where);
  }
}

/** Throws a CertgenError; being an expression, it can follow `??`. */
export function fail(code: ErrorCode, message: string, remedy: string, where?: string): never {
  throw new CertgenError({ code, message, remedy, where });
}

export function errno(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}

/** An error and its remedy on one line, for reports that go on after it. */
export function explain(error: unknown): string {
  if (error instanceof CertgenError) return `${error.message} ${error.remedy}`.replaceAll("\n", " ");
  return error instanceof Error ? error.message : String(error);
}

/** For a `catch` that goes on only after a CertgenError. */
export function explainOrRethrow(error: unknown): string {
  if (!(error instanceof CertgenError)) throw error;
  return explain(error);
}
