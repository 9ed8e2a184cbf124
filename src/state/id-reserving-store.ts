// A key that is made in a store is named after the install's id, so that a run which was killed finds it again. A first
// run has no id yet. So it first stores a reservation: a state with an id and nothing else, which reads as no state at all.
import { emptyState, type State } from "./state.js";
import type { Fence, Store } from "./store.js";

const isReservation = ({ revision, authorities, keyPairs }: State): boolean =>
  revision + authorities.size + keyPairs.size === 0;

export class IdReservingStore implements Store {
  readonly place: string;
  #stored: State | undefined;
  #reservation: State;
  #persisting: Promise<void> | undefined;

  constructor(
    private readonly inner: Store,
    name: string,
  ) {
    this.place = inner.place;
    this.#reservation = emptyState(name);
  }

  /** What names a first run's keys. It lasts only once `persistInstallId` has been called. */
  get seedId(): string {
    return this.#reservation.id;
  }

  persistInstallId(): Promise<void> {
    const seed = this.#reservation;
    return (this.#persisting ??= this.#stored
      ? Promise.resolve()
      : this.inner.commit(undefined, seed).then(() => void (this.#stored = seed)));
  }

  identity(): string {
    return this.inner.identity();
  }

  async read(): Promise<State | undefined> {
    const state = await this.inner.read();
    this.#stored = state && isReservation(state) ? state : undefined;
    [this.#reservation, this.#persisting] = [this.#stored ?? this.#reservation, undefined];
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
