// What a scrape reads of the store: figures, with none of the rows that a status works out.
import { JOBS_IN_BRIEF, type JobRecord } from '../jobs/record.js';
import { progressOf, waitingRuns } from '../jobs/view.js';
import { LOCKS } from '../locks/line.js';
import { ROLES, type RoleRecord } from '../roles/records.js';
import type { Roster } from '../roles/roster.js';
import { shardStatus } from '../shards/status.js';
import { hasHandlers, readTimerSets } from '../timers/status.js';
import { jobNames, lateness, mismatch, readFailing } from './job-status.js';
import { locksOf } from './lock-status.js';
import { deathStatuses } from './node-status.js';
import { countRoles, namedRoles } from './status.js';
import { leaderOf, type Survey } from './survey.js';

/** A node can die between its write and its announcement, and then the sessions change. This covers what is left. */
const KEPT_MS = 300_000;
/** Past this share of the jobs, one list costs less than a read of each. */
const MOST_BY_KEY = 0.25;

interface Kept {
  pulse: string;
  at: number;
  roles: Map<string, RoleRecord>;
  jobs: Map<string, JobRecord>;
}

export type Gauges = Awaited<ReturnType<GaugeReader['read']>>;

export class GaugeReader {
  readonly #survey: Survey;
  #kept: Kept | undefined;

  constructor(survey: Survey) {
    this.#survey = survey;
  }

  async read() {
    const survey = this.#survey;
    const { link } = survey;
    const [now, { roster, reading }, { changes, sessions }, locks] = await Promise.all([
      survey.now(),
      survey.read(),
      link.call('poll', () => link.store.poll()),
      link.readAll(LOCKS),
    ]);
    const { roles, jobs } = await this.#readRecords(`${changes} ${sessions}`, roster, now);
    const isLive = (session: string) => roster.member(session) !== undefined;
    const [failing, deaths, timers] = await Promise.all([
      readFailing(link, roster, jobs),
      deathStatuses(link, roster, reading, now),
      readTimerSets(link, now, isLive),
    ]);
    if (timers.refusal && (await hasHandlers(link))) link.report(timers.refusal);
    return {
      now,
      nodes: roster.members.length,
      drained: roster.members.filter(({ name }) => roster.isDrained(name)).length,
      stuck: roster.members.reduce((sum, { stuck }) => sum + stuck.length, 0),
      lastDeathAt: deaths.find(({ at }) => at)?.at,
      ...countRoles(roster, roles),
      roles: namedRoles(roster).map((name) => ({ name, led: leaderOf(roster, roles.get(name)) !== undefined })),
      locks: locksOf(locks, roster, now),
      timers: timers.sets,
      shards: shardStatus(roster, roles),
      jobs: jobNames(roster, jobs).map((name) => {
        const record = jobs.get(name);
        const definition = roster.definition(name);
        const { unclaimed, noSuccessSince } = lateness(name, record, definition, now);
        return {
          name,
          overdue: unclaimed || noSuccessSince !== undefined,
          successOverdue: definition?.successWithinMs === undefined ? undefined : noSuccessSince !== undefined,
          paused: record?.paused === true,
          mismatch: mismatch(name, roster).length > 0,
          running: record?.running?.length ?? 0,
          live: record?.running?.flatMap((run) => (isLive(run.session) ? progressOf(record, run, now) : [])) ?? [],
          waiting: waitingRuns(name, record, isLive).length,
          failingNodes: definition?.strategy === 'everywhere' ? (failing.get(name)?.length ?? 0) : undefined,
          succeededAt: record?.succeededAt,
          failedAt: record?.lastError?.at,
        };
      }),
    };
  }

  /** With no announcement since the last reading, no role has changed, and no job that is at rest. */
  async #readRecords(pulse: string, roster: Roster, now: number): Promise<Kept> {
    const { link } = this.#survey;
    const [at, kept] = [link.runtime.monotonic(), this.#kept];
    if (kept?.pulse !== pulse || at - kept.at >= KEPT_MS) {
      const [roles, jobs] = await Promise.all([link.readAll(ROLES), link.readAll(JOBS_IN_BRIEF)]);
      this.#kept = { pulse, at, roles, jobs };
      return this.#kept;
    }
    const names = jobNames(roster, kept.jobs);
    const active = names.filter((name) => !isAtRest(name, kept.jobs.get(name), roster, now));
    const few = active.length <= MOST_BY_KEY * names.length;
    this.#kept = { ...kept, jobs: await (few ? this.#reread(kept.jobs, active) : link.readAll(JOBS_IN_BRIEF)) };
    return this.#kept;
  }

  async #reread(before: Map<string, JobRecord>, names: string[]): Promise<Map<string, JobRecord>> {
    const records = await Promise.all(names.map((name) => this.#survey.link.get(JOBS_IN_BRIEF.key(name))));
    const jobs = new Map(before);
    for (const [index, name] of names.entries()) {
      const stored = records[index];
      const record = stored && JOBS_IN_BRIEF.read(stored);
      if (record) jobs.set(name, record);
      else jobs.delete(name);
    }
    return jobs;
  }
}

/** Whether nodes leave a job's record alone until its next tick. A trigger, a pause or a new schedule is announced. */
function isAtRest(name: string, record: JobRecord | undefined, roster: Roster, now: number): boolean {
  const definition = roster.definition(name);
  if (!record || record.running?.length || record.queue?.length || record.lanes) return false;
  // The count towards an expected success starts with no announcement.
  const isCounting = (record.succeededAt ?? record.createdAt ?? record.countedFrom) !== undefined;
  if (definition?.successWithinMs !== undefined && !isCounting) return false;
  return (lateness(name, record, definition, now).tick ?? Infinity) > now;
}
