// This node's side of one role's election. campaign.ts says what to do, and this carries it out.
//
//   following ──(no live holder)──▶ vacant ──(its turn, and its write applies)──▶ leading
//       ▲                             │  ▲                                          │ asked to end, or lost
//       └────(another takes it)───────┘  └──(release)── ended ◀──(the work ends)────┘
import { type Deferred, deferred } from '../base/deferred.js';
import type { SoloistError } from '../base/errors.js';
import type { ClusterEvents } from '../base/events.js';
import { type Decision, TrackedRecord } from '../records/tracked-record.js';
import { lostError, lostToCorruption } from '../session/lease.js';
import type { Node } from '../session/node.js';
import type { Session } from '../session/session-manager.js';
import { Hold, stoppedError } from '../session/term.js';
import { type Action, type Situation, type Successor, whileFollowing, whileLeading } from './campaign.js';
import type { Fleet } from './fleet.js';
import { offersKey, ROLES, type RoleRecord } from './records.js';

/** What a node does while it leads: a role's listeners, a leader callback, or a job. */
export interface LeaderWork {
  /** Its user is handed the term, so no term may be given to two of these. */
  readonly showsTerm?: boolean;
  /** Its number, if it is a shard. */
  readonly shard?: number;
  /** It is a shard, or a job and this is its own role, which a node follows only while it may have to lead it. */
  readonly followedOnDemand?: boolean;
  /** Whether an automatic move would have to wait for it. */
  isBusy(): boolean;
  begin(term: Hold): void;
  /** Work that is `followedOnDemand` is told, at each look at the record, which session holds the role, if any. */
  ledBy?(session: string | undefined): void;
  /** Resolves when its work under this term has ended. Never rejects. */
  end(reason: SoloistError): Promise<unknown>;
}

interface Leading {
  readonly is: 'leading';
  readonly id: string;
  readonly term: Hold;
  /** What its events say. */
  readonly about: ClusterEvents['granted'];
  /** Set once the term has been asked to end. */
  successor?: Successor;
  over?: Deferred;
  /** Work that left in mid-term, until it ends. */
  leaving?: Set<Promise<unknown>>;
  /** Work that shows the term has had it, and left. */
  spent?: boolean;
}

type State =
  | { readonly is: 'following' }
  | { readonly is: 'vacant'; readonly revision: number; readonly since: number; readonly reminded?: boolean }
  | Leading
  | { readonly is: 'ended'; readonly successor: Successor | undefined };

const FOLLOWING: State = { is: 'following' };

/** How long the first choice has a vacant role to itself: time for it to hear, by polling alone. */
export const graceMs = ({ watcher }: Node): number => 2 * Math.min(watcher.pollMs, 1000) + 100;

export class RoleElection extends TrackedRecord<RoleRecord> {
  readonly role: string;
  readonly #node: Node;
  readonly #fleet: Fleet;
  readonly #onTakenUnasked: (role: string) => void;
  readonly #work = new Set<LeaderWork>();
  /** The one piece of that work which is `followedOnDemand`, if any. */
  #onDemand: LeaderWork | undefined;
  #observers: Set<() => void> | undefined;
  /** It starts as `vacant`, at a revision that no record has, so that it is kept until the record has been read once. */
  #state: State = { is: 'vacant', revision: -1, since: 0 };
  #restsUntil = 0;
  /** A reading of the roster that was asked for at this revision of the record. */
  #rosterCheck: { readonly revision: number; pending: Promise<void> | undefined } | undefined;

  /** `onTakenUnasked` is called when this node takes the role although it is not preferred, and no one stepped down for it. */
  constructor(node: Node, fleet: Fleet, role: string, onTakenUnasked: (role: string) => void) {
    super(node.records, ROLES, role);
    this.role = role;
    this.#node = node;
    this.#fleet = fleet;
    this.#onTakenUnasked = onTakenUnasked;
    this.refresh();
  }

  /** The term that work may start under. */
  get term(): Hold | undefined {
    return this.#leading?.term.valid ? this.#leading.term : undefined;
  }

  /** Whether the role is vacant, and this node may yet take it. */
  get contending(): boolean {
    if (this.#leading || this.leader !== undefined) return false;
    return this.#fleet.roster.isEligible(this.role, this.#node.sessions.current?.id);
  }

  get busy(): boolean {
    return [...this.#work].some((work) => work.isBusy());
  }

  get leader(): string | undefined {
    const holder = this.value?.holder;
    if (!holder || this.#node.liveness.isDead(holder.session)) return undefined;
    const session = this.#node.sessions.current;
    // Without a session this node hears nothing, so it cannot say.
    return session && (holder.session !== session.id || this.term) ? holder.node : undefined;
  }

  /** Resolves once the record has been read, and this node has taken or released the role if it was to. */
  async decided(): Promise<void> {
    await this.settled();
    while (this.#rosterCheck?.pending) await this.#rosterCheck.pending.then(() => this.settled());
  }

  add(work: LeaderWork): void {
    if (this.#work.has(work)) return;
    this.#work.add(work);
    if (work.followedOnDemand) this.#onDemand = work;
    const session = this.#node.sessions.current?.id;
    if (session && work.showsTerm && this.#leading?.spent)
      void this.handOver({ session }, 'the role was started again');
    else if (this.term) work.begin(this.term);
    this.wake();
  }

  /** Resolves when the work has ended and, if it was the last, the role is released. */
  async remove(work: LeaderWork, why: string): Promise<void> {
    if (!this.#work.has(work)) return;
    const leading = this.term && this.#work.size > 1 ? this.#leading : undefined;
    const ending = leading ? this.#leave(leading, work, why) : this.handOver('best', why);
    this.#work.delete(work);
    if (work === this.#onDemand) this.#onDemand = undefined;
    this.wake();
    await ending;
  }

  /** `observer` is called after each look at the record. */
  observe(observer: () => void): void {
    this.#observers = (this.#observers ?? new Set()).add(observer);
    this.wake();
  }

  unobserve(observer: () => void): void {
    this.#observers?.delete(observer);
    this.wake();
  }

  /** Ends the term, waits for the work, then releases. `restMs` keeps this node from taking it straight back. */
  async handOver(successor: Successor, why: string, restMs = 0): Promise<void> {
    const leading = this.#leading;
    if (leading?.term.valid) {
      leading.successor = successor;
      // The roster may name no other node yet. Staying out for two grace periods lets one hear, and then acquire.
      const stayOutMs = successor === 'another' ? 2 * graceMs(this.#node) : restMs;
      this.#restsUntil = this.#node.runtime.monotonic() + stayOutMs;
    }
    // Past the deadline too: its timer may not have run, and work that is leaving must still be told.
    leading?.term.abort(leading.term.abortReason ?? stoppedError(why));
    await this.ended();
    await this.decided();
  }

  /** Resolves when the work under the present term has ended. */
  async ended(): Promise<void> {
    const leading = this.#leading;
    if (leading) leading.over ??= deferred();
    await leading?.over?.promise;
  }

  override mentions(session: string): boolean {
    return this.value?.holder?.session === session;
  }

  /** An observer does not keep `prune` away. */
  override get inUse(): boolean {
    return super.inUse && this.#work.size > 0;
  }

  protected get needed(): boolean {
    const session = this.#node.sessions.current?.id;
    if (this.#state !== FOLLOWING || this.#observers?.size || (session && this.mentions(session))) return true;
    // The preferred node may be frozen, so a role that is vacant, or about to be, is followed until it has a leader.
    const unled = !this.#fleet.roster.isEligible(this.role, this.value?.holder?.session);
    for (const { followedOnDemand } of this.#work)
      if (!followedOnDemand || unled || this.#fleet.mustFollow(this.role)) return true;
    return false;
  }

  protected override failed(error: SoloistError): void {
    if (!this.unreadable) return;
    if (this.#leading) this.#leading.term.lose(lostToCorruption(error));
    else this.#state = FOLLOWING;
    this.#tellObservers();
  }

  protected override confirmed(): void {
    const leading = this.#leading;
    if (leading && this.value?.holder?.term !== leading.id) {
      leading.term.lose(lostError('its record no longer names this node'));
    }
  }

  protected decide(): Decision<RoleRecord> {
    const session = this.#node.sessions.current;
    if (!session || (this.#leading && !this.term)) return { effects: () => this.#carryOut({ do: 'nothing' }) };
    const situation = this.#situation(session.id);
    const action = this.#leading ? whileLeading(situation) : whileFollowing(situation);
    // Fields that a later release added are kept.
    const { holder, request, next, reserved, forBalance, ...rest } = this.value ?? {};
    if (action.do === 'release') {
      const value = { ...rest, ...action.advice };
      return { write: { value, tell: 'announce' }, effects: () => this.#released(action.remind) };
    }
    if (action.do !== 'acquire') return { effects: () => this.#carryOut(action, situation.vacantMs) };
    // No two terms are taken from the same revision by one session.
    const term = `${session.id}.${this.revision.toString(36)}`;
    const { node } = situation;
    return {
      write: { value: { ...rest, holder: { session: session.id, node, term } }, label: node, tell: 'announce' },
      effects: () => this.#begin(session, term, next === session.id && !forBalance),
    };
  }

  get #leading(): Leading | undefined {
    return this.#state.is === 'leading' ? this.#state : undefined;
  }

  #situation(session: string): Situation {
    const { liveness, runtime, name, options } = this.#node;
    const [state, check, holder, now] = [this.#state, this.#rosterCheck, this.value?.holder, runtime.monotonic()];
    return {
      role: this.role,
      record: this.value,
      roster: this.#fleet.roster,
      rosterIsFresh: check?.revision === this.revision && !check.pending,
      session,
      node: name,
      willing: this.#work.size > 0 && this.#fleet.candidacy.ready,
      vacant: !holder || (holder.session !== session && liveness.of(holder.session) === 'dead'),
      vacantMs: state.is === 'vacant' && state.revision === this.revision ? now - state.since : 0,
      restMs: this.#restsUntil - now,
      graceMs: graceMs(this.#node),
      ttlMs: options.ttlMs,
      successor: state.is === 'ended' ? state.successor : undefined,
    };
  }

  #carryOut(action: Action, vacantMs = 0): void {
    const { link, runtime } = this.#node;
    if (action.do === 'hand over') void this.handOver(action.to, action.why);
    else if (action.do === 'read the roster') this.#checkRoster();
    else if (action.do === 'wait') {
      const reminded = this.#state.is === 'vacant' && this.#state.revision === this.revision && this.#state.reminded;
      if (action.remind && !reminded) link.announce(offersKey(action.remind));
      const since = runtime.monotonic() - vacantMs;
      this.#state = { is: 'vacant', revision: this.revision, since, reminded: reminded || !!action.remind };
      this.later(action.ms);
    } else {
      this.#rosterCheck = undefined;
      if (!this.#leading) this.#state = FOLLOWING;
    }
    this.#tellObservers();
  }

  #tellObservers(): void {
    this.#onDemand?.ledBy?.(this.value?.holder?.session);
    for (const observer of this.#observers ?? []) observer();
  }

  #checkRoster(): void {
    if (this.#state === FOLLOWING) this.#state = { is: 'vacant', revision: -1, since: 0 };
    if (this.#rosterCheck?.revision === this.revision) return;
    const check = {
      revision: this.revision,
      pending: this.#fleet.reload().then(() => {
        check.pending = undefined;
        this.wake();
      }) as Promise<void> | undefined,
    };
    this.#rosterCheck = check;
  }

  #released(remind: string | undefined): void {
    const { link, runtime, watcher } = this.#node;
    if (remind) link.announce(offersKey(remind));
    this.#state = { is: 'vacant', revision: this.revision, since: runtime.monotonic(), reminded: !!remind };
    watcher.hurry();
  }

  #begin({ id: session, lease }: Session, id: string, toStay: boolean): void {
    this.#state = FOLLOWING;
    // The reply may have come after the deadline, or after the last work left.
    if (lease.remainingMs === 0 || this.#work.size === 0 || !this.#fleet.candidacy.ready) return;
    const term = new Hold(lease, this.revision, (reason) => void this.#end(leading, reason));
    const shard = [...this.#work].find((work) => work.shard !== undefined)?.shard;
    const about = { role: this.role, token: term.token, ...(shard !== undefined && { shard }) };
    const leading: Leading = { is: 'leading', id, term, about };
    this.#state = leading;
    if (!toStay && this.#fleet.roster.preferred(this.role)?.session !== session) this.#onTakenUnasked(this.role);
    this.#node.events.emit('granted', { ...about });
    for (const work of [...this.#work]) if (term.valid && this.#work.has(work)) work.begin(term);
  }

  async #leave(leading: Leading, work: LeaderWork, why: string): Promise<void> {
    if (work.showsTerm) leading.spent = true;
    const ending = work.end(stoppedError(why));
    leading.leaving = (leading.leaving ?? new Set()).add(ending);
    await ending;
    leading.leaving.delete(ending);
  }

  async #end(leading: Leading, reason: SoloistError): Promise<void> {
    const ending = [...this.#work].map((work) => work.end(reason));
    this.#node.events.emit('revoked', { ...leading.about, reason });
    await Promise.all([...ending, ...(leading.leaving ?? [])]);
    leading.term.finish();
    this.#state = { is: 'ended', successor: leading.successor };
    this.#rosterCheck = undefined;
    this.wake();
    leading.over?.resolve();
  }
}
