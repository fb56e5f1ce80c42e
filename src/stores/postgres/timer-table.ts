// Timers have a table that the first release lacks. It is made on first use, and nothing else needs it or a right on it.
import { hasCode, messageOf, type SoloistError } from '../../base/errors.js';
import type { Finding, Outcome, Store, Write } from '../contract.js';
import type { Database } from '../sql/database.js';
import { checkRights, type Rights, rightsOn } from '../sql/rights.js';
import { isIndexed, isTimerKey } from '../timers/keys.js';
import { literal } from './connection.js';
import { requirePolicies } from './fragments.js';
import { createTimers, grantRemedy, timersIn } from './schema.js';

const isMissing = (error: unknown) => hasCode(error, 'SOLOIST_NOT_FOUND');

export interface TimerTable {
  readonly database: Database;
  readonly schema: string;
  /** Such a process finds no timers without the table, and makes it only to write one. */
  readonly onlyLooks: boolean;
  onMade(): Promise<void>;
}

export function withTimerTable(store: Store, { database, schema, onlyLooks, onMade }: TimerTable): Store {
  const rights: Rights = {
    tries: rightsOn(timersIn(schema), ['name'], ['revision', 'value', 'slot'], true),
    remedy: grantRemedy(schema),
    further: requirePolicies(timersIn(schema)),
  };
  const check = () => checkRights(database, rights, store.description);
  let prepared: Promise<void> | undefined;
  /** Whether the table was there when last used. Runs in progress may then store their ends, whatever right has gone. */
  let found = false;

  /** Of processes that race to make the table, the losers fail, and then find the winner's. */
  async function make(): Promise<void> {
    const failure = await database.query(createTimers(schema)).then(onMade, (error) => error);
    await check().catch((error) => Promise.reject(isMissing(error) ? (failure ?? error) : error));
  }

  /** A node that could claim a timer and not delete it would run it again, so all rights are tried first. */
  function prepare(): Promise<void> {
    prepared ??= check()
      .catch((error) => (isMissing(error) ? make() : Promise.reject(error)))
      .then(
        () => {
          found = true;
        },
        (error) => {
          prepared = undefined;
          throw error;
        },
      );
    return prepared;
  }

  function note(error: unknown): void {
    if (isMissing(error)) found = false;
    if (isMissing(error) || hasCode(error, 'SOLOIST_FORBIDDEN')) prepared = undefined;
  }

  async function write(writes: readonly Write[]): Promise<Outcome[]> {
    try {
      if (!found) await prepare();
    } catch (error) {
      return writes.map(() => ({ status: 'unknown', error: error as SoloistError }));
    }
    const outcomes = await store.write(writes);
    note(outcomes.find((outcome) => outcome.status === 'unknown')?.error);
    return outcomes;
  }

  async function read<T>(call: () => Promise<T>, none: T): Promise<T> {
    try {
      return await call();
    } catch (error) {
      note(error);
      if (!isMissing(error)) throw error;
      return onlyLooks ? none : prepare().then(call);
    }
  }

  return {
    ...store,
    get: (keys) =>
      keys.some(isTimerKey) ? read(() => store.get(keys), Array(keys.length).fill(undefined)) : store.get(keys),
    write: (writes) => (writes.some(isIndexed) ? write(writes) : store.write(writes)),
    listTimers: (query) => read(() => store.listTimers(query), []),
    async dueTimers(query) {
      if (query.toClaim) await prepare();
      return read(() => store.dueTimers(query), { due: [], next: Infinity });
    },
    countTimers: (query) => read(() => store.countTimers(query), 0),
    // Every status asks this. A table that is missing, or has never had a row, is no fault, whatever the rights on it.
    async timerSets() {
      const used = await database.query(`SELECT 1 FROM to_regclass(${literal(timersIn(schema))}) t
        WHERE (has_table_privilege(t::oid, 'SELECT') AND NOT row_security_active(t::oid)) OR pg_relation_size(t) > 0`);
      return used.length > 0 ? store.timerSets() : new Map();
    },
    examineTimers: () =>
      check().then(
        (): Finding => ({ check: 'timer-rights', level: 'ok', message: 'The user has every right that timers need.' }),
        (error): Finding => ({ check: 'timer-rights', level: 'problem', message: messageOf(error) }),
      ),
  };
}
