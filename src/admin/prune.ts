// Removes what no live node needs.
import { configError, quote, SoloistError } from '../base/errors.js';
import { checkOptions, oneOf } from '../base/input.js';
import { JOBS } from '../jobs/record.js';
import { ROLES } from '../roles/records.js';
import type { StoredRecord } from '../stores/contract.js';
import { CHECKED, clearCorrupt, findCorrupt, sessionOf } from './corrupt.js';
import { prepareToForget } from './forget.js';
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
  // Records first: a claim made after the roster is read then makes the delete conflict.
  const lists = await Promise.all(CHECKED.map((kind) => link.list(kind)));
  const [jobRecords = [], roleRecords = [], pages = []] = lists;
  const { roster, rewriting } = await survey.read();
  // A node whose declarations cannot be read may declare anything.
  const paged = new Set(pages.map(sessionOf));
  const unread =
    rewriting ?? roster.members.find(({ session, duties }) => duties.id === '' && paged.has(session))?.name;
  const corrupt = named ? [] : findCorrupt(lists, roster, unread !== undefined);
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

  if (dryRun) return describe(jobs, roles, corrupt);

  const remove = async (records: StoredRecord[]) => {
    const gone = await Promise.all(records.map((record) => removeOne(survey, record)));
    return records.filter((_, index) => gone[index]);
  };
  await prepareToForget(survey, jobs);
  // A node that has started since the roster was read must hear that its record has gone.
  const keys = [...jobs, ...roles].map(({ key }) => key);
  const removed = await survey.change(keys, async () => [await remove(jobs), await remove(roles)] as const);
  const cleared = await clearCorrupt(survey, roster, corrupt);
  await sweep(link);
  return describe(...removed, cleared);
}

function describe(jobs: StoredRecord[], roles: StoredRecord[], corrupt: StoredRecord[]): Pruned {
  return {
    jobs: jobs.map((record) => JOBS.nameOf(record)).sort(),
    roles: roles.map((record) => ROLES.nameOf(record)).sort(),
    corrupt: corrupt.map(({ key }) => key).sort(),
  };
}

async function removeOne(survey: Survey, record: StoredRecord): Promise<boolean> {
  const { link } = survey;
  const holder = ROLES.owns(record) && ROLES.read(record)?.holder;
  if (holder && !(await link.call('declareDead', () => link.store.declareDead(holder.session)))) return false;
  return survey.replace(record, undefined);
}
