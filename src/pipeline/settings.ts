// What every command is given, whatever its own options.
import type { Clock } from "../clock.js";
import { KeyStores } from "../keys/stores.js";
import type { Connections } from "../kube/connections.js";
import type { VarEdits } from "../profile/vars.js";
import type { CommandLine } from "../text/command-line.js";
import type { Logger } from "../text/logger.js";

/** Which install a command is about, and how it reaches the world. */
export interface Settings {
  readonly profile: string;
  /** For a watcher that was given no profile: asked at each round, since a person may switch the install to another. */
  readonly findProfile?: (() => Promise<string>) | undefined;
  readonly state: string | undefined;
  readonly ageKeyFile: string | undefined;
  /** If any, the age recipients that replace those in state. */
  readonly recipients: readonly string[];
  readonly edits: VarEdits;
  readonly membersFrom: string | undefined;
  /** If any, the only clusters to work on. */
  readonly only: readonly string[];
  /** The time to judge at, if that is not the clock's. */
  readonly at: number | undefined;
  readonly clock: Clock;
  readonly log: Logger;
  readonly connections: Connections;
  readonly keys: KeyStores;
  readonly command: CommandLine;
}
