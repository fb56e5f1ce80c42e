// Removes what no live node needs.
import { configError, quote, SoloistError } from '../base/errors.js';
import { checkOptions, oneOf } from '../base/input.js';
import { historyKeys } from '../jobs/history.js';
import { JOBS } from '../jobs/record.js';
import { LOCKS } from '../locks/line.js';
import type { Kind } from '../records/kind.js';
import { MEMBERS, PAGES, ROLES, RULES } from '../roles/records.js';
import type { StoredRecord } from '../stores/contract.js';
import { checkKnown, checkList, leaderOf, type Survey } from './survey.js';
import { sweep } from './sweep.js';

export interface PruneOptions {
  /** Default: every orphaned job, with unused roles and corrupt records. */
  jobs?: readonly string[];
  dryRun?: boolean;
}

export interface Pruned {
  jobs: string[];
  roles: string[];
  /** Keys. */
  corrupt: string[];
}

export async function prune(survey: Survey, options: PruneOptions): Promise<Pruned> {
  checkOptions(options, ['jobs', 'dryRun'], 'prune');
  checkList(options.jobs, 'jobs');
  const dryRun = oneOf(options.dryRun, 'dryRun', [false, true]);
  const { link } = survey;
  const named = options.jobs;
  // Records first: a node that starts meanwhile is then either in the roster, or makes the delete conflict.
  const kinds: Kind<unknown>[] = [JOBS, ROLES, PAGES, LOCKS, MEMBERS, RULES];
  const lists = await Promise.all(kinds.map((kind) => link.list(kind)));
  const [jobRecords = [], roleRecords = [], pages = []] = lists;
  const { roster, rewriting } = await survey.read();
  const corrupt = named ? [] : kinds.flatMap((kind, index) => lists[index]?.filter((r) => !kind.read(r)) ?? []);
  // A node whose declarations cannot be read may declare anything. It writes a corrupt record again once that is gone.
  const paged = new Set(pages.map((page) => PAGES.nameOf(page).split('/')[0]));
  const unread =
    rewriting ?? roster.members.find(({ session, duties }) => duties.id === '' && paged.has(session))?.name;
  if (unread && corrupt.length === 0) {
    throw new SoloistError(
      'SOLOIST_BUSY',
      `What the node ${quote(unread)} declares is changing, or cannot be read.`,
      'Try again. If it lasts, restart that node.',
    );
  }

  const inUse = (job: string) => roster.definitions(job).length > 0;
  for (const job of named ?? []) {
    if (inUse(job))
      throw configError(`A live node declares the job ${quote(job)}.`, 'Remove it from every node first.');
    checkKnown(
      'job',
      job,
      jobRecords.map((record) => JOBS.nameOf(record)),
    );
  }
  const chosen = (name: string) => !unread && (!named || named.includes(name));
  const jobs = jobRecords.filter((record) => {
    const value = JOBS.read(record);
    const draining = value?.running?.some(({ session }) => roster.member(session));
    return (value || named) && chosen(JOBS.nameOf(record)) && !inUse(JOBS.nameOf(record)) && !draining;
  });
  const wanted = roster.roleNames();
  const roles = roleRecords.filter((record) => {
    const value = ROLES.read(record);
    return value && chosen(ROLES.nameOf(record)) && !wanted.has(ROLES.nameOf(record)) && !leaderOf(roster, value);
  });

  const remove = async (records: StoredRecord[]) => {
    const gone = await Promise.all(records.map(async (record) => dryRun || (await removeOne(survey, record))));
    return records.filter((_, index) => gone[index]);
  };
  const pruned = {
    jobs: (await remove(jobs)).map((record) => JOBS.nameOf(record)).sort(),
    roles: (await remove(roles)).map((record) => ROLES.nameOf(record)).sort(),
    corrupt: (await remove(corrupt)).map(({ key }) => key).sort(),
  };
  if (dryRun) return pruned;
  // A job that starts again numbers its pages from 0, so none of the old ones may stay.
  const restarted = pruned.corrupt
    .filter((key) => key.startsWith(JOBS.key('')))
    .map((key) => key.slice(JOBS.key('').length));
  await survey.change(pruned.corrupt, async () => {
    const history = await Promise.all([...pruned.jobs, ...restarted].flatMap(historyKeys).map((key) => link.get(key)));
    await remove(history.filter((page) => page !== undefined));
    await sweep(link);
  });
  return pruned;
}

async function removeOne({ link }: Survey, record: StoredRecord): Promise<boolean> {
  const holder = record.key.startsWith(ROLES.key('')) && ROLES.read(record)?.holder;
  if (holder && !(await link.call('declareDead', () => link.store.declareDead(holder.session)))) return false;
  const outcome = await link.write({ key: record.key, version: record.version, value: undefined });
  if (outcome.status === 'unknown') throw outcome.error;
  return outcome.status === 'applied';
}
