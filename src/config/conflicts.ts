// Entries of a file that are each sound, and could not run together.
import { quote } from '../base/errors.js';
import { namedAsShard } from '../roles/elections.js';
import { shardOfRole } from '../roles/records.js';
import type { ConfiguredJob } from './config.js';
import type { Draft, DraftJob } from './draft.js';

/** `jobs` are the draft's, in its order, with their options checked. */
export function checkTogether(draft: Draft, jobs: readonly ConfiguredJob[]): void {
  const counts = new Map(draft.shards?.map(({ name, options }) => [name, options.count]));
  const locks = new Map<string, { job: string; permits: number }>();
  for (const [index, { name: job, options }] of jobs.entries()) {
    const { place, placeOf } = draft.jobs[index] as DraftJob;
    const { strategy = 'leader', role, lock } = options;
    const [set, shard] = shardOfRole(job);
    if (strategy === 'leader' && role === undefined && shard < (counts.get(set) ?? 0)) {
      throw place.relocate(namedAsShard(job));
    }
    if (lock === undefined) continue;
    const { name, permits = 1 } = typeof lock === 'string' ? { name: lock } : lock;
    const first = locks.get(name) ?? { job, permits };
    locks.set(name, first);
    if (first.permits === permits) continue;
    throw placeOf('lock').error(
      `the lock ${quote(name)} has permits: ${permits} here, and ${first.permits} in the job ${quote(first.job)}.`,
      'Give both the same number, or whichever asks second would fail.',
    );
  }
}
