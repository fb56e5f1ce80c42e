import { historyKeys } from '../jobs/history.js';
import { JOBS } from '../jobs/record.js';
import { markPruned } from '../records/pruned.js';
import type { StoredRecord } from '../stores/contract.js';
import type { Survey } from './survey.js';

/**
 * Comes before these jobs' records go, so that a prune that fails half-way can be run again. A job that starts anew
 * numbers its pages of history from 0, so none of the old ones may stay.
 */
export async function prepareToForget(survey: Survey, jobs: readonly StoredRecord[]): Promise<void> {
  if (jobs.length === 0) return;
  const { link } = survey;
  const now = await survey.now();
  const latest = jobs.reduce((most, record) => Math.max(most, JOBS.read(record)?.cursor ?? now), 0);
  await markPruned(link, Math.min(latest, now));
  const keys = jobs.flatMap((record) => historyKeys(JOBS.nameOf(record)));
  const pages = await Promise.all(keys.map((key) => link.get(key)));
  await Promise.all(pages.map((page) => page && survey.replace(page, undefined)));
}
