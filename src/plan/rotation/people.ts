// What a rotation leaves to people: the kubeconfigs that they hold.
import type { Spec } from "../../profile/spec.js";
import type { State } from "../../state/state.js";
import type { CommandLine } from "../../text/command-line.js";
import { some } from "../../text/words.js";
import { userStatuses } from "../users/status.js";

/** The files of those that a rotation of these authorities ends. */
export function peoplesKubeconfigs(spec: Spec, names: readonly string[]): string[] {
  return [...spec.certificates.values()].flatMap(({ id, kubeconfig }) =>
    kubeconfig && !spec.signers.some(({ identity }) => identity === id) && names.includes(kubeconfig.trust)
      ? kubeconfig.file
      : [],
  );
}

function activeUsers(spec: Spec, state: State, now: number): string[] {
  return userStatuses(spec, state, now).flatMap((user) => (user.state === "active" ? user.name : []));
}

interface People {
  readonly spec: Spec;
  readonly state: State;
  readonly now: number;
  readonly command: CommandLine;
}

/** Once the users' certificates are from the new CA of one of these authorities. */
export function handOutSteps({ spec, state, now, command }: People, names: readonly string[]): string[] {
  if (!names.includes(spec.users.authority ?? "")) return [];
  const users = activeUsers(spec, state, now);
  const advise = (...words: string[]): string => command(["user", ...words], { bare: true });
  if (users.length > 0)
    return [
      `Give ${some(users, 20)} the new kubeconfig: ${advise("kubeconfig", users.length > 1 ? "NAME" : users.join())}`,
    ];
  return peoplesKubeconfigs(spec, names).length > 0
    ? [`Give each person and CI system a key of their own: ${advise("add", "NAME", "--role", "ROLE")}`]
    : [];
}

/** For a rotation that has stopped for the users. `again` goes on with it. */
export function waitingSteps(people: People, again: string): string[] {
  const files = peoplesKubeconfigs(people.spec, [people.spec.users.authority ?? ""]);
  return [
    "The rotation waits, and every old kubeconfig still works. Those that certgen user kubeconfig prints from now on outlast it.",
    ...handOutSteps(people, [people.spec.users.authority ?? ""]),
    ...(files.length > 0
      ? [`The wait does not cover ${some(files)}. Each is replaced when the rotation goes on.`]
      : []),
    `Once they have them: ${again}`,
  ];
}

/** For a stage that a person ran. */
export function stageWarnings(
  { spec, state, now, command }: People,
  names: readonly string[],
  stage: string | undefined,
): string[] {
  const { authority = "" } = spec.users;
  const isConcerned =
    peoplesKubeconfigs(spec, names).length > 0 ||
    (names.includes(authority) && activeUsers(spec, state, now).length > 0);
  if (!isConcerned || (stage !== "trust" && stage !== "issue")) return [];
  if (stage === "issue")
    return [
      "Client certificates that people hold stop working at the next stage, and kubeconfigs that trust only the old CA once this one is applied.",
    ];
  const early = command(["rotate-ca", authority, "--stage", "issue", "--wait-for-users"], {
    stored: true,
    needsSource: true,
  });
  return [
    `Kubeconfigs that people hold trust only the old CA, and stop working at the next stage.${names.includes(authority) ? ` To have the users' new ones before then, apply this stage, and run: ${early}` : ""}`,
  ];
}
