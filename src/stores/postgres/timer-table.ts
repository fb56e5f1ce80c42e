// Timers have a table that the first release lacks. It is made on first use, and nothing else needs it or a right on it.
import { hasCode } from '../../base/errors.js';
import type { Outcome, Store, Write } from '../contract.js';
import { isIndexed, isTimerKey } from '../timers/keys.js';

const isMissing = (error: unknown) => hasCode(error, 'SOLOIST_NOT_FOUND');
const foundNoTable = (outcome: Outcome | undefined) => outcome?.status === 'unknown' && isMissing(outcome.error);

/** `make` creates the table. A process that `onlyLooks` finds no timers without it, and makes it only to write one. */
export function withTimerTable(store: Store, make: () => Promise<unknown>, onlyLooks: boolean): Store {
  let making: Promise<unknown> | undefined;

  /** Resolves to why it failed, if it did. Of processes that race, the losers fail and then find the winner's table. */
  function build(): Promise<unknown> {
    making ??= make()
      .then(
        () => undefined,
        (error) => error,
      )
      .finally(() => {
        making = undefined;
      });
    return making;
  }

  async function read<T>(call: () => Promise<T>, none: T): Promise<T> {
    try {
      return await call();
    } catch (error) {
      if (!isMissing(error)) throw error;
      if (onlyLooks) return none;
      const failure = await build();
      return call().catch((again) => Promise.reject(isMissing(again) ? (failure ?? again) : again));
    }
  }

  /** The server has said that a write which found no table did nothing, so it may be sent again. */
  async function write(writes: readonly Write[]): Promise<Outcome[]> {
    const outcomes = await store.write(writes);
    if (!outcomes.some(foundNoTable)) return outcomes;
    const failure = await build();
    const again = await store.write(writes.filter((_, index) => foundNoTable(outcomes[index])));
    return outcomes
      .map((outcome) => (foundNoTable(outcome) ? (again.shift() as Outcome) : outcome))
      .map((outcome) =>
        failure && foundNoTable(outcome) ? ({ status: 'unknown', error: failure } as Outcome) : outcome,
      );
  }

  return {
    ...store,
    get: (keys) =>
      keys.some(isTimerKey) ? read(() => store.get(keys), Array(keys.length).fill(undefined)) : store.get(keys),
    write: (writes) => (writes.some(isIndexed) ? write(writes) : store.write(writes)),
    listTimers: (query) => read(() => store.listTimers(query), []),
    dueTimers: (query) => read(() => store.dueTimers(query), { due: [], next: Infinity }),
    countTimers: (query) => read(() => store.countTimers(query), 0),
  };
}
