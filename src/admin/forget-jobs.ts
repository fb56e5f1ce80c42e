// Pruning a job takes three steps, and nothing is lost before the second has applied.
//
// 1. Its record is marked, and the roster is read again. A node that had declared the job by then is seen there. One
//    that declares it later reads the mark and clears it.
// 2. The marked record becomes a tombstone, by a conditional write that fails if anything has touched it since.
// 3. The history before the tombstone is deleted. If that fails, the next prune does it.
import { hasCode } from '../base/errors.js';
import { HISTORY, historyKeys } from '../jobs/history.js';
import { JOBS, type JobRecord, SLOTS } from '../jobs/record.js';
import { isTombstone, tombstone } from '../jobs/recovery.js';
import type { Roster } from '../roles/roster.js';
import type { StoredRecord } from '../stores/contract.js';
import type { Survey } from './survey.js';

/** A node that has been cut off for longer than this starts the job afresh. */
const TOMBSTONE_KEPT_MS = 30 * 86_400_000;

/** Resolves to the tombstones that it wrote. */
export async function forgetJobs(survey: Survey, jobs: readonly StoredRecord[]): Promise<StoredRecord[]> {
  const rewrite = async (records: readonly StoredRecord[], change: (value: JobRecord, name: string) => JobRecord) => {
    const write = (record: StoredRecord) =>
      survey.replace(record, JOBS.encode(change(JOBS.read(record) as JobRecord, JOBS.nameOf(record))));
    const keys = records.map(({ key }) => key);
    return (await survey.change(keys, () => Promise.all(records.map(write)))).filter((record) => record !== undefined);
  };
  const marked = await rewrite(jobs, (value) => ({ ...value, pruning: true }));
  if (marked.length === 0) return [];
  const { roster, rewriting } = await survey.read();
  const now = await survey.now();
  const isWanted = (job: string) => rewriting !== undefined || roster.definition(job) !== undefined;
  const written = await rewrite(marked, (value, job) =>
    isWanted(job) ? { ...value, pruning: undefined } : tombstone(value, now, value.page + SLOTS),
  );
  return written.filter((record) => !isWanted(JOBS.nameOf(record)));
}

/** Deletes the history that the tombstones among these records have left behind, and then those that are old. */
export async function tidyTombstones(survey: Survey, roster: Roster, jobs: readonly StoredRecord[]): Promise<void> {
  const now = await survey.now();
  const tidy = async (record: StoredRecord) => {
    const [job, value] = [JOBS.nameOf(record), JOBS.read(record)];
    if (!value?.pruned || !isTombstone(value)) return;
    await deleteHistory(survey, job, value.page);
    if (value.pruned.at < now - TOMBSTONE_KEPT_MS && !roster.definition(job)) await survey.replace(record, undefined);
  };
  await Promise.all(jobs.map(tidy));
}

/** Deletes a job's pages of history that come before the page with this number. */
export async function deleteHistory(survey: Survey, job: string, before: number): Promise<void> {
  const remove = async (key: string) => {
    const record = await survey.link.get(key);
    if (!record) return;
    const page = HISTORY.read(record)?.page;
    const isOld = page === undefined ? hasCode(HISTORY.refusal(record), 'SOLOIST_CORRUPT') : page < before;
    if (isOld) await survey.replace(record, undefined);
  };
  await Promise.all(historyKeys(job).map(remove));
}
