// What the checks of a gate are given.
import type { MemberList } from "../../fleet/list-members.js";
import type { Survey } from "../../inventory/inventory.js";
import type { Transport } from "../../kube/transport.js";
import type { State } from "../../state/state.js";
import type { Facts } from "../facts.js";

/** What the gate needs to know beyond the survey. */
export interface GateFacts extends Pick<Facts, "spec" | "now" | "command"> {
  readonly state: State;
  readonly survey: Survey;
  /** The authorities and key pairs that are about to move on. */
  readonly names: readonly string[];
  /** Members that cannot be seen, and that the user has confirmed. */
  readonly confirmed: readonly string[];
  /** Between stages that a person runs, a warning can be acted on. Under --auto it comes too late. */
  readonly unattended: boolean;
  /** For each live cluster, the CAs that we check it with and the certificate that we show it. */
  readonly ownCredentials: ReadonlyMap<string, ReturnType<Transport["ownCertificates"]>>;
  readonly memberList: MemberList;
}
