// What one node should write to a job's record now. Pure: every policy is here, and no I/O.
//
// The write is the claim. It moves the cursor, adds the `running` entry and logs what was passed over, all on one
// version, so a tick cannot be claimed twice or vanish, whoever tries and whatever they believe about leadership.
import { formatMs } from '../base/duration.js';
import { quote } from '../base/errors.js';
import type { Outcome } from '../base/events.js';
import { plus, without } from '../base/lists.js';
import { timetableOf } from '../schedule/timetable.js';
import { Draft } from './draft.js';
import { LONGEST_LOG } from './history.js';
import { type Detail, type Entry, endOf } from './log.js';
import {
  CANCELLED,
  expectedSince,
  isFailure,
  isLate,
  NODE_DIED,
  type PassedOver,
  retryAt,
  runsAgain,
  splitDue,
  takenOver,
} from './policy.js';
import {
  entryOf,
  firstCursor,
  type JobRecord,
  type Notice,
  type Pending,
  type Progress,
  type Running,
  type Timing,
} from './record.js';
import { LOST } from './recovery.js';
import type { Gate, Situation } from './situation.js';
import { KEEPS_BLOCKING, keepsBlocking } from './stalls.js';
import { between, dueAt, dueTicks, firstShared, nextTick, type Stretch, ticksOf } from './ticks.js';

/** Keeps the record within what a store can hold. */
const MOST_RUNNING = 100;
const MOST_OUTPUTS = 10;
const MOST_NOTICES = 10;
/** No one watches job records, so a node that waits on another's run looks again this often. */
const LOOK_AGAIN_MS = 1000;
const WITHDRAWN = 'its schedule was replaced';
const NOT_RETRIED = "It is not tried again, whatever `retry` says, unless the job has onCrash: 'rerun'.";

/** The first release may add later ticks to an entry that has waited, which then counts as any other. */
const waitsOrWaited = ({ waiting, waited, until }: Pending) => !!waiting || (!!waited && until === undefined);

export class Plan extends Draft {
  /** To be started once the write is confirmed. One to a write, so that each run has its own token. */
  start: Running | undefined;
  /** The queued run that this node waits to start. */
  waitsFor: Pending | undefined;
  /** Another node must hear of this write. */
  announce = false;
  /** When to plan again, if nothing happens before. */
  wakeAt = Infinity;
  /** The wake is for another node's run, so the record must be read first. */
  waitsOnOthers = false;
  /** Nothing but results has changed. */
  onlyResults = false;
  #newNotices = 0;
  readonly #at: Situation;
  /** Under `everywhere`, the session whose ticks these are. */
  readonly #ownSession: string | undefined;

  constructor(stored: JobRecord, situation: Situation) {
    super(stored);
    this.#at = situation;
    this.#ownSession = situation.startFrom && situation.session;
    this.#recordResults();
    const recorded = this.edits;
    this.#reclaimOrphans();
    for (const { entry, shownOutput } of situation.attempts) if (shownOutput) this.#showOutput(entry, shownOutput);
    if (situation.successWithinMs !== undefined) this.#expectSuccess(situation.successWithinMs);
    if (this.record.untold) this.#tidyNotices(this.record.untold);
    if (!situation.active) this.#endWaits();
    // History that has not been moved out yet holds claims back, so the record cannot outgrow the store.
    if (!situation.active || this.record.log.length >= LONGEST_LOG) return;
    this.#tidyProgress();
    const mayHaveOldTicks = this.queue.length > 0 || situation.newTiming;
    // A tick that is withdrawn must not be what a due one is skipped for.
    if (situation.newTiming) this.#skipWithdrawn();
    this.#admitDue();
    if (situation.newTiming) this.#changeTiming(situation.newTiming);
    this.#expireQueue();
    if (mayHaveOldTicks) this.#skipWithdrawn();
    this.#startOne();
    this.#endWaits();
    this.#findWake();
    this.onlyResults = this.edits === recorded;
  }

  get #progress(): Progress {
    return this.#ownSession === undefined ? this.record : (this.record.lanes?.[this.#ownSession] as Progress);
  }

  /** A `delay` has no next tick until its last has finished. */
  get #delayed(): boolean {
    return 'delayMs' in this.record.spec && [...this.running, ...this.queue].some((work) => this.#ours(work));
  }

  #ours({ lane }: Pending): boolean {
    return lane === this.#ownSession;
  }

  /** Whether `overlap` counts it. Old work that is being made up for must not cost the ticks that come due meanwhile. */
  #isCurrent(work: Pending): boolean {
    const isBacklog = work.reason === 'backfill' || (work.reason === 'catch-up' && this.#at.policy.catchUp === 'all');
    return this.#ours(work) && !isBacklog;
  }

  #recordResults(): void {
    for (const { run, outcome, endedAt, token, detail, cancelled } of this.#at.results) {
      // With its entry gone, another node has already said what became of this run, and that stands.
      const entry = entryOf(this.record, run);
      if (!entry || this.record.log.length >= LONGEST_LOG || this.#newNotices >= MOST_NOTICES) continue;
      this.running = without(this.running, entry);
      this.#end(cancelled ? { ...entry, replaced: true, cancelled } : entry, outcome, endedAt, token, detail);
    }
  }

  #reclaimOrphans(): void {
    const { session, active, now } = this.#at;
    for (const entry of this.running) {
      if (this.#at.runs.isHere(entry)) continue;
      if (entry.session === session) {
        // A claim of ours whose reply was lost. It never started, so it is owed as it was.
        this.running = without(this.running, entry);
        const work = this.#requeue(this.#at.admission ? { ...entry, ...this.#afterWait() } : entry, entry.attempt);
        if (entry.cancelled) this.cancelQueued(work, now);
        else if (entry.repeat) {
          this.finished(work, now);
          this.#drop(work, 'missed', LOST);
        }
      } else if (active && this.#at.runs.isDead(entry.session)) {
        this.running = without(this.running, entry);
        this.#end(entry, 'abandoned', now, 0, { error: NODE_DIED, output: entry.output });
      }
    }
  }

  /** Logs an attempt that has left `running`, and either queues the next or gives the run up. */
  #end(run: Running, outcome: Outcome, endedAt: number, token: number, detail: Detail | undefined): void {
    const { policy, job } = this.#at;
    const succeeded = outcome === 'succeeded';
    const again = !run.replaced && !run.repeat && runsAgain(policy, run, outcome);
    const lost = outcome === 'aborted' || outcome === 'abandoned';
    const blocks = again && lost && keepsBlocking(job, run, this.record.log, detail?.error);
    const told = blocks ? { ...detail, error: `${detail?.error?.replace(/\.$/, '')}. ${KEEPS_BLOCKING}` } : detail;
    this.finished(run, endedAt);
    const logged = this.logRun(run, outcome, endedAt, token, succeeded ? told : this.#explain(run, outcome, told));
    if (succeeded) return;
    const attempt = run.attempt ?? 1;
    if (again && !blocks) {
      this.#requeue(run, attempt + 1, retryAt(policy, attempt, outcome, endedAt));
    } else if (isFailure(run, outcome)) this.#notify({ failed: logged });
  }

  #explain({ cancelled, replaced, lane }: Running, outcome: Outcome, detail: Detail | undefined): Detail | undefined {
    if (cancelled) {
      return { ...detail, error: outcome === 'aborted' ? CANCELLED : `${CANCELLED}; ${detail?.error}`, cancelled };
    }
    if (outcome !== 'aborted' || this.#at.policy.onCrash === 'rerun' || replaced || lane !== undefined) return detail;
    return { ...detail, error: `${detail?.error} ${NOT_RETRIED}` };
  }

  #requeue(run: Running, attempt?: number, notBefore?: number): Pending {
    const { session, node, startedAt, replaced, cancelled, output, ...rest } = run;
    const work = { ...rest, attempt, notBefore };
    this.queue = [work, ...this.queue];
    this.announce ||= !this.#at.active;
    return work;
  }

  /** Passes over queued work. If that is a retry, the run has now failed for good. */
  #drop(work: Pending, outcome: PassedOver, why: string, ticks = ticksOf(work, this.record)): void {
    this.take(work, ticks.last);
    this.logPassed(ticks, outcome, why, work);
    if (!work.attempt) return;
    const entries = this.record.log.entries();
    // Under `everywhere`, only its node's name tells a session's attempts from the others'.
    const ranIt = (node: string) =>
      work.lane ? work.lane === this.#at.session && node === this.#at.node : node !== '';
    const isAttempt = ([at, , node, , , , detail]: Entry) =>
      at === work.at && detail?.request === work.request && ranIt(node);
    const attempts = entries.filter(isAttempt);
    // Processes may share a name too, and then the end of the session's last failure picks its own.
    const failedAt = work.lane && this.record.lanes?.[work.lane]?.failedAt;
    const own = attempts.findLast((entry) => endOf(entry) === failedAt);
    this.#notify({ failed: own ?? attempts.at(-1) ?? (entries.at(-1) as Entry) });
  }

  #notify(about: Pick<Notice, 'failed' | 'overdue'>): void {
    const { revision, session, hearsFailures } = this.#at;
    if (about.failed && !hearsFailures) return;
    const notice = { id: `${revision}.${this.#newNotices++}`, by: session, ...about };
    this.set({ untold: [...(this.record.untold ?? []), notice] });
  }

  /** Removes the notices that have been told here, and takes over those of the dead. */
  #tidyNotices(untold: readonly Notice[]): void {
    const { emitted, declared, session, runs } = this.#at;
    // Slow listeners must not fill the record, or leave a notice behind a node that stops in good order.
    const waits = declared && untold.length <= MOST_NOTICES;
    const kept = untold.flatMap((notice) => {
      const { id, by } = notice;
      if (waits ? emitted?.get(id) : emitted?.has(id)) return [];
      if (!declared || !runs.isDead(by)) return notice;
      return takenOver(notice, session) ?? [];
    });
    if (untold.some((notice, index) => notice !== kept[index]))
      this.set({ untold: kept.length > 0 ? kept : undefined });
  }

  #showOutput(run: Running, output: string): void {
    const entry = entryOf(this.record, run);
    if (!entry || entry.output === output) return;
    if (this.running.filter((other) => other !== entry && other.output).length >= MOST_OUTPUTS) return;
    this.running = this.running.with(this.running.indexOf(entry), { ...entry, output });
  }

  /** The mark in the record is what tells one node, once, through any change of leader. */
  #expectSuccess(withinMs: number): void {
    const { now } = this.#at;
    const since = expectedSince(this.record, now);
    if (since === undefined) return;
    const { succeededAt, createdAt, countedFrom, overdueSince = 0 } = this.record;
    if ((succeededAt ?? createdAt ?? countedFrom) === undefined) this.set({ countedFrom: now });
    const periods = Math.max(0, Math.floor((now - since) / withinMs));
    this.#wake(since + (periods + 1) * withinMs);
    if (periods === 0) return;
    // Another node's success would end this spell unheard, and that node may be gone when the next begins.
    this.waitsOnOthers = true;
    if (overdueSince >= since) return;
    this.set({ overdueSince: since });
    this.#notify({ overdue: { since, withinMs } });
  }

  #tidyProgress(): void {
    const { startFrom, runs, session: own, now, policy } = this.#at;
    if (startFrom && !this.record.lanes?.[own]) this.setProgress(own, startFrom);
    for (const work of this.queue) {
      if (work.lane !== undefined && runs.isDead(work.lane)) this.#drop(work, 'missed', 'its node left');
      else if (work.waiting && runs.isDead(work.waiting.session)) this.#unmark(work);
      else if (work.waitedUntil && (work.lane ?? own) === own) {
        this.#unmark(work, { waited: work.waitedUntil >= now - policy.windowMs || undefined });
      }
    }
    if (!this.record.lanes) return;
    const lanes = Object.entries(this.record.lanes);
    // Progress left from an earlier strategy would replay the ticks since, if that strategy came back.
    const kept = lanes.filter(([session]) => (session === own ? startFrom : !runs.isDead(session)));
    if (kept.length < lanes.length) this.set({ lanes: kept.length > 0 ? Object.fromEntries(kept) : undefined });
  }

  #due(until: number): Stretch | undefined {
    return this.#delayed ? undefined : dueTicks(this.#at.job, this.record, this.#progress, until);
  }

  #admitDue(): void {
    const { now, gate, job, newTiming } = this.#at;
    let due = this.#due(now);
    if (!due) return;
    if (this.record.paused) {
      // A paused `delay` has no ticks to skip: its one tick waits.
      if (!('delayMs' in this.record.spec)) this.#skip(due, 'the job was paused');
      return;
    }
    if (newTiming && 'delayMs' in this.record.spec) {
      // A new `delay` works out its own tick from the same finish, and runs it if that is due too.
      const stillDue = 'delayMs' in newTiming.spec && dueTicks(job, newTiming, this.#progress, now);
      if (!stillDue) this.logPassed(due, 'skipped', WITHDRAWN);
      return;
    }
    if (gate) due = this.#consult(gate, due);
    if (due) this.#admit(due);
  }

  /** The due ticks that the strategy lets this node claim. Those that no node has wanted are skipped. */
  #consult(gate: Gate, due: Stretch): Stretch | undefined {
    const { job, now } = this.#at;
    const accepted = gate.acceptedUpTo(due.last) ?? Number.NEGATIVE_INFINITY;
    const { declined = Number.NEGATIVE_INFINITY } = gate;
    const upTo = (tick: number, limit: number) =>
      tick < due.first ? undefined : this.#due(Math.min(limit, dueAt(job, this.record, tick)));
    const unwanted = upTo(declined, accepted > declined ? now : now - gate.patienceMs);
    if (unwanted && (accepted > declined || accepted < due.first)) this.#skip(unwanted, 'the strategy declined it');
    return upTo(accepted, now);
  }

  #skip(ticks: Stretch, why: string): void {
    this.setProgress(this.#ownSession, { cursor: ticks.last });
    if ('delayMs' in this.record.spec) this.setProgress(this.#ownSession, { finishedAt: this.#at.now });
    this.logPassed(ticks, 'skipped', why);
  }

  #admit(due: Stretch): void {
    const { now, policy } = this.#at;
    const obstacle = policy.overlap === 'skip' && (this.record.running ?? this.record.queue) && this.#obstacle();
    if (obstacle) {
      this.#skip(due, obstacle);
      return;
    }
    this.setProgress(this.#ownSession, { cursor: due.last });
    const { missed, owed } = 'delayMs' in this.record.spec ? { owed: due } : splitDue(this.record, due, policy, now);
    if (missed) this.logPassed(missed, 'missed', 'no node claimed it in time');
    if (!owed) return;
    if (policy.overlap === 'replace') this.#makeWay();
    const { first: at, last } = owed;
    const reason = isLate(this.#at.job, this.record, due, now) ? 'catch-up' : undefined;
    const work = { at, until: last > at ? last : undefined, reason, lane: this.#ownSession } as const;
    if (this.record.queue) this.#enqueue(work);
    else this.queue = [work];
  }

  #obstacle(): string | undefined {
    const queued = this.queue.filter((work) => this.#isCurrent(work));
    const busy = this.running.some((entry) => this.#isCurrent(entry)) || queued.some(({ attempt }) => attempt);
    if (busy) return 'an earlier run was still going';
    return queued.some(waitsOrWaited) ? 'an earlier run was still waiting to start' : undefined;
  }

  #makeWay(): void {
    for (const work of this.queue.filter((other) => this.#isCurrent(other) && !other.request)) {
      this.#drop(work, 'skipped', 'a later tick replaced it');
    }
    for (const entry of this.running.filter((other) => this.#isCurrent(other) && !other.replaced)) {
      this.running = this.running.map((other) => (other === entry ? { ...entry, replaced: true } : other));
      this.announce ||= entry.session !== this.#at.session;
    }
  }

  /** Ticks go before backfills, and join the stretch that they follow, so the queue stays short. */
  #enqueue(ticks: Pending): void {
    const { at: first, until: last = first, reason } = ticks;
    const { queue } = this;
    const index = queue.findLastIndex((work) => this.#ours(work) && !work.request && !work.attempt);
    const before = queue[index];
    const open = before && !before.spec && !before.waiting && !before.waited;
    if (open && timetableOf(this.record.spec).next(before.until ?? before.at) === first) {
      // A catch-up stretch that went on growing would exempt the job from `skip` for good.
      if (before.reason === reason || reason) {
        this.queue = queue.with(index, { ...before, until: last });
        return;
      }
    }
    const place = queue.findLastIndex((work) => work.reason !== 'backfill' || work.attempt) + 1;
    this.queue = queue.toSpliced(place, 0, ticks);
  }

  /** The old schedule has been followed up to now, and the new one holds from now: no instant is under both. */
  #changeTiming({ spec, jitterMs }: Timing): void {
    const { now, job } = this.#at;
    const old = this.record.spec;
    // A tick that only waits out its jitter, or for a strategy's answer, is seen to first.
    if (!('delayMs' in old) && dueTicks(job, { spec: old }, this.#progress, now)) return;
    this.queue = this.queue.map((work) => (work.spec ? work : { ...work, spec: old }));
    const since = ({ cursor }: Progress) => Math.max(cursor, firstCursor(spec, now));
    for (const [id, lane] of Object.entries(this.record.lanes ?? {})) {
      const unclaimed = between(this.record, lane.cursor, now);
      if (unclaimed) this.logPassed(unclaimed, 'skipped', WITHDRAWN);
      this.setProgress(id, { cursor: since(lane) });
    }
    this.set({ spec, jitterMs: jitterMs || undefined, cursor: since(this.record) });
  }

  /** A tick that only a replaced schedule had does not start. Requests, and retries of what did start, go on. */
  #skipWithdrawn(): void {
    const { spec } = this.#at.newTiming ?? this.record;
    for (const work of this.queue) {
      if (work.request || work.attempt) continue;
      const old = work.spec ?? this.record.spec;
      const kept = 'delayMs' in old && 'delayMs' in spec ? work.at : firstShared(work, old, spec);
      if (kept === work.at) continue;
      const withdrawn = ticksOf({ ...work, until: kept === undefined ? work.until : kept - 1 }, this.record);
      this.#drop(work, 'skipped', WITHDRAWN, withdrawn);
    }
  }

  #expireQueue(): void {
    const tooOld = this.#at.now - this.#at.policy.windowMs - 1;
    if ('delayMs' in this.record.spec) return;
    for (const work of this.queue) {
      if (work.at > tooOld || work.request || work.attempt || !this.#ours(work)) continue;
      if (waitsOrWaited(work)) continue;
      const missed = ticksOf({ ...work, until: work.until && Math.min(work.until, tooOld) }, this.record);
      this.take(work, missed.last);
      this.logPassed(missed, 'missed', 'it waited longer than catchUpWindow');
    }
  }

  /** Work queued for no session, before a change to `everywhere`, goes to whichever node is first. */
  #mayRun(work: Pending): boolean {
    return (work.lane === undefined || work.lane === this.#at.session) && (!this.record.paused || !!work.request);
  }

  /** The queued run that is next to start, if the runs in progress let one. */
  #nextToStart(): Pending | undefined {
    const { now, policy } = this.#at;
    const { running, queue } = this;
    if (running.length >= MOST_RUNNING) return undefined;
    if (policy.overlap === 'allow') {
      // A retry takes room in the record as a run does.
      let taken = running.length;
      for (const { attempt } of queue) if (attempt) taken++;
      for (const work of queue) {
        if (this.#mayRun(work) && (work.attempt ? (work.notBefore ?? 0) <= now : taken < MOST_RUNNING)) return work;
      }
      return undefined;
    }
    for (const entry of running) if (this.#blocks(entry)) return undefined;
    // A retry keeps its place while it waits.
    for (const work of queue) if (this.#mayRun(work)) return (work.notBefore ?? 0) <= now ? work : undefined;
    return undefined;
  }

  #blocks(entry: Running): boolean {
    return this.#ownSession === undefined || entry.lane === undefined || this.#ours(entry);
  }

  #startOne(): void {
    const { now, session, node } = this.#at;
    const work = this.#nextToStart();
    if (!work) return;
    if (this.#at.admission && !this.#isAdmitted(work)) return;
    const { at, reason, request, attempt } = work;
    this.take(work, at);
    this.start = { at, reason, request, attempt, lane: this.#ownSession, session, node, startedAt: now };
    this.running = plus(this.running, this.start);
  }

  /**
   * Any node with room may start a run. But only the node whose mark is stored asks for its lock: two that raced for one
   * tick would each find the lock busy because of the other.
   */
  #isAdmitted(work: Pending): boolean {
    const { admission, policy, session, node, now } = this.#at;
    const { at, request, attempt, waiting } = work;
    const { lock } = policy;
    const ours = waiting?.session === session;
    if (lock && waiting && !ours) {
      this.waitsOnOthers = true;
      this.#wake(now + LOOK_AGAIN_MS);
      return false;
    }
    const answer = lock && !ours ? 'waits for the lock' : admission?.ask(lock, `${at} ${request} ${attempt}`);
    if (answer === 'may start') return true;
    this.waitsFor = work;
    const name = answer === 'waits for room' ? undefined : lock?.name;
    if (answer === 'busy') {
      this.finished(work, now);
      this.#drop(work, 'skipped', `the lock ${quote(name)} was busy${lock?.wait ? ` for ${formatMs(lock.wait)}` : ''}`);
    } else if (!waiting || (ours && waiting.lock !== name)) {
      const mark = { session, node, since: waiting?.since ?? now, lock: name };
      // A mark is on one tick, so that those behind it grow old as usual.
      this.waitsFor = { ...work, until: undefined, waiting: mark };
      this.take(work, at, this.waitsFor);
    }
    return false;
  }

  /** Takes this node's mark off each run that it no longer waits to start, so that another node may. */
  #endWaits(): void {
    for (const work of this.queue) {
      if (work.waiting?.session !== this.#at.session || work === this.waitsFor) continue;
      this.#unmark(work, this.#afterWait());
      this.announce ||= !this.#at.active;
    }
  }

  /** A wait must not use up a tick's `catchUpWindow`, but time with no node that could claim it does. */
  #afterWait(): Partial<Pending> {
    return this.#at.active ? { waited: true } : { waitedUntil: this.#at.now };
  }

  #unmark(work: Pending, after?: Partial<Pending>): void {
    const unmarked = { ...work, waiting: undefined, waited: undefined, waitedUntil: undefined, ...after };
    this.queue = this.queue.with(this.queue.indexOf(work), unmarked);
  }

  #findWake(): void {
    const { now, job, gate, policy } = this.#at;
    const { record } = this;
    let tick = this.#delayed ? undefined : nextTick(record, this.#progress);
    if (tick !== undefined && gate && dueAt(job, record, tick) <= now) {
      this.#wake(dueAt(job, record, tick) + gate.patienceMs);
      tick = timetableOf(record.spec).next(this.#due(now)?.last ?? now);
    }
    if (tick !== undefined) this.#wake(dueAt(job, record, tick));
    for (const work of this.queue) if (work.notBefore && this.#mayRun(work)) this.#wake(work.notBefore);

    let elsewhere = false;
    for (const entry of this.running) elsewhere ||= entry !== this.start && !this.#at.runs.isHere(entry);
    // That run may leave a retry, and its node may have stopped claiming by the time that it is due.
    const mayRetry = policy.retry.attempts > 1 && this.#ownSession === undefined;
    if (!elsewhere || !(mayRetry || this.#delayed || this.queue.some((work) => this.#mayRun(work)))) return;
    this.waitsOnOthers = true;
    this.#wake(now + LOOK_AGAIN_MS);
  }

  #wake(at: number): void {
    if (at > this.#at.now) this.wakeAt = Math.min(this.wakeAt, at);
  }
}
