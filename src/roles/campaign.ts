// What one node should do about one role now. Pure.
//
// The record is released only when it names this session and nothing here holds it. That one rule covers a finished
// term and an acquire whose reply was lost.
import type { RoleRecord } from './records.js';
import type { Roster } from './roster.js';

/** Who should try first after a hand-over. After a step-down it is `another`, and after a stop the `best`. */
export type Successor = { readonly session: string; readonly forBalance?: true } | 'in-turn' | 'another' | 'best';

export interface Situation {
  readonly role: string;
  readonly record: RoleRecord | undefined;
  readonly roster: Roster;
  /**
   * Whether the roster has been read again since this decision was first asked for. It is read apart from the record,
   * so it may be the older of the two, and what an old roster would get wrong waits for this.
   */
  readonly rosterIsFresh: boolean;
  readonly session: string;
  readonly node: string;
  /** Whether this node is ready, and has work for the role. */
  readonly willing: boolean;
  /** Whether the record has no holder, or one that the store has declared dead. */
  readonly vacant: boolean;
  /** How long ago this node first saw it so, at this revision. */
  readonly vacantMs: number;
  /** How much longer this node must leave the role to others. */
  readonly restMs: number;
  /** How long the first choice has a vacant role to itself. */
  readonly graceMs: number;
  readonly ttlMs: number;
  /** Who this node's last term was ended for. */
  readonly successor: Successor | undefined;
}

export type Action =
  | { readonly do: 'nothing' | 'read the roster' | 'acquire' }
  /** `remind` is a session that has been left the role, and may not be following its record. */
  | { readonly do: 'wait'; readonly ms: number; readonly remind: string | undefined }
  | { readonly do: 'hand over'; readonly to: Successor; readonly why: string }
  | { readonly do: 'release'; readonly advice: Advice; readonly remind: string | undefined };

type Advice = Pick<RoleRecord, 'next' | 'reserved' | 'forBalance'>;

const NOTHING: Action = { do: 'nothing' };
const READ_ROSTER: Action = { do: 'read the roster' };

/** For a node whose term is valid. */
export function whileLeading({ role, record, roster, rosterIsFresh, node }: Situation): Action {
  const request = record?.request;
  if (request?.to) return { do: 'hand over', to: { session: request.to }, why: 'the role is being moved' };
  if (request) return { do: 'hand over', to: 'another', why: 'an operator asked this node to step down' };
  if (roster.allows(role, node)) return NOTHING;
  // The drain or pin may have been lifted already.
  return rosterIsFresh ? { do: 'hand over', to: 'best', why: 'this node is no longer eligible' } : READ_ROSTER;
}

/** For a node that has no term. */
export function whileFollowing(situation: Situation): Action {
  const { role, record, roster, session } = situation;
  if (record?.holder?.session === session) return release(situation);
  if (!situation.vacant || !situation.willing || !roster.isEligible(role, session)) return NOTHING;

  const advised = record?.next !== undefined && roster.isEligible(role, record.next) ? record.next : undefined;
  if (advised !== record?.next && !situation.rosterIsFresh) return READ_ROSTER;
  // A move to this node is newer than whatever it was resting for.
  if (advised === session && record?.reserved) return { do: 'acquire' };
  const preferred = roster.preferred(role)?.session;
  // A live successor may be slow to hear, and taking the role from it would undo the move. A dead one expires in a ttl.
  const graceMs = advised && record?.reserved ? Math.max(situation.ttlMs, situation.graceMs) : situation.graceMs;
  const ms = Math.max(situation.restMs, (advised ?? preferred) === session ? 0 : graceMs - situation.vacantMs);
  if (ms <= 0) return { do: 'acquire' };
  // The node that released the role may have had another roster, or have died before it could remind its successor.
  // If this is that node, and its term has only just ended, the reply to its release was lost.
  const reminds = preferred === session || situation.successor !== undefined;
  return { do: 'wait', ms, remind: reminds ? toRemind(situation, advised) : undefined };
}

/** `next`, unless it follows the role's record anyway. A reminder makes it read the records of all its roles. */
function toRemind({ role, roster, session }: Situation, next: string | undefined): string | undefined {
  const follows = next === session || next === roster.preferred(role)?.session || roster.isFollowedByAll(role);
  return follows ? undefined : next;
}

function release(situation: Situation): Action {
  const { role, record, roster, rosterIsFresh, session, successor, willing } = situation;
  const releaseWith = (advice: Advice): Action => ({ do: 'release', advice, remind: toRemind(situation, advice.next) });
  // A request may have come while the term was ending.
  const asked = record?.request?.to;
  const to = asked === undefined ? successor : { session: asked, forBalance: true };
  if (typeof to === 'object') return releaseWith({ next: to.session, reserved: true, forBalance: to.forBalance });
  const followedByAll = roster.isFollowedByAll(role);
  // An old roster would pass over a newcomer, which could not take the role by itself.
  if (!rosterIsFresh && (successor === 'in-turn' || (successor === 'another' && !followedByAll))) return READ_ROSTER;
  // After a stop, name a successor only where it helps. A shard or a job's own role needs none, as its new preferred
  // node starts to follow the record when the roster changes. Nor does a role for which this node is a candidate
  // again, as after `replace`: it may still be the preferred node, and should then take the role back.
  const needsAdvice = followedByAll && !(willing && roster.isEligible(role, session));
  let next: string | undefined;
  if (successor === 'in-turn') next = roster.turnAfter(role, session)?.session;
  else if (successor === 'another' || (successor && needsAdvice))
    next = roster.preferredWithout(role, session)?.session;
  if (next === undefined) return releaseWith({});
  const [reserved, forBalance] = [successor === 'another' || undefined, successor === 'best' || undefined];
  return releaseWith({ next, reserved, forBalance });
}
