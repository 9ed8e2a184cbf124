import { CertgenError } from "../errors.js";

/** Undefined if it throws. */
export function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

/** Undefined if it throws a CertgenError. Any other error is a fault in certgen, and is thrown on. */
export function unlessRefused<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (error instanceof CertgenError) return undefined;
    throw error;
  }
}
