// What a person means by the name that revoke or history is given.
import { fail } from "../../errors.js";
import { AGENTLESS_MODE, JOINING_MODE } from "../../fleet/modes.js";
import { baseOf } from "../../profile/generations.js";
import { keptSecretsOf, type Spec, userId } from "../../profile/spec.js";
import { isCopyId, type State, trustIn } from "../../state/state.js";
import { quote, some, suggest } from "../../text/words.js";
import { trustNameOf } from "../trust/authority-bindings.js";

/** With the members that hold their own key, of whose certificates state may have none. */
function knownIds({ certificates, members, enrollment, users }: Spec, state: State): string[] {
  const joined = [...members.values()].flatMap(({ name, mode }) =>
    enrollment && mode === JOINING_MODE ? `${enrollment.component}/${name}` : [],
  );
  const past = (state.history ?? []).map((each) => each.name);
  const ids = [...certificates.keys(), ...[...users.listed.keys()].map(userId), ...state.certificates.keys()];
  return [...new Set([...ids, ...joined, ...past])].filter((id) => !isCopyId(id));
}

/** The ids that a name stands for: a component, `component/member`, a member, a Secret, a name in the history, or a CN. */
export function idsNamed(spec: Spec, state: State, name: string): string[] {
  const known = knownIds(spec, state);
  const secrets = spec.outputs.flatMap(({ name: secret, holds }) =>
    secret === name && holds.kind === "certificate" ? holds.certificate.id : [],
  );
  const users = [...spec.certificates.values(), ...(state.history ?? []).map(({ name: id, cn }) => ({ id, cn }))];
  const found = [
    known.filter((id) => id === name),
    known.filter((id) => id.startsWith(`${name}/`)),
    secrets,
    known.filter((id) => id.endsWith(`/${name}`)),
    [...new Set(users.flatMap(({ id, cn }) => (baseOf(cn) === baseOf(name) ? id : [])))],
  ];
  return found.find((ids) => ids.length > 0) ?? [];
}

export function refuseName(spec: Spec, state: State, name: string, more = ""): never {
  const holds = spec.outputs.find((output) => output.kind === "secret" && output.name === name)?.holds;
  const authority = holds && trustNameOf(holds);
  if (authority)
    fail("usage", `${name} holds no key.`, `If an earlier copy held the CA's and has leaked, revoke ${authority}.`);
  const kept = [...spec.certificates.values()].find(
    ({ id, o }) => o.length === 0 && keptSecretsOf(spec, id).includes(name),
  );
  if (spec.rewiring.shared.includes(name))
    fail(
      "usage",
      `${name} is the installer's Secret, whose keys served many components.`,
      [
        ...(kept
          ? [
              `If the copy that has leaked is for ${baseOf(kept.cn)}, revoke ${kept.id}. An earlier copy has another key.`,
            ]
          : []),
        "Only new CAs stop them all. See what that interrupts with: certgen rotate-ca all --auto --dry-run",
      ].join("\n"),
    );
  fail("usage", `There is no component or member ${quote(name)}.`, suggest(name, knownIds(spec, state)) + more);
}

/** The one certificate's id, authority or key pair that this name stands for, if any. */
export function meantBy(spec: Spec, state: State, name: string): string | undefined {
  // An authority may share its name with a component, which is then what is meant.
  if (trustIn(state, name) && !spec.certificates.has(name)) return name;
  const holds = spec.outputs.find((output) => output.kind === "secret" && output.name === name)?.holds;
  if (holds?.kind === "ca" || holds?.kind === "keyPair") return trustNameOf(holds) ?? name;
  const held = idsNamed(spec, state, name);
  const ids = held.length > 0 ? held : [...state.authorities.keys()].filter((each) => each.endsWith(`/${name}`));
  if (ids.length === 0 && spec.members.get(name)?.mode === AGENTLESS_MODE) refusePushMember(name);
  if (ids.length > 1) fail("usage", `${quote(name)} stands for ${some(ids, 4)}.`, "Revoke one at a time.");
  return ids[0];
}

export function refusePushMember(name: string): never {
  fail(
    "usage",
    `${name} is a push member, which has tokens and no certificate.`,
    `Replace them: certgen token push --member ${name} --ttl 24h --force`,
  );
}
