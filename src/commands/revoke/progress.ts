// What state keeps of a revocation that has begun, so that a later run can finish it.
import type { Install } from "../../pipeline/install.js";
import type { Revocation, State } from "../../state/state.js";

/** Undefined if finishing it would leave a certificate working: since it began, its new user was renewed or replaced. */
export function unfinished(state: State, name: string): Revocation | undefined {
  const begun = state.revocations?.[name];
  const successor = begun?.successor;
  if (successor === undefined) return begun;
  return state.history?.some((each) => each.name === name && each.cn === successor) ? undefined : begun;
}

async function store(
  install: Install,
  name: string,
  next: (state: State) => Revocation | undefined,
): Promise<Revocation | undefined> {
  return install.transact(async ({ before }) => {
    if (before === undefined) return undefined;
    const revocation = next(before);
    const others = Object.entries(before.revocations ?? {}).filter(([each]) => each !== name);
    const all = [...others, ...(revocation ? [[name, revocation] as const] : [])];
    await install.store.commit(before, {
      ...before,
      revocations: all.length > 0 ? Object.fromEntries(all) : undefined,
    });
    return revocation;
  });
}

/** Gives the revocation to carry out: that of another run, if one has just begun. */
export async function begin(install: Install, name: string, revocation: Revocation): Promise<Revocation> {
  return (await store(install, name, (state) => unfinished(state, name) ?? revocation)) ?? revocation;
}

export async function end(install: Install, name: string): Promise<void> {
  await store(install, name, () => undefined);
}
