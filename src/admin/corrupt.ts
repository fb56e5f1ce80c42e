// Clears records that Soloist did not write. What they said is lost, so nodes are first given time to let go.
import { JOBS, newRecord } from '../jobs/record.js';
import { LOCKS } from '../locks/line.js';
import type { Kind } from '../records/kind.js';
import { MEMBERS, PAGES, ROLES, RULES } from '../roles/records.js';
import type { Roster } from '../roles/roster.js';
import { isZone } from '../schedule/zone.js';
import type { StoredRecord } from '../stores/contract.js';
import { prepareToForget } from './forget.js';
import type { Survey } from './survey.js';

/** By then a holder has heard that its record is corrupt or, at the default ttl, has lost its session. */
const LET_GO_MS = 12_000;

export const CHECKED: readonly Kind<unknown>[] = [JOBS, ROLES, PAGES, LOCKS, MEMBERS, RULES];

export const sessionOf = (page: StoredRecord) => PAGES.nameOf(page).split('/')[0];
const definitionsOf = (roster: Roster, record: StoredRecord) =>
  JOBS.owns(record) ? roster.definitions(JOBS.nameOf(record)) : [];

/** A sound record looks corrupt to a process that lacks a time zone in it: its schedule's, or a queued tick's. */
function knowsZones({ value }: StoredRecord): boolean {
  const zones = [...value.matchAll(/"timezone":"([^"]*)"/g)];
  return zones.every(([, timezone]) => isZone(timezone as string));
}

/** Those that can be cleared now. `lists` follows CHECKED, and `unread` says that a node's declarations are unknown. */
export function findCorrupt(lists: readonly StoredRecord[][], roster: Roster, unread: boolean): StoredRecord[] {
  const members = lists[CHECKED.indexOf(MEMBERS)] ?? [];
  const described = new Set(members.filter((record) => MEMBERS.read(record)).map((record) => MEMBERS.nameOf(record)));
  const clearable = (record: StoredRecord) => {
    // A page may be the last sign that its node declares anything, so it stays until the member record is back.
    if (PAGES.owns(record)) return described.has(sessionOf(record) as string) || !roster.member(sessionOf(record));
    if (!JOBS.owns(record)) return true;
    return !unread && (definitionsOf(roster, record).length === 0 || knowsZones(record));
  };
  return CHECKED.flatMap((kind, index) => lists[index]?.filter((record) => !kind.read(record)) ?? []).filter(clearable);
}

/** Resolves to those that were cleared. A node writes its own member record and pages again once it hears. */
export async function clearCorrupt(survey: Survey, roster: Roster, records: StoredRecord[]): Promise<StoredRecord[]> {
  if (records.length === 0) return [];
  const keys = records.map(({ key }) => key);
  if (roster.members.length > 0 && records.some((record) => [JOBS, ROLES, LOCKS].some((kind) => kind.owns(record)))) {
    await survey.announce(keys);
    await survey.link.pause(LET_GO_MS);
  }
  await prepareToForget(
    survey,
    records.filter((record) => JOBS.owns(record)),
  );
  const now = await survey.now();
  const clear = (record: StoredRecord) => {
    // Left to a node that had never read it, a job would start again from when it was declared, and repeat ticks.
    const [job] = definitionsOf(roster, record);
    return survey.replace(record, job && JOBS.encode({ ...newRecord(job, now), cursor: now }));
  };
  const cleared = await survey.change(keys, () => Promise.all(records.map(clear)));
  return records.filter((_, index) => cleared[index]);
}
