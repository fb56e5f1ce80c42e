// What an operator is told of timers. Nothing here reads the timers that are not due.
import { formatMs } from '../base/duration.js';
import { hasCode, quote, type SoloistError } from '../base/errors.js';
import { compareText } from '../base/hash.js';
import { iso } from '../jobs/history.js';
import type { Link } from '../records/link.js';
import type { Finding } from '../stores/contract.js';
import { HANDLERS, sessionOf } from './handlers.js';
import { isHashedId, RESTING, setId, TIMERS, WAITING_LANES } from './record.js';
import { pages } from './timer-set.js';
import type { TimerSetStatus } from './types.js';

/** A set is behind once its oldest due timer has waited this long. */
export const BEHIND_MS = 60_000;
const NAMED_AT_MOST = 5;
/** Leaves the store's connections to other work, however many sets there are. */
const SETS_AT_A_TIME = 8;
const MOST_READ_FOR_NAME = 2000;
const NEARLY_FULL = 0.8;

/** A name that is too long for a key is in the set's records. If they are corrupt, the set goes by its id. */
async function nameOfSet(link: Link, set: string): Promise<string> {
  if (!isHashedId(set)) return set;
  let read = 0;
  for await (const page of pages(link, { set, prefix: '' })) {
    for (const { record } of page) {
      const name = record && TIMERS.read(record)?.set;
      if (typeof name === 'string') return name;
    }
    read += page.length;
    if (read >= MOST_READ_FOR_NAME) break;
  }
  return set;
}

async function summarise(link: Link, set: string, until: number) {
  const count = (lanes: readonly string[]) =>
    link.call('countTimers', () => link.store.countTimers({ set, lanes, until }));
  const [due, running, failed, oldest] = await Promise.all([
    count(WAITING_LANES),
    count([RESTING.running.lane]),
    count([RESTING.failed.lane]),
    link.call('dueTimers', () => link.store.dueTimers({ set, lanes: WAITING_LANES, until, limit: 1 })),
  ]);
  return { due, oldestDueAt: oldest.due[0] ? iso(oldest.due[0].slot.at) : null, running, failed };
}

/** Clusters share a table, so a refusal alone does not show that this one has timers. */
export const hasHandlers = async (link: Link) => (await link.list(HANDLERS)).length > 0;

/** Timers can need a right of their own. A user who lacks it is told so, and still sees all else. */
export function readTimerSets(link: Link, now: number, isLive: (session: string) => boolean) {
  return readSets(link, now, isLive).then(
    (sets) => ({ sets, refusal: undefined }),
    (error) =>
      hasCode(error, 'SOLOIST_FORBIDDEN') ? { sets: [], refusal: error as SoloistError } : Promise.reject(error),
  );
}

/** Every set that has a timer, or a live handler. */
async function readSets(link: Link, now: number, isLive: (session: string) => boolean) {
  const [sizes, records] = await Promise.all([
    link.call('timerSets', () => link.store.timerSets()),
    link.list(HANDLERS),
  ]);
  const handlers = records.flatMap((record) => (isLive(sessionOf(record)) && HANDLERS.read(record)) || []);
  const handled = new Map(handlers.map(({ set }) => [setId(set), set]));
  const describe = async (id: string): Promise<TimerSetStatus> => {
    const name = handled.get(id) ?? (await nameOfSet(link, id));
    const nodes = handlers.filter(({ set }) => set === name).map(({ node }) => node);
    return { name, stored: sizes.get(id) ?? 0, ...(await summarise(link, id, now)), handlers: nodes.sort() };
  };
  const ids = [...new Set([...sizes.keys(), ...handled.keys()])];
  const sets: TimerSetStatus[] = [];
  while (ids.length > 0) sets.push(...(await Promise.all(ids.splice(0, SETS_AT_A_TIME).map(describe))));
  return sets.sort((a, b) => compareText(a.name, b.name));
}

/** Nothing for a cluster without timers. `found` is what the store has said of itself. */
export function examineTimers(link: Link, sets: TimerSetStatus[], now: string, found: readonly Finding[]): Finding[] {
  if (sets.length === 0) return [];
  const finding = (check: string, bad: TimerSetStatus[], good: string, problem: string, remedy: string): Finding => {
    if (bad.length === 0) return { check, level: 'ok', message: good };
    const more = bad.length > NAMED_AT_MOST ? ` and ${bad.length - NAMED_AT_MOST} more` : '';
    const names = bad.slice(0, NAMED_AT_MOST).map(({ name }) => quote(name));
    return { check, level: 'warning', message: `${problem} ${names.join(', ')}${more}. ${remedy}` };
  };
  const isBehind = ({ oldestDueAt, handlers }: TimerSetStatus) =>
    handlers.length > 0 && oldestDueAt !== null && Date.parse(now) - Date.parse(oldestDueAt) > BEHIND_MS;
  const findings = [
    finding(
      'timer-handlers',
      sets.filter(({ handlers }) => handlers.length === 0),
      'Every set of timers has a node.',
      'No live node handles the timers',
      'They wait until one does.',
    ),
    finding(
      'timer-backlog',
      sets.filter(isBehind),
      'No set of timers that has a node is behind.',
      `Timers have been due for over ${formatMs(BEHIND_MS)} in`,
      'Raise concurrency, or add nodes.',
    ),
    finding(
      'timer-failures',
      sets.filter(({ failed }) => failed > 0),
      'No timer has failed.',
      'Timers have failed in',
      'They stay until they are triggered, set or deleted.',
    ),
  ];
  const stored = sets.reduce((sum, set) => sum + set.stored, 0);
  const { maxTimers = Infinity } = link.store;
  if (stored >= NEARLY_FULL * maxTimers) {
    const message = `${stored} timers are stored, of the ${maxTimers} that this store holds.`;
    findings.push({ check: 'timer-limit', level: 'warning', message });
  }
  const risks = found.filter(({ check, level }) => level !== 'ok' && /persistence|durability|eviction/.test(check));
  if (risks.length > 0) {
    const checks = risks.map(({ check }) => check).join(' and ');
    const message = `Timers exist only in the store (${stored} now), and no node declares them again: those that it loses never run. See the finding on ${checks}, and back them up with \`soloist timers export\`.`;
    findings.push({ check: 'timer-persistence', level: 'warning', message });
  }
  return findings;
}
