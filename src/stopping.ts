// A signal ends the process at once, except in the few seconds for which that would leave a service cut off.
const unsafe = new Set<Promise<unknown>>();
let isStopping = false;

/** `finish` follows `begin`, unless the process is to stop by then. In that case `revert` does, and this never returns. */
export async function despiteSignals(
  begin: () => Promise<void>,
  finish: () => Promise<void>,
  revert: () => Promise<void>,
): Promise<void> {
  const done = begin().then(
    () => (isStopping ? revert() : finish()),
    (error: unknown) => (isStopping ? revert() : Promise.reject(error as Error)),
  );
  unsafe.add(done);
  await done.finally(() => unsafe.delete(done));
  if (isStopping) await new Promise(() => undefined);
}

/** Once it resolves, the caller must end the process. */
export async function readyToStop(): Promise<void> {
  isStopping = true;
  await Promise.allSettled(unsafe);
}
