// A key that is made in a store is named after the install's id, so that a run which was killed finds it again. A first
// run has no id yet. So it stores a seed first: a state with an id and nothing else, which reads as no state at all.
import { emptyState, type State } from "./state.js";
import type { Fence, Store } from "./store.js";

const isSeed = ({ revision, authorities, keyPairs }: State): boolean =>
  revision + authorities.size + keyPairs.size === 0;

export class SeededStore implements Store {
  readonly place: string;
  #stored: State | undefined;
  #seed: State;
  #sowing: Promise<void> | undefined;

  constructor(
    private readonly inner: Store,
    name: string,
  ) {
    this.place = inner.place;
    this.#seed = emptyState(name);
  }

  /** What names a first run's keys. It lasts only once `sow` has been called. */
  get seedId(): string {
    return this.#seed.id;
  }

  sow(): Promise<void> {
    const seed = this.#seed;
    return (this.#sowing ??= this.#stored
      ? Promise.resolve()
      : this.inner.commit(undefined, seed).then(() => void (this.#stored = seed)));
  }

  identity(): string {
    return this.inner.identity();
  }

  async read(): Promise<State | undefined> {
    const state = await this.inner.read();
    this.#stored = state && isSeed(state) ? state : undefined;
    [this.#seed, this.#sowing] = [this.#stored ?? this.#seed, undefined];
    return this.#stored ? undefined : state;
  }

  commit(before: State | undefined, after: State, then?: (fence: Fence) => Promise<void>): Promise<void> {
    return this.inner.commit(before ?? this.#stored, after, then);
  }

  retire(state: State, to: string): Promise<void> {
    return this.inner.retire(state, to);
  }

  sweep(state: State | undefined): Promise<void> {
    return this.inner.sweep(state ?? this.#stored);
  }

  changedSince(before: State | undefined): Promise<boolean> {
    return this.inner.changedSince(before ?? this.#stored);
  }
}
