// Entries of a file that are each sound, and could not run together.
import { quote } from '../base/errors.js';
import type { JobSettings } from '../jobs/options.js';
import { namedAsShard } from '../roles/elections.js';
import { shardOfRole } from '../roles/records.js';
import type { Draft, DraftJob } from './draft.js';

export function checkTogether(draft: Draft, jobs: ReadonlyMap<DraftJob, JobSettings>): void {
  const counts = new Map(draft.shards?.map(({ name, options }) => [name, options.count]));
  const locks = new Map<string, { job: string; permits: number }>();
  for (const [{ name: job, place, placeOf }, { definition, policy }] of jobs) {
    const [set, shard] = shardOfRole(job);
    if (definition.strategy === 'leader' && definition.role === undefined && shard < (counts.get(set) ?? 0)) {
      throw place.relocate(namedAsShard(job));
    }
    if (!policy.lock) continue;
    const { name, permits = 1 } = policy.lock;
    const first = locks.get(name) ?? { job, permits };
    locks.set(name, first);
    if (first.permits === permits) continue;
    throw placeOf('lock').error(
      `the lock ${quote(name)} has permits: ${permits} here, and ${first.permits} in the job ${quote(first.job)}.`,
      'Give both the same number, or whichever asks second would fail.',
    );
  }
}
