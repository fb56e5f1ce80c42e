// This node's side of one lock: all its local holders and waiters, changed together in one write.
// A ticket that names this session and that no one here has is removed. That one rule covers a release, a
// cancellation, and an acquire whose reply was lost.
import { hostname } from 'node:os';
import { configError, hasCode, quote, type SoloistError } from '../base/errors.js';
import { type Change, type Decision, TrackedRecord } from '../records/tracked-record.js';
import { lostError, lostToCorruption } from '../session/lease.js';
import type { Node } from '../session/node.js';
import type { Session } from '../session/session-manager.js';
import { Knocks } from './knocks.js';
import { holdersOf, isExclusive, type Line, LineDraft, LOCKS, type Sharing, type Ticket } from './line.js';

const FIRST_POLL_MS = 4;
/** A node knocks once this many writes in a row have been refused, over at least this long. */
const PATIENCE = { conflicts: 4, ms: 400 };
const HOST = hostname();
const { pid } = process;

/** One caller's wish for one name, from asking to release. */
export interface Claim {
  readonly id: number;
  /** Never queues. */
  readonly once: boolean;
  readonly sharing: Sharing;
  readonly minHoldMs: number | undefined;
  /** Set before the grant. */
  slot: number;
  grant(session: Session, token: number): void;
  /** Without an error, the lock is busy. */
  refuse(error?: SoloistError): void;
  lose(error: SoloistError): void;
  /** An operator asks for the hold to end. May be repeated. */
  cancel(): void;
}

export class Mutex extends TrackedRecord<Line> {
  readonly #node: Node;
  readonly #knocks: Knocks;
  /** The claims that have not been granted, in the order of asking. */
  readonly #waiting = new Map<number, Claim>();
  /** Those of them that never queue. */
  #tries: Set<Claim> | undefined;
  readonly #holders = new Map<number, Claim>();
  /** Until when holders here are owed their `minHold`, by id, for as long as the record names them. */
  #owed: Map<number, number> | undefined;
  readonly #removals: (() => void)[] = [];
  readonly #onReserved: (() => void)[] = [];
  /** The present row of refused writes. `knockAt` is a monotonic time. */
  #refusals: { count: number; knockAt: number } | undefined;
  #pollMs = 0;
  #polledRevision = 0;

  constructor(node: Node, name: string) {
    super(node.records, LOCKS, name);
    this.#node = node;
    this.#knocks = Knocks.of(node);
  }

  /** Whether the store has been seen to have no place for this claim. */
  blocks({ id, sharing }: Claim): boolean {
    return this.#waiting.has(id) && !new LineDraft(this.value, this.#node.clock.now()).admits(sharing);
  }

  add(claim: Claim): void {
    this.#waiting.set(claim.id, claim);
    if (claim.once) this.#tries = (this.#tries ?? new Set()).add(claim);
    // A claim is only ever refused from a fresh look.
    const first = this.value?.holder ?? this.value?.waiters?.[0];
    if (this.value && (claim.once || first?.permits !== claim.sharing.permits)) this.refresh();
    else this.wake();
  }

  /** Gives a holder a `minHold` that its ticket did not ask for. Resolves when the store has it, if it ever does. */
  reserve(claim: Claim, until: number): Promise<void> {
    this.#owed = (this.#owed ?? new Map()).set(claim.id, until);
    return new Promise((resolve) => {
      this.#onReserved.push(resolve);
      this.wake();
    });
  }

  /** Resolves when the store has taken the change, or a try has failed. */
  remove(claim: Claim, heldUntil?: number): Promise<void> {
    this.#endWait(claim);
    this.#holders.delete(claim.id);
    if (heldUntil === undefined) this.#owed?.delete(claim.id);
    else this.#owed = (this.#owed ?? new Map()).set(claim.id, heldUntil);
    if (this.#node.link.closed) return Promise.resolve();
    return new Promise((resolve) => {
      this.#removals.push(resolve);
      this.wake();
    });
  }

  /** Lets go of those who wait for `remove`, oldest first. */
  endRemovals(count = this.#removals.length): void {
    if (count > 0) for (const resolve of this.#removals.splice(0, count)) resolve();
  }

  override mentions(session: string): boolean {
    return this.value?.holder?.session === session || !!this.value?.waiters?.some((t) => t.session === session);
  }

  protected get needed(): boolean {
    if (this.#holders.size > 0 || this.#waiting.size > 0 || this.#removals.length > 0) return true;
    // A record left only for its `minHold` is deleted by whoever saw it last.
    return !!this.value && (!this.value.holder || this.mentions(this.#node.sessions.current?.id ?? ''));
  }

  protected override failed(error: SoloistError): void {
    const refused = hasCode(error, 'SOLOIST_UNREACHABLE') ? (this.#tries ?? []) : this.#waiting.values();
    for (const claim of refused) claim.refuse(error);
    if (this.unreadable) for (const claim of this.#holders.values()) claim.lose(lostToCorruption(error));
    this.endRemovals();
  }

  protected override conflicted(): void {
    const now = this.#node.runtime.monotonic();
    this.#refusals ??= { count: 0, knockAt: now + PATIENCE.ms };
    if (++this.#refusals.count < PATIENCE.conflicts || now < this.#refusals.knockAt) return;
    // The first release does not give way, so a knock may be in vain. Those who do get a turn before the next.
    this.#refusals.knockAt = now + this.#knocks.knock(this.name) + PATIENCE.ms;
  }

  protected override confirmed(): void {
    const session = this.#node.sessions.current;
    if (!session) return;
    const holders = holdersOf(this.value);
    if (this.#holders.size > 0 || this.#owed) this.#forgetUnnamed(holders, session.id);
    for (const { session: owner, id, slot = 0, cancelled } of holders) {
      if (owner !== session.id) continue;
      const claim = this.#waiting.get(id);
      if (cancelled) (claim ?? this.#holders.get(id))?.cancel();
      else if (claim) {
        this.#endWait(claim);
        this.#holders.set(id, claim);
        claim.slot = slot;
        // Any revision at which the record names this holder is above all of the slot's last holder's, and below the next's.
        claim.grant(session, this.revision);
      }
    }
  }

  protected decide(): Decision<Line> {
    const { sessions, clock, liveness } = this.#node;
    const session = sessions.current?.id;
    if (!session) return { effects: () => this.#done(this.#removals.length) };
    const now = clock.now();
    const line = new LineDraft(this.value, now);
    const gone = (ticket: Ticket) =>
      ticket.session === session
        ? !this.#holders.has(ticket.id) && !this.#waiting.has(ticket.id)
        : liveness.of(ticket.session) === 'dead';
    for (const holder of line.holders) {
      if (holder.session !== session) continue;
      // A waiter that was granted the lock as it gave up is owed no minimum hold.
      const until = this.#owed?.get(holder.id);
      if (until !== undefined || gone(holder)) line.reserve(holder, until);
    }
    const refused = this.#join(line.advance(gone), session, now);

    const value = line.toRecord();
    const changed = value !== this.value;
    const giveWayMs = changed ? this.#knocks.giveWayMs(this, session, now) : 0;
    if (giveWayMs > 0) return { effects: () => this.later(giveWayMs) };
    const removals = this.#removals.length;
    const reserved = this.#onReserved.length;
    return {
      write: changed ? { value, label: value?.holder?.node, tell: audienceOf(line, session) } : undefined,
      effects: () => {
        this.#done(removals);
        if (reserved > 0) for (const resolve of this.#onReserved.splice(0, reserved)) resolve();
        if (refused.length > 0) this.#refuse(refused, line, session);
        if (!changed) this.#wait(line, session, now);
      },
    };
  }

  /** Nothing is left to write for that many of the removals. */
  #done(removals: number): void {
    if (this.#refusals) this.#knocks.withdraw(this.name);
    this.#refusals = undefined;
    this.endRemovals(removals);
  }

  #forgetUnnamed(holders: readonly Ticket[], session: string): void {
    const named = idsOf(holders, session);
    for (const claim of this.#holders.values()) {
      if (!named.has(claim.id)) claim.lose(lostError('its record no longer names this node'));
    }
    for (const id of this.#owed?.keys() ?? []) if (!named.has(id)) this.#owed?.delete(id);
  }

  /** Adds as many of this node's waiters as the line has room for. Returns those that may not join it. */
  #join(line: LineDraft, session: string, since: number): Claim[] {
    const refused: Claim[] = [];
    if (this.#waiting.size === 0) return refused;
    const node = this.#node.name;
    const host = node === HOST ? undefined : HOST;
    const present = this.value && idsOf(line.holders.concat(line.waiters), session);
    for (const claim of this.#waiting.values()) {
      const { id, once, sharing, minHoldMs } = claim;
      if (present?.has(id) || (once && !line.admits(sharing))) continue;
      if (!agrees(claim, line)) refused.push(claim);
      else if (!line.hasRoomFor(session)) break;
      else {
        // Fields with no value slow the encoding of every plain lock.
        const ticket = host ? { session, id, node, since, pid, host } : { session, id, node, since, pid };
        line.join(minHoldMs || !isExclusive(sharing) ? { ...ticket, minHoldMs, ...sharing } : ticket);
      }
    }
    if (!this.#tries?.size) return refused;
    const holding = idsOf(line.holders, session);
    for (const claim of this.#tries) if (!holding.has(claim.id)) refused.push(claim);
    return refused;
  }

  #refuse(claims: readonly Claim[], line: LineDraft, session: string): void {
    // No one is refused for a ticket that may be a dead node's. The answer about it wakes this record.
    const inDoubt = (ticket: Ticket) =>
      ticket.session !== session && this.#node.liveness.of(ticket.session) !== 'alive';
    if (line.holders.some(inDoubt) || line.waiters.some(inDoubt)) return;
    for (const claim of claims) {
      if (!this.#waiting.has(claim.id)) continue;
      claim.refuse(agrees(claim, line) ? undefined : otherPermits(this.name, claim, line));
    }
  }

  /** The record is as it should be. It is read again when a reserve ends, and while another node could grant here. */
  #wait({ holders: [holder], reserves }: LineDraft, session: string, now: number): void {
    const waits = this.#waiting.size > 0;
    const exclusive = holder !== undefined && isExclusive(holder);
    const frozen = exclusive ? holder.session === session : reserves.some(({ slot }) => slot === undefined);
    let delayMs = waits && !frozen ? this.#nextPollMs() : Infinity;
    if (!holder || (waits && !exclusive))
      for (const { until } of reserves) delayMs = Math.min(delayMs, until - now + 1);
    if (delayMs < Infinity) this.later(delayMs, () => this.refresh());
  }

  #endWait(claim: Claim): void {
    this.#waiting.delete(claim.id);
    this.#tries?.delete(claim);
  }

  /** Often while the line moves, and ever less while it does not. */
  #nextPollMs(): number {
    const { hinted, pollMs } = this.#node.watcher;
    const first = hinted ? Math.min(pollMs, 100) : FIRST_POLL_MS;
    this.#pollMs = this.revision === this.#polledRevision ? Math.min(pollMs, this.#pollMs * 1.5) : first;
    this.#polledRevision = this.revision;
    return this.#pollMs;
  }
}

/**
 * A grant to another node is told to the holders alone, who are the next to write, so a long line does not read at each
 * grant. The first release, whose tickets have no `since`, hears only a hint that is for all.
 */
function audienceOf({ granted, holders }: LineDraft, own: string): Change<Line>['tell'] {
  if (granted.every(({ session }) => session === own)) return undefined;
  if (granted.some(({ since }) => since === undefined)) return 'hint';
  return [...new Set(holders.map(({ session }) => session))].filter((session) => session !== own);
}

function idsOf(tickets: readonly Ticket[], session: string): Set<number> {
  const ids = new Set<number>();
  for (const ticket of tickets) if (ticket.session === session) ids.add(ticket.id);
  return ids;
}

const agrees = ({ sharing }: Claim, { permits }: LineDraft) =>
  permits === undefined || permits === (sharing.permits ?? 1);

function otherPermits(name: string, { sharing }: Claim, { permits }: LineDraft): SoloistError {
  return configError(
    `The lock ${quote(name)} is in use with permits: ${permits}, and this call has permits: ${sharing.permits ?? 1}.`,
    'Give every caller the same number. It can change once no one holds the lock or waits for it.',
  );
}
