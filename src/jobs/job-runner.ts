// This node's side of one job's record: it carries out plans, starts the runs that they claim, and collects the
// results. A job has a runner only on the nodes that may claim it, or have something to write to it.
import { type Deferred, deferred } from '../base/deferred.js';
import { quote, type SoloistError } from '../base/errors.js';
import { NONE, plus, without } from '../base/lists.js';
import { type Decision, TrackedRecord } from '../records/tracked-record.js';
import type { Roster } from '../roles/roster.js';
import { lostToCorruption } from '../session/lease.js';
import type { Node } from '../session/node.js';
import type { Session } from '../session/session-manager.js';
import { Admission, type Limits } from './admission.js';
import type { Alarm, Sleeper } from './alarm.js';
import { Attempt } from './attempt.js';
import type { Draft } from './draft.js';
import { describeEntry, HistoryWriter } from './history.js';
import { Notices } from './notices.js';
import type { JobSettings, Policy } from './options.js';
import { Plan } from './plan.js';
import { entryOf, JOBS, type JobRecord, type Progress, type Running, sameAttempt, sameTiming } from './record.js';
import { isBehind, isBlank, isTombstone, type Memory, recover } from './recovery.js';
import { requestStartup } from './requests.js';
import type { JobHandler, Result } from './run.js';
import type { Gate } from './situation.js';
import { reportStallLate } from './stalls.js';
import { dueAt } from './ticks.js';

/** A result waits this long for the next claim to carry it, which halves the writes of a frequent job. */
const CARRY_MS = 1000;
/** After a wipe, nodes that knew a job's record have this many ttls to put it back before another makes a new one. */
const RESTORE_TTLS = 1.5;

/** A job as one `schedule` call declared it. */
export interface DeclaredJob {
  readonly name: string;
  readonly settings: JobSettings;
  readonly handler: JobHandler;
  readonly gate: Gate | undefined;
  readonly declaredAt: number;
  readonly wipesAtDeclaration: number;
  /** False once it has been stopped. */
  readonly declared: boolean;
  /** Whether its start-up run has yet to be asked for. */
  startupOwed: boolean;
  /** Under `everywhere`, how far this node has got, so that its next session neither repeats nor loses a tick. */
  progress: Progress | undefined;
  mayClaim(): boolean;
  /** Whether it leads, and no other node can have stood in for it. */
  claimsAlone(): boolean;
  /** Whether this node must see that there is a record, though it may not claim. */
  mustKeepRecord(): boolean;
}

/** What all the runners of a node share. */
export interface JobContext extends Limits {
  readonly node: Node;
  readonly roster: Roster;
  readonly alarm: Alarm;
  /** Resolves when the node would have noticed that the store has lost its data. Never rejects. */
  verifyStore(): Promise<void>;
}

export class JobRunner extends TrackedRecord<JobRecord> implements Sleeper {
  /** A runner outlives its job while runs end, so a job that is scheduled again takes over the same one. */
  job: DeclaredJob;
  /** Runs whose handlers have not returned. */
  attempts: readonly Attempt[] = NONE;
  readonly #context: JobContext;
  readonly #history: HistoryWriter;
  #results: readonly Result[] = NONE;
  #admission: Admission | undefined;
  #notices: Notices | undefined;
  #memory: Memory | undefined;
  /** A session that outlived this node's term. */
  #lostIn: string | undefined;
  #absence: Promise<void> | 'explained' | undefined;
  #wakeAt = Infinity;
  #readOnWake = false;
  #idle: Deferred | undefined;

  constructor(context: JobContext, job: DeclaredJob) {
    super(context.node.records, JOBS, job.name);
    this.job = job;
    this.#context = context;
    this.#history = new HistoryWriter(context.node.link, job.name, this);
    this.refresh();
  }

  /** The record as this node last saw it. */
  get record(): JobRecord | undefined {
    return this.value;
  }

  /** Whether a run waits here for its lock, or for room. */
  get waits(): boolean {
    return !!this.#admission?.pending;
  }

  ring(): void {
    this.#wakeAt = Infinity;
    if (this.#readOnWake) this.refresh();
    else this.wake();
  }

  /** After a hand-over, another node may claim without this one hearing of it. After a loss, the record may be gone too. */
  termEnded(lost: boolean): void {
    if (lost) this.#lostIn = this.#context.node.sessions.current?.id;
    else if (this.#memory) this.#memory.leading = false;
  }

  /** Resolves once the record has been read or created, and nothing is left to write. */
  async decided(): Promise<void> {
    await this.settled();
    if (this.#absence instanceof Promise) await this.#absence.then(() => this.decided());
  }

  /** Call once it may no longer claim. Resolves when its runs have ended and their results are stored. */
  async drained(): Promise<void> {
    this.#sleepUntil(Infinity);
    this.wake();
    while (this.attempts.length > 0 && !this.job.mayClaim()) {
      this.#idle ??= deferred();
      await this.#idle.promise;
    }
    // With the session gone nothing can be stored.
    await this.#context.node.sessions.current?.lease.whileValid(this.settled());
  }

  override mentions(session: string): boolean {
    const { running, queue, lanes, startup, untold } = this.value ?? {};
    if (untold?.some(({ by }) => by === session)) return true;
    if (running?.some((entry) => entry.session === session)) return true;
    if (queue?.some(({ lane, waiting }) => lane === session || waiting?.session === session)) return true;
    return lanes?.[session] !== undefined || startup?.session === session;
  }

  isHere(run: Running): boolean {
    for (const { entry } of this.attempts) if (sameAttempt(entry, run)) return true;
    for (const result of this.#results) if (sameAttempt(result.run, run)) return true;
    return false;
  }

  /** This asks the store, as the session may have ended before this node began. */
  isDead(session: string): boolean {
    const { sessions, liveness } = this.#context.node;
    return session !== sessions.current?.id && liveness.of(session) === 'dead';
  }

  protected get needed(): boolean {
    const { job } = this;
    if (this.attempts.length > 0 || this.#results.length > 0 || job.mayClaim()) return true;
    const session = this.#context.node.sessions.current?.id;
    if (this.value?.running?.some((entry) => entry.session === session)) return true;
    if (this.waits || this.value?.queue?.some(({ waiting }) => waiting && waiting.session === session)) return true;
    if (this.value?.untold?.some(({ id, by }) => by === session || this.#notices?.emitted.has(id))) return true;
    // The store may have lost its data along with this node's session. So the node keeps its copy of the record until it
    // has read the record again under a new session.
    const remembers = !!this.#memory && (!session || session === this.#lostIn || session !== this.#memory.session);
    // A node keeps the record of a job that it has seen paused, so that it can restore the pause if the store loses it.
    return job.declared && (job.startupOwed || remembers || !!this.#memory?.record.paused || job.mustKeepRecord());
  }

  /** The record no longer shows these runs, so whatever takes its place would start others beside them. */
  protected override failed(error: SoloistError): void {
    if (!this.unreadable) return;
    this.#memory = undefined;
    this.#admission?.withdraw();
    for (const attempt of this.attempts) attempt.abort(lostToCorruption(error));
  }

  protected override confirmed(): void {
    const { value: record, revision, job } = this;
    const { current, wipes } = this.#context.node.sessions;
    this.#absence = undefined;
    if (!this.#isSound(record)) return;
    const leading = job.claimsAlone();
    const session = current?.id ?? this.#memory?.session;
    this.#memory = { record, revision, session, wipes, leading: leading || (!current && !!this.#memory?.leading) };
    const own = session === undefined ? undefined : record.lanes?.[session];
    if (own) job.progress = { ...job.progress, cursor: own.cursor };
    for (const result of this.#results) {
      if (entryOf(record, result.run)) continue;
      this.#results = without(this.#results, result);
      if (result.detail) reportStallLate(this.#context.node.link, job.name, result);
    }
    for (const attempt of this.attempts) {
      const entry = entryOf(record, attempt.entry);
      if (entry?.replaced) attempt.dismiss(entry.cancelled ? 'cancelled' : 'replaced');
      if (entry?.repeat) attempt.markAsRepeat();
    }
    if (record.untold) this.#notices ??= new Notices(this.#context.node.events, job.name, this);
    this.#notices?.tell(record.untold ?? NONE, current?.id);
  }

  protected decide(): Decision<JobRecord> {
    const { sessions, liveness } = this.#context.node;
    const session = sessions.current;
    const stored = this.value;
    const usable = this.#isSound(stored) && !stored.pruning && !stored.pruned;
    if (this.waits && !(session && usable && this.job.mayClaim())) this.#admission?.withdraw();
    if (!session || !this.needed) return {};
    if (!usable) return this.#recover(session.id);
    for (const entry of stored.running ?? NONE) {
      if (entry.session !== session.id && liveness.of(entry.session) === 'unknown') return {};
    }
    return this.job.startupOwed && this.job.declared ? this.#startup(stored, session) : this.#plan(stored, session);
  }

  /** Whether there is a record, and it has lost nothing that this node knew. */
  #isSound(record: JobRecord | undefined): record is JobRecord {
    const { wipes } = this.#context.node.sessions;
    if (!record || isTombstone(record)) return false;
    if (this.#memory) return !isBehind(record, this.#memory, wipes, this.revision);
    return wipes === this.job.wipesAtDeclaration || !isBlank(record);
  }

  /** A store that has just lost its data looks like one that never had the job, whose ticks would all be run again. */
  #explainAbsence(): void {
    this.#absence ??= this.#context.verifyStore().then(() => {
      if (this.#absence) this.#absence = 'explained';
      this.wake();
    });
  }

  #recover(session: string): Decision<JobRecord> {
    const { clock, runtime, options, sessions, events } = this.#context.node;
    const { wipes, wipeSeenAt, droppedEarly, prunedTo } = sessions;
    const { name: job, settings, declaredAt, wipesAtDeclaration, declared } = this.job;
    const [stored, memory] = [this.value, this.#memory];
    // A stopped job is not brought back, and its results have nowhere to go.
    if (!declared && (!stored || isTombstone(stored))) return { effects: () => this.#dropResults() };
    if (!stored && !memory && this.#absence !== 'explained') return { effects: () => this.#explainAbsence() };
    const waitMs = wipeSeenAt + RESTORE_TTLS * options.ttlMs - runtime.monotonic();
    if (!stored && !memory && wipes !== wipesAtDeclaration && waitMs > 0) return { effects: () => this.later(waitMs) };
    const [timing, now] = [settings.definition, clock.now()];
    const at = { job, timing, declaredAt, now, session, wipes, wipesAtDeclaration, droppedEarly, prunedTo };
    const draft = recover(stored, memory, { ...at, revision: this.revision });
    if (!draft) return { effects: () => this.refresh() };
    return {
      write: { value: draft.record, tell: stored || draft.record.restored !== undefined ? 'announce' : undefined },
      effects: () => {
        this.#reportNotRun(draft);
        // The loss of the whole store has been reported once already.
        if (memory?.wipes !== wipes || draft.record.restored === stored?.restored) return;
        const message = `The store had lost data of the job ${quote(job)}. This node has put back what it knew.`;
        events.emit('warning', { message, lostData: true });
      },
    };
  }

  #startup(stored: JobRecord, session: Session): Decision<JobRecord> {
    const { clock, liveness } = this.#context.node;
    const { job } = this;
    if (stored.startup && liveness.of(stored.startup.session) === 'unknown') return {};
    const value = requestStartup(stored, {
      now: clock.now(),
      session: session.id,
      declaredAt: job.declaredAt,
      everywhere: job.settings.definition.strategy === 'everywhere',
      holdTimeMs: job.settings.policy.holdTimeMs,
      lastIsAlive: !!stored.startup && !liveness.isDead(stored.startup.session),
    });
    const effects = () => {
      job.startupOwed = false;
      this.wake();
    };
    return value === stored ? { effects } : { write: { value, tell: 'announce' }, effects };
  }

  #plan(stored: JobRecord, session: Session): Decision<JobRecord> {
    const { clock, name, link, events } = this.#context.node;
    const { job } = this;
    const { policy, definition } = job.settings;
    const inForce = sameTiming(stored, definition) ? 'ours' : this.#scheduleInForce(stored);
    const active = inForce !== 'not known' && job.mayClaim();
    const newTiming = active && inForce === 'replaced' ? definition : undefined;
    const record = this.#history.trim(stored);
    const limited = policy.lock !== undefined || this.#context.runLimit !== undefined;
    if (limited) this.#admission ??= new Admission(this.#context, link, this);
    const { successWithinMs } = definition;
    const watches = successWithinMs !== undefined && job.declared && (active || job.mustKeepRecord());
    const plan = new Plan(record, {
      job: job.name,
      policy,
      now: clock.now(),
      session: session.id,
      node: name,
      revision: this.revision,
      declared: job.declared,
      hearsFailures: events.has('runFailed'),
      emitted: this.#notices?.emitted,
      active,
      startFrom: definition.strategy === 'everywhere' ? (job.progress ?? { cursor: job.declaredAt }) : undefined,
      newTiming,
      gate: job.gate,
      admission: this.#admission,
      successWithinMs: watches ? successWithinMs : undefined,
      results: this.#results,
      attempts: this.attempts,
      runs: this,
    });
    if (!plan.start && !plan.waitsFor) this.#admission?.withdraw();
    // A trim rides on the next write, unless the page after it is waiting to move too.
    const trimNow = record !== stored && this.#history.isDue(record);
    if (!trimNow && (plan.edits === 0 || (plan.onlyResults && this.#canCarry(plan.record, plan.wakeAt)))) {
      return { effects: () => this.#sleep(stored, plan) };
    }
    const isAwaited = this.#results.some(
      ({ run, cancelled }) => cancelled || run.reason === 'trigger' || (run.request && !plan.record.queue),
    );
    return {
      write: { value: plan.record, tell: plan.announce ? 'announce' : isAwaited ? 'hint' : undefined },
      effects: () => {
        const started = plan.start && this.#start(session, plan.start, plan.record, policy);
        this.#reportNotRun(plan);
        // After a run has started with nothing behind it, another plan would only wait for the same tick as this one.
        const { queue, running } = plan.record;
        if (!started || queue || running?.length !== 1 || job.gate || newTiming) return false;
        this.#sleep(plan.record, plan);
        return true;
      },
    };
  }

  /** The stored schedule stays while any live node declares it. A roster that lacks this node's own is too old to say. */
  #scheduleInForce(stored: JobRecord): 'stored' | 'replaced' | 'not known' {
    const declared = this.#context.roster.declarers(this.job.name).flatMap(({ declaration }) => declaration.job ?? []);
    if (!declared.some((other) => sameTiming(other, this.job.settings.definition))) return 'not known';
    return declared.some((other) => sameTiming(other, stored)) ? 'stored' : 'replaced';
  }

  /** Whether the results are all plain successes that no one is waiting to see before the wake at `wakeAt`. */
  #canCarry(record: JobRecord, wakeAt: number): boolean {
    const { definition, policy } = this.job.settings;
    if (definition.strategy !== 'leader' || policy.onCrash === 'rerun' || 'delayMs' in record.spec) return false;
    // To a stand-in, a result that was held back would look like a run in progress, and to `expectSuccessWithin`
    // like no success.
    if (this.#context.node.options.maxStallMs !== undefined || definition.successWithinMs !== undefined) return false;
    for (const { outcome, run, endedAt } of this.#results) {
      if (outcome !== 'succeeded' || run.request || wakeAt - endedAt > CARRY_MS) return false;
    }
    return true;
  }

  #start({ lease }: Session, entry: Running, record: JobRecord, planned: Policy): boolean {
    const { job } = this;
    // Confirmed after the deadline, another node may have abandoned it. After a stop, the next plan gives it back.
    if (lease.remainingMs === 0 || !job.mayClaim()) return false;
    const permit = this.#admission?.take();
    // The same goes for a lock that was lost meanwhile, and for a job that has been declared again with another.
    if (job.settings.policy.lock !== planned.lock || (this.#admission && !permit)) {
      permit?.release();
      return false;
    }
    const attempt = new Attempt(this.#context.node, lease, job.name, entry, this.revision, this, record.log);
    if (permit?.lock) attempt.runUnder(permit.lock);
    const plainTick = entry.request === undefined && entry.attempt === undefined;
    const due = plainTick ? dueAt(job.name, record, entry.at) : entry.startedAt;
    this.attempts = plus(this.attempts, attempt);
    this.#noteRun();
    void attempt.perform(permit ? permit.around(job.handler) : job.handler, job.settings.policy, due).then((result) => {
      permit?.release();
      this.#ended(attempt, result);
    });
    return true;
  }

  #ended(attempt: Attempt, result: Result): void {
    this.attempts = without(this.attempts, attempt);
    this.#noteRun();
    const { value } = this;
    // With its entry gone from a sound record, another node has already said what became of this run.
    const settled = this.#isSound(value) && !entryOf(value, result.run);
    if (settled) reportStallLate(this.#context.node.link, this.job.name, result);
    else this.#results = plus(this.#results, result);
    // A plan made now would only decide to wait for the alarm, while other jobs' claims queue behind it.
    if (!(value && !value.queue && this.job.mayClaim() && this.#canCarry(value, this.#wakeAt)) || settled) this.wake();
    if (this.attempts.length > 0) return;
    this.#idle?.resolve();
    this.#idle = undefined;
  }

  /** A `delay` counts from the last run here, even if the session was lost before its end could be stored. */
  #noteRun(): void {
    const { progress, settings } = this.job;
    if (progress && 'delayMs' in settings.definition.spec) progress.finishedAt = this.#context.node.clock.now();
  }

  #dropResults(): void {
    this.#results = NONE;
  }

  #reportNotRun({ notRun }: Draft): void {
    const { events } = this.#context.node;
    if (events.has('notRun')) for (const entry of notRun) events.emit('notRun', describeEntry(this.job.name, entry));
  }

  #sleep(record: JobRecord, { wakeAt, waitsOnOthers }: Plan): void {
    this.#readOnWake = waitsOnOthers;
    this.#sleepUntil(Math.min(wakeAt, this.#history.tend(record, this.#context.node.clock.now())));
  }

  #sleepUntil(at: number): void {
    this.#context.alarm.move(this, this.#wakeAt, at);
    this.#wakeAt = at;
  }
}
