// This node's runs of one set: it claims a timer, runs it, and stores the result. It also recovers the runs of the dead.
//
// A key is held here from before its claim is sent until the store has confirmed the claim's end. So a record that names
// this node's session, and whose key is not held, is a claim that never started.

import { configError, hasCode, quote, type SoloistError } from '../base/errors.js';
import { crashLimit, takenOver } from '../jobs/policy.js';
import { isSpec } from '../jobs/record.js';
import type { JobHandler } from '../jobs/run.js';
import { describeSpec, type Spec } from '../schedule/spec.js';
import type { Node } from '../session/node.js';
import type { Session } from '../session/session-manager.js';
import { type Indexed, type Listed, MAX_VALUE_BYTES, type Outcome, type Slot } from '../stores/contract.js';
import { nameOf } from '../stores/timers/keys.js';
import { describeRun, fullName } from './describe.js';
import { unlessSpent } from './edits.js';
import type { Held } from './held.js';
import type { WorkerSettings } from './options.js';
import { abandon, claim, type Ending, end, giveBack, type Step } from './plan.js';
import {
  type Claim,
  corruptTimer,
  isPlaceholder,
  placeholder,
  RESTING,
  type Seen,
  see,
  type TimerRecord,
  written,
} from './record.js';
import { TimerAttempt } from './run.js';
import type { TimerStore } from './timer-store.js';
import type { TimerHandler } from './types.js';

/** A timer in a time zone that this process lacks is left this long for a node that has it. */
const UNKNOWN_ZONE_MS = 60_000;

/** What all of a node's workers share. */
export interface Shared {
  readonly node: Node;
  readonly store: TimerStore;
  /** The keys that are held, by a worker that has been stopped too. */
  readonly held: Held;
}

export interface RunnerEvents {
  mayStart(): boolean;
  /** A timer has been left in this slot, by a write of this node or of another. */
  left(key: string, slot: Slot, ours: boolean): void;
  /** There may be more room, or less work. */
  changed(): void;
}

function unreadableSchedule(set: string, key: string, spec: Spec): SoloistError {
  const problem = `This node cannot read the schedule of the timer ${quote(key)} in ${quote(set)}: ${quote(describeSpec(spec))}.`;
  return configError(problem, 'It waits for a node that can. If its time zone is a new one, update Node.js.');
}

const sameSlot = (a: Slot, b: Slot | undefined) => a.lane === b?.lane && a.at === b.at;

export class Runner {
  readonly attempts = new Set<TimerAttempt>();
  /** How many keys this runner holds. */
  holding = 0;
  readonly #shared: Shared;
  readonly #set: string;
  /** What the full name of each of its timers begins with. */
  readonly #prefix: string;
  readonly #settings: WorkerSettings;
  readonly #handler: TimerHandler;
  readonly #events: RunnerEvents;

  constructor(shared: Shared, set: string, settings: WorkerSettings, handler: TimerHandler, events: RunnerEvents) {
    this.#shared = shared;
    this.#set = set;
    this.#prefix = fullName(set, '');
    this.#settings = settings;
    this.#handler = handler;
    this.#events = events;
  }

  /** Results on their way to the store take no room, up to as many again. */
  get room(): number {
    const { concurrency } = this.#settings;
    return Math.min(concurrency - this.attempts.size, 2 * concurrency - this.holding);
  }

  /** Claims a timer that is due, and starts it. Resolves to the outcome of that one write. */
  async take(entry: Indexed, session: Session): Promise<Outcome> {
    const { node, store, held } = this.#shared;
    const { key, slot } = entry;
    const seen = see(key, entry.record);
    const now = node.clock.now();
    if (!seen.timer || !sameSlot(slot, seen.slot)) return this.#repair(entry, slot, seen);
    if (!isSpec(seen.timer.spec)) {
      node.link.report(unreadableSchedule(this.#set, nameOf(key), seen.timer.spec));
      return this.#move(entry, slot, { lane: slot.lane, at: now + UNKNOWN_ZONE_MS });
    }

    const claimant = { session: session.id, node: node.name, now };
    const step = claim(this.#nameOf(key), seen.timer, this.#settings.policy, claimant);
    held.add(entry, crashLimit(this.#settings.policy));
    this.holding++;
    const timer = this.#withNotice(step, seen.timer, session.id);
    const outcome = await store.write(seen, timer);
    if (outcome.status === 'conflict') this.#release(key, see(key, outcome.current).slot, false);
    else if (outcome.status === 'unknown') void this.#settle(seen, session.id, undefined, true);
    else {
      const claimed = written(key, timer, outcome.version);
      this.#tell(key, step);
      if (timer?.untold) void this.#tellFailure(claimed).then((told) => this.#release(key, told.slot, true));
      else if (!timer?.run) this.#release(key, claimed.slot, true);
      // Confirmed after the deadline, another node may have run it again already.
      else if (session.lease.remainingMs === 0 || !this.#events.mayStart()) void this.#settle(claimed, session.id);
      else void this.#run(claimed, timer, session, outcome.revision, slot.at);
    }
    return outcome;
  }

  /** For an entry among the running: frees it if its node has died, or if it is this node's and nothing here holds it. */
  async recover(entry: Listed, session: Session): Promise<Outcome | undefined> {
    const { node, store, held } = this.#shared;
    const { key } = entry;
    const seen = see(key, entry.record);
    const { timer } = seen;
    if (held.has(key)) return undefined;
    if (!timer || !sameSlot(RESTING.running, seen.slot)) return this.#repair(entry, RESTING.running, seen);
    if (isPlaceholder(timer) && node.clock.now() < timer.cursor) return undefined;
    const { run, untold } = timer;
    const owner = untold?.by ?? run?.session;
    if (owner !== undefined && owner !== session.id && node.liveness.of(owner) !== 'dead') return undefined;
    let step: Step;
    if (untold) {
      // This session's own is written too, as the entry may be older than its removal.
      step = {
        timer: unlessSpent({ ...timer, untold: owner === session.id ? untold : takenOver(untold, session.id) }),
      };
    } else if (!run) step = { timer: undefined };
    else if (owner === session.id) step = giveBack(timer, run);
    else step = abandon(this.#nameOf(key), timer, run, this.#settings.policy, node.clock.now());
    const next = this.#withNotice(step, timer, session.id);
    const outcome = await store.write(seen, next);
    if (outcome.status === 'applied') {
      this.#tell(key, step);
      this.holding++;
      const { slot } = await this.#tellFailure(written(key, next, outcome.version));
      this.#letGo(key, slot, true);
    }
    // A `set` may have got in between, and left the run as it was.
    return outcome.status === 'conflict' && sameSlot(RESTING.running, see(key, outcome.current).slot)
      ? this.recover({ key, record: outcome.current }, session)
      : outcome;
  }

  async #run(claimed: Seen, timer: TimerRecord, { id, lease }: Session, token: number, dueAt: number): Promise<void> {
    const { attempt: nth, request, startedAt } = timer.run as Claim;
    const attempt = new TimerAttempt(this.#shared.node, lease, this.#set, nameOf(claimed.key), timer, token);
    this.attempts.add(attempt);
    const { outcome, endedAt, detail, interrupted } = await attempt.perform(
      this.#handler as JobHandler,
      this.#settings.policy,
      nth === undefined && request === undefined ? dueAt : startedAt,
    );
    this.attempts.delete(attempt);
    const crashed = interrupted && hasCode(attempt.abortReason, 'SOLOIST_LOST');
    void this.#settle(claimed, id, { outcome, endedAt, token, detail, interrupted, crashed });
    this.#events.changed();
  }

  /**
   * Writes the end of a claim until the store has answered. Without an `ending` it never started. A claim that is
   * `inDoubt` may still land, so the record is written even if it does not show it: only one of the two can apply.
   */
  async #settle(known: Seen, session: string, ending?: Ending, inDoubt = false): Promise<void> {
    const { store } = this.#shared;
    const { key } = known;
    let seen = known;
    for (let failures = 0; !store.link.closed; ) {
      const { timer } = seen;
      const run = timer?.run?.session === session ? timer.run : undefined;
      // With the claim gone, another node has already said what became of this run, and that stands.
      if (!timer || (!run && !(inDoubt && seen.version === known.version))) break;
      let step: Step = { timer };
      if (run) step = ending ? end(this.#nameOf(key), timer, run, this.#settings.policy, ending) : giveBack(timer, run);
      const next = this.#withNotice(step, timer, this.#shared.node.sessions.current?.id ?? session);
      const outcome = await store.write(seen, next);
      if (outcome.status === 'applied') {
        this.#tell(key, step);
        seen = written(key, next, outcome.version);
        break;
      }
      if (outcome.status === 'conflict') seen = see(key, outcome.current);
      else await store.link.recover(outcome.error, ++failures);
    }
    if (ending && seen.timer?.untold) seen = await this.#tellFailure(seen);
    this.#release(key, seen.slot, true);
  }

  /** What to write for a step. A failure is stored with its notice, so that another node can tell if this one dies. */
  #withNotice({ timer, failed }: Step, { set, spec, cursor }: TimerRecord, by: string): TimerRecord | undefined {
    const { events, runtime } = this.#shared.node;
    if (!failed || !events.has('runFailed')) return timer;
    return { ...(timer ?? { set, spec, cursor, deleted: true }), untold: { id: runtime.uniqueId(), by, failed } };
  }

  /** Emits a stored notice of this node's session, and removes it. The timer waits for that, so no listener is awaited. */
  async #tellFailure(known: Seen): Promise<Seen> {
    const { node, store } = this.#shared;
    const { key } = known;
    const notice = known.timer?.untold;
    if (!notice || notice.by !== node.sessions.current?.id) return known;
    if (notice.failed) node.events.emit('runFailed', describeRun(this.#set, nameOf(key), notice.failed));
    let seen = known;
    for (let failures = 0; seen.timer?.untold?.id === notice.id && !store.link.closed; ) {
      const timer = unlessSpent({ ...seen.timer, untold: undefined });
      const outcome = await store.write(seen, timer);
      if (outcome.status === 'unknown') await store.link.recover(outcome.error, ++failures);
      else seen = outcome.status === 'applied' ? written(key, timer, outcome.version) : see(key, outcome.current);
    }
    return seen;
  }

  #release(key: string, slot: Slot | undefined, ours: boolean): void {
    this.#shared.held.delete(key);
    this.#letGo(key, slot, ours);
  }

  #letGo(key: string, slot: Slot | undefined, ours: boolean): void {
    this.holding--;
    if (slot) this.#events.left(key, slot, ours);
    this.#events.changed();
  }

  /** Takes an entry out of the way whose record is corrupt, or has been changed or deleted by hand. */
  async #repair(entry: Listed, from: Slot, seen: Seen): Promise<Outcome> {
    const { store, node } = this.#shared;
    const { key } = entry;
    if (seen.slot) {
      const outcome = await this.#move(entry, from, seen.slot);
      if (outcome.status === 'applied' && !seen.timer) node.events.emit('error', corruptTimer(this.#set, nameOf(key)));
      return outcome;
    }
    // An entry goes only with a write of its record, so one is made, and deleted again.
    const timer = placeholder(0);
    const made = await store.write({ ...seen, slot: from }, timer);
    return made.status === 'applied' ? store.write(written(key, timer, made.version), undefined) : made;
  }

  /** Keeps the record's content, as far as the store can be given it. */
  async #move({ key, record }: Listed, from: Slot, to: Slot): Promise<Outcome> {
    const content = record?.value.replaceAll('\0', '\uFFFD') ?? '';
    const value = content !== '' && Buffer.byteLength(content) <= MAX_VALUE_BYTES ? content : 'corrupt';
    const outcome = await this.#shared.store.link.write({ key, version: record?.version, value, from, to });
    this.#events.left(key, to, false);
    return outcome;
  }

  #tell(key: string, { notRun }: Step): void {
    if (notRun) this.#shared.node.events.emit('notRun', describeRun(this.#set, nameOf(key), notRun));
  }

  #nameOf(key: string): string {
    return this.#prefix + nameOf(key);
  }
}
