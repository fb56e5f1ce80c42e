// The commands that look at timers, and change one.
import { describeSchedule, firstOf } from '../admin/timer-words.js';
import { inZone, uncoloured } from '../admin/words.js';
import { quote, SoloistError } from '../base/errors.js';
import { suggest } from '../base/input.js';
import type { Admin, TimerInfo, TimerListOptions, TimerSchedule, TimerSet, TimerState } from '../index.js';
import { type Shared, withAdmin } from './connection.js';
import { type Cell, table, verdict } from './table.js';
import { type Colour, paint, plain, print, relative, remark } from './terminal.js';
import { parseJson } from './timers-json.js';
import { setsTable, statusWithTimers } from './timers-status.js';

const COLOURS: Partial<Record<TimerState, Colour>> = { running: 'green', paused: 'yellow', failed: 'red' };
const ERROR_WIDTH = 80;

const named = (set: string, key: string) => `${quote(key)} in ${quote(set)}`;
const fromNow = (instant: Date | string) => relative(new Date(instant).toISOString(), new Date().toISOString());

const nextOf = ({ nextAt, schedule: { timezone = 'UTC' } }: TimerInfo) =>
  timezone === 'UTC' ? nextAt?.toISOString() : (nextAt && inZone(nextAt, timezone)) || undefined;

function lastRun({ last }: TimerInfo): Cell {
  if (!last) return null;
  const when = last.startedAt ? ` ${fromNow(last.startedAt)}` : '';
  return verdict(last.outcome, `${last.outcome}${when}${last.node ? ` on ${last.node}` : ''}`);
}

function timerTable(timers: TimerInfo[]): string {
  const brief = (text = '') => (text.length > ERROR_WIDTH ? `${text.slice(0, ERROR_WIDTH).toWellFormed()}…` : text);
  return table(
    ['KEY', 'STATE', 'SCHEDULE', 'NEXT', 'LAST', 'ERROR'],
    timers.map((timer) => [
      timer.key,
      [timer.state, COLOURS[timer.state]],
      describeSchedule(timer.schedule),
      timer.nextAt && fromNow(timer.nextAt),
      lastRun(timer),
      brief(uncoloured(timer.last?.error ?? '')),
    ]),
  );
}

/** A set exists only while it has a timer or a handler, so a mistyped name looks like an empty set. */
async function hintAtSet(admin: Admin, set: string): Promise<string | undefined> {
  const names = (await statusWithTimers(admin)).timers.map(({ name }) => name);
  if (names.includes(set)) return undefined;
  return `The set ${quote(set)} has no timer and no handler. ${names.length > 0 ? suggest(set, names) : 'Nor has any other.'}`;
}

async function notFound(admin: Admin, set: string, key: string): Promise<SoloistError> {
  const remedy = (await hintAtSet(admin, set)) ?? 'Check the key. A one-off is removed once it has succeeded.';
  return new SoloistError('SOLOIST_NOT_FOUND', `There is no timer ${named(set, key)}.`, remedy);
}

export function list(flags: Shared & TimerListOptions & { limit: number }, set: string | undefined): Promise<void> {
  const { prefix, state, after, limit } = flags;
  return withAdmin(flags, async (admin) => {
    if (set === undefined) {
      if ((prefix ?? state ?? after) !== undefined) {
        throw new SoloistError('SOLOIST_CONFIG', '--prefix, --state and --after need a set.', 'Name one after `list`.');
      }
      const { timers, now } = await statusWithTimers(admin);
      return print(flags, timers, () => setsTable(timers, now) || 'No timer is stored, and no node handles any.');
    }
    const { rows, more } = await firstOf(admin.timers(set).list({ prefix, state, after }), limit);
    const hint = rows.length === 0 && (await hintAtSet(admin, set));
    print(flags, rows, () => timerTable(rows) || plain(hint || 'No timer matches.'));
    if (more) remark(flags, `There are more. To go on, pass --after with the last key, ${quote(rows.at(-1)?.key)}.`);
  });
}

export function get(flags: Shared, set: string, key: string): Promise<void> {
  return withAdmin(flags, async (admin) => {
    const timer = await admin.timers(set).get(key);
    if (!timer) throw await notFound(admin, set, key);
    const block = (title: string, text: string | undefined) =>
      text ? [paint(title, 'bold'), ...text.split('\n').map((line) => `  ${plain(line)}`)].join('\n') : '';
    print(flags, timer, () => [
      timerTable([timer]),
      block('Next run:', nextOf(timer)),
      block('Last error:', timer.last?.error && uncoloured(timer.last.error)),
      block('Data:', JSON.stringify(timer.data, null, 2)),
    ]);
  });
}

/** Makes a change, and prints the timer as it is afterwards. A node may have run it by then. */
function change(flags: Shared, set: string, key: string, verb: string, make: (timers: TimerSet) => Promise<void>) {
  return withAdmin(flags, async (admin) => {
    const timers = admin.timers(set);
    await make(timers);
    const timer = await timers.get(key);
    const next = timer?.nextAt && ` Next run: ${nextOf(timer)} (${fromNow(timer.nextAt)}).`;
    const after = !timer ? ' It has no run left.' : next || ` It is ${timer.state}.`;
    print(flags, { set, key, timer: timer ?? null }, () => plain(`${verb} ${named(set, key)}.${after}`));
  });
}

export function set(flags: Shared & TimerSchedule & { data?: string }, name: string, key: string): Promise<void> {
  const { at, cron, every, timezone, dialect, startAt, endAt, jitter } = flags;
  const data = flags.data === undefined ? undefined : parseJson(flags.data, '--data');
  const options = { in: flags.in, at, cron, every, timezone, dialect, startAt, endAt, jitter, data };
  return change(flags, name, key, 'Set', (timers) => timers.set(key, options));
}

export const pause = (flags: Shared, set: string, key: string) =>
  change(flags, set, key, 'Paused', (timers) => timers.pause(key));

export const resume = (flags: Shared, set: string, key: string) =>
  change(flags, set, key, 'Resumed', (timers) => timers.resume(key));

export const trigger = (flags: Shared, set: string, key: string) =>
  change(flags, set, key, 'Triggered', (timers) => timers.trigger(key));

export function remove(flags: Shared, set: string, key: string): Promise<void> {
  return withAdmin(flags, async (admin) => {
    if (!(await admin.timers(set).delete(key))) throw await notFound(admin, set, key);
    print(flags, { set, key, deleted: true }, () => plain(`Deleted ${named(set, key)}. A run in progress goes on.`));
  });
}
