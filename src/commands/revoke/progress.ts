// What state keeps of a revocation that has begun, so that a later run can finish it.
import { rotationsFor } from "../../plan/revocation/method.js";
import { baseOf } from "../../profile/generations.js";
import { isForHosts } from "../../profile/spec.js";
import { type Proofs, withProofs } from "../../state/history.js";
import { damaged, type Revocation, type State } from "../../state/state.js";
import type { RevokeContext } from "./context.js";

/** Format 2 at first did not say. By hand, the last step is the run that finds the CA dropped. */
function hasStepsLeft(
  { spec }: RevokeContext,
  state: State,
  { isOpen, successor, distrusted = [] }: Revocation,
): boolean {
  const generation = successor === undefined ? undefined : state.generations?.[baseOf(successor)];
  const isRenaming = successor !== undefined && (generation?.current !== successor || generation.also !== undefined);
  return isOpen ?? (isRenaming || isForHosts(spec) || rotationsFor(state, distrusted).length > 0);
}

/**
 * The revocation that this run goes on with. One that only failed its proof is over, and must not absorb the next. Nor
 * does it go on with a new user whose certificate has been replaced since, as that one would go on working.
 */
export function unfinishedRevocation(given: RevokeContext, state: State): Revocation | undefined {
  const { name } = given.target;
  const begun = state.revocations?.[name];
  if (begun === undefined || !hasStepsLeft(given, state, begun)) return undefined;
  const held = state.history?.filter((each) => each.name === name && each.cn === begun.successor) ?? [];
  // The first that a member is signed for is in the history at once, and a rotation replaces one by itself.
  const isReplaced = held.length > (given.target.keyHolder === "member" ? 1 : 0) && begun.distrusted === undefined;
  return isReplaced ? undefined : begun;
}

function withRevocation(state: State, name: string, revocation: Revocation | undefined): State {
  const others = Object.entries(state.revocations ?? {}).filter(([each]) => each !== name);
  const all = [...others, ...(revocation ? [[name, revocation] as const] : [])];
  return { ...state, revocations: all.length > 0 ? Object.fromEntries(all) : undefined };
}

function store({ install }: RevokeContext, next: (state: State) => State): Promise<State> {
  const notes = ({ revocations, history }: State): string => JSON.stringify([revocations, history]);
  return install.update(({ before = damaged("it is gone") }) => {
    const after = next(before);
    return notes(after) === notes(before) ? before : after;
  });
}

/** Gives the revocation to carry out: that of an earlier run or of another, with any CA that this one adds. */
export async function beginRevocation(given: RevokeContext, wanted: Revocation): Promise<Revocation> {
  const { name } = given.target;
  const { revocations } = await store(given, (state) => {
    const begun = unfinishedRevocation(given, state);
    const distrusted = [...new Set([...(begun?.distrusted ?? []), ...(wanted.distrusted ?? [])])];
    return withRevocation(state, name, {
      old: begun ? begun.old : wanted.old,
      successor: begun?.successor ?? wanted.successor,
      distrusted: distrusted.length > 0 ? distrusted : undefined,
      isOpen: true,
    });
  });
  return revocations?.[name] ?? wanted;
}

/** Every step was taken. Without its proof it stays on record, and one that was proved before goes back on it. */
export async function concludeRevocation(given: RevokeContext, isProved: boolean, proofs: Proofs): Promise<void> {
  const { spec, now, target, request } = given;
  await store(given, (before) => {
    const begun = before.revocations?.[target.name];
    const state = withProofs(before, spec, proofs, now);
    if (isProved) return withRevocation(state, target.name, undefined);
    const hasFailed = begun ? !request.check : proofs.disproved.length > 0;
    return hasFailed ? withRevocation(state, target.name, { ...begun, isOpen: false }) : state;
  });
}
