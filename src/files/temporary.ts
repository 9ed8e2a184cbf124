// The name under which a file lies until it is whole.

/** Only the lock's holder writes, so one suffix will do, and what a killed run left is known by it. */
export const TEMPORARY = ".certgen-tmp";
