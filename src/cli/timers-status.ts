// The timer sets, as `status` and `timers list` show them.
import { problemsOfSet } from '../admin/timer-words.js';
import { SoloistError } from '../base/errors.js';
import type { Admin, Status, TimerSetStatus } from '../index.js';
import { table } from './table.js';
import { relative } from './terminal.js';

export function setsTable(sets: TimerSetStatus[], now: string): string {
  return table(
    ['TIMERS', 'STORED', 'DUE', 'OLDEST DUE', 'RUNNING', 'FAILED', 'HANDLED BY'],
    sets.map((set) => [
      set.name,
      set.stored,
      set.due,
      set.oldestDueAt && [
        relative(set.oldestDueAt, now),
        problemsOfSet(set, now).includes('overdue') ? 'red' : undefined,
      ],
      set.running,
      [String(set.failed), set.failed > 0 ? 'red' : undefined],
      set.handlers.join(', ') || ['none', 'red'],
    ]),
  );
}

export function* setTroubles(set: TimerSetStatus, now: string): Iterable<string> {
  const problems = problemsOfSet(set, now);
  if (problems.includes('no handler')) yield 'no live node handles these timers. They wait until one does.';
  else if (problems.includes('overdue')) yield `${set.due} due and unclaimed. Raise concurrency, or add nodes.`;
  if (problems.includes('failed')) yield `${set.failed} failed. \`soloist timers list SET --state failed\` says why.`;
}

/** The status, for a command that must not take timers which it cannot read for none. */
export async function statusWithTimers(admin: Admin): Promise<Status> {
  const status = await admin.status();
  if (status.timersError) throw new SoloistError('SOLOIST_FORBIDDEN', status.timersError, '');
  return status;
}
