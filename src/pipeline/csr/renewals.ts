// A rotation that waits for members to renew answers their requests itself, so that it needs no second process.
import { explainOrRethrow } from "../../errors.js";
import { CSR_KIND } from "../../issuers/cluster-signer.js";
import type { Install } from "../install.js";
import { decideAll } from "./decide.js";
import { openSessions } from "./sessions.js";

/** It approves only renewals, which grant nothing. */
export async function answerRenewals(install: Install): Promise<void> {
  const { warn, tell } = install.log;
  try {
    for (const session of await openSessions(install, { approves: true })) {
      const rules = session.rules.filter(({ self }) => self);
      for (const { name, decision, reason } of await decideAll({ ...session, rules }, await session.api.list(CSR_KIND)))
        if (decision !== "ignored") (decision === "error" ? warn : tell)(`${decision} ${name}: ${reason}`);
    }
  } catch (error) {
    warn(`Members' requests were not answered: ${explainOrRethrow(error)}`);
  }
}
