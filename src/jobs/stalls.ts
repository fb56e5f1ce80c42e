// Runs that were lost to a blocked event loop. Their node may wake to find that another has recorded them as abandoned.
// That one could not know why, so this one adds it. The history then shows which runs would only block again.
import type { Link } from '../records/link.js';
import { blamesJob, tellsOfStall } from '../session/lease.js';
import { lastErrorOf } from './draft.js';
import { HISTORY } from './history.js';
import { type Entry, Log } from './log.js';
import { NODE_DIED } from './policy.js';
import { JOBS, type JobRecord, type Pending, SLOTS } from './record.js';
import type { Result } from './run.js';

/** One stall may be chance. */
const MOST_STALLS = 2;
export const KEEPS_BLOCKING = 'It is not run again, as it has blocked the event loop twice.';

/** Whether a run that has been lost is given up, whatever `onCrash` says. `error` is this attempt's, not yet in `log`. */
export function keepsBlocking(job: string, run: Pending, log: Log, error: string | undefined): boolean {
  if (!run.attempt) return false;
  const earlier = log.entries().filter((entry) => entry[0] === run.at && entry[6]?.request === run.request);
  return (
    [...earlier.map((entry) => entry[6]?.error), error].filter((text) => blamesJob(text, job)).length >= MOST_STALLS
  );
}

/** Does nothing for any other result. It is tried once, since the history is right without it. */
export function reportStallLate(link: Link, job: string, { run, detail: { error } = {} }: Result): void {
  if (!error || !tellsOfStall(error)) return;
  const isOurs = ([at, outcome, node, , , , detail]: Entry) =>
    at === run.at &&
    outcome === 'abandoned' &&
    node === run.node &&
    detail?.request === run.request &&
    (detail?.attempt ?? 1) === (run.attempt ?? 1);
  const explain = (text: string) => text.replace(NODE_DIED, () => error.replace(/\.$/, ''));
  const amend = (entries: readonly Entry[]) => {
    const index = entries.findIndex(isOurs);
    const entry = entries[index];
    const detail = { ...entry?.[6], error: entry?.[6]?.error && explain(entry[6].error) };
    return entry && entries.with(index, entry.with(6, detail) as unknown as Entry);
  };
  const lastErrorIn = ({ lastError, log }: JobRecord) => {
    const failed = log.entries().findLast(([, outcome, node]) => node !== '' && outcome !== 'succeeded');
    return lastError && failed && isOurs(failed) ? lastErrorOf(lastError.at, explain(lastError.message)) : lastError;
  };
  const report = async () => {
    let lastPage = -1;
    await link.update(JOBS, job, (record) => {
      const entries = record && amend(record.log.entries());
      lastPage = record && !entries ? record.page - 1 : -1;
      return record && entries ? { ...record, log: Log.of(entries), lastError: lastErrorIn(record) } : record;
    });
    if (lastPage < 0) return;
    await link.update(HISTORY, `${lastPage % SLOTS}/${job}`, (page) => {
      const entries = page && amend(page.entries);
      return page && entries ? { ...page, entries } : page;
    });
  };
  report().catch((error) => link.report(error));
}
