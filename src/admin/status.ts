// A cluster as its store shows it. Instants are ISO 8601 in UTC, and what is absent is null, so that it prints as JSON.
import { compareText } from '../base/hash.js';
import { iso } from '../jobs/history.js';
import { JOBS_IN_BRIEF } from '../jobs/record.js';
import { LOCKS } from '../locks/line.js';
import type { OnUnreadable } from '../records/link.js';
import { drainRule, PAGES, ROLES, type RoleRecord } from '../roles/records.js';
import type { Roster } from '../roles/roster.js';
import type { Work } from '../session/stuck.js';
import { type ShardSetStatus, shardStatus } from '../shards/status.js';
import { readTimerSets } from '../timers/status.js';
import type { TimerSetStatus } from '../timers/types.js';
import { type JobStatus, jobNames, jobStatus, leadership, readFailing } from './job-status.js';
import { type LockStatus, locksOf } from './lock-status.js';
import { type DeathStatus, deathStatuses, openedAt } from './node-status.js';
import { leaderOf, type Survey } from './survey.js';

export type { JobStatus };

export interface NodeStatus {
  name: string;
  session: string;
  /** Null where the node has not said, as none of the first release does. */
  host: string | null;
  pid: number | null;
  /** When this session began. */
  since: string;
  /** Whether it stands for any role or job. A process that only takes locks does not. */
  declares: boolean;
  ready: boolean;
  drained: boolean;
  /** Jobs' own roles too. */
  leads: string[];
  /** Those of `leads` that prefer another node. */
  misplaced: string[];
  stuck: Work[];
}

export interface RoleStatus {
  name: string;
  leader: string | null;
  preferred: string | null;
  candidates: string[];
  pin: { node: string; strict: boolean } | null;
  sticky: boolean;
}

export interface Status {
  cluster: string;
  /** Where the store is, with no secret. */
  store: string;
  /** By the store's clock. */
  now: string;
  nodes: NodeStatus[];
  /** The nodes that went without closing in the last day, newest first. */
  deaths: DeathStatus[];
  /** Every node name that is drained, whether or not such a node is alive. */
  drained: string[];
  /** Without the roles that are only a job's own: those are shown with their jobs. */
  roles: RoleStatus[];
  jobs: JobStatus[];
  /** Each set that a live node has. Its shards are in no other list, but count as roles in the totals. */
  shards: ShardSetStatus[];
  locks: LockStatus[];
  /** Each set that has a timer or a handler. */
  timers: TimerSetStatus[];
  /** Why `timers` is empty, if this process lacks the right to read them. */
  timersError: string | null;
  /** How many roles, jobs' own too, are led away from their preferred node. */
  imbalance: number;
  /** How many roles, jobs' own too, have a live candidate and no leader. */
  leaderless: number;
  /** The keys of records that this process cannot read. */
  corrupt: string[];
  /** Those of `corrupt` that a later release may have written. `prune` keeps them. */
  unrecognized: string[];
}

const byName = <T extends { name: string }>(rows: T[]) => rows.sort((a, b) => compareText(a.name, b.name));

export async function readStatus(survey: Survey, cluster: string): Promise<Status> {
  const { link } = survey;
  const corrupt: string[] = [];
  const unrecognized: string[] = [];
  const note: OnUnreadable = ({ key }, { code }) => {
    corrupt.push(key);
    if (code === 'SOLOIST_FORMAT') unrecognized.push(key);
  };
  const [now, { roster, rewriting, reading }, roles, jobs, locks] = await Promise.all([
    survey.now(),
    survey.read(note),
    link.readAll(ROLES, note),
    link.readAll(JOBS_IN_BRIEF, note),
    link.readAll(LOCKS, note),
  ]);

  if (rewriting) await link.readAll(PAGES, note);

  const [failing, deaths, timers] = await Promise.all([
    readFailing(link, roster, jobs),
    deathStatuses(link, roster, reading, now),
    readTimerSets(link, now, (session) => roster.member(session) !== undefined),
  ]);
  const around = { roster, roles, failing, now };
  const drains = [...roster.rules.keys()].filter((rule) => rule.startsWith(drainRule('')));
  return {
    cluster,
    store: link.store.description,
    now: iso(now),
    nodes: nodesOf(roster, roles),
    deaths,
    drained: drains.map((rule) => rule.slice(drainRule('').length)).sort(compareText),
    roles: byName(
      namedRoles(roster).map((name) => ({
        name,
        ...leadership(roster, name, roles),
        candidates: roster.candidates(name).map((member) => member.name),
        sticky: roster.isSticky(name),
      })),
    ),
    jobs: jobNames(roster, jobs).map((name) => jobStatus(name, jobs.get(name), around)),
    shards: shardStatus(roster, roles),
    locks: locksOf(locks, roster, now),
    timers: timers.sets,
    timersError: timers.refusal?.message ?? null,
    ...countRoles(roster, roles),
    corrupt: corrupt.sort(),
    unrecognized: unrecognized.sort(),
  };
}

export const namedRoles = (roster: Roster) => roster.roleNames().filter((role) => roster.isNamed(role));

const isMisplaced = (roster: Roster, role: string, leader: string) =>
  (roster.preferred(role)?.session ?? leader) !== leader;

export function countRoles(roster: Roster, records: Map<string, RoleRecord>) {
  const counts = { imbalance: 0, leaderless: 0 };
  for (const role of roster.roleNames()) {
    const leader = leaderOf(roster, records.get(role));
    if (!leader) counts.leaderless++;
    else if (isMisplaced(roster, role, leader.session)) counts.imbalance++;
  }
  return counts;
}

function nodesOf(roster: Roster, roles: Map<string, RoleRecord>): NodeStatus[] {
  const nodes = new Map<string, NodeStatus>();
  for (const { name, session, host = null, pid = null, pages, shardPages, ready, stuck } of roster.members) {
    const who = {
      name,
      session,
      host,
      pid,
      since: iso(openedAt(session)),
      declares: pages.length + shardPages.length > 0,
    };
    nodes.set(session, { ...who, ready, drained: roster.isDrained(name), leads: [], misplaced: [], stuck: [...stuck] });
  }
  for (const role of [...roles.keys()].filter((role) => !roster.setOf(role)).sort()) {
    const node = nodes.get(roles.get(role)?.holder?.session ?? '');
    node?.leads.push(role);
    if (node && isMisplaced(roster, role, node.session)) node.misplaced.push(role);
  }
  return byName([...nodes.values()]);
}
