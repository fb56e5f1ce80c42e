// All the jobs of one node.
import { configError, quote } from '../base/errors.js';
import { checkFunction, checkName, oneOf, suggest } from '../base/input.js';
import type { Locks } from '../locks/locks.js';
import { closedError } from '../records/link.js';
import { type Elections, namedAsShard } from '../roles/elections.js';
import type { Fleet } from '../roles/fleet.js';
import type { Spec } from '../schedule/spec.js';
import { timetableOf } from '../schedule/timetable.js';
import type { Work } from '../session/stuck.js';
import { stoppedError } from '../session/term.js';
import { RunLimit } from './admission.js';
import { Alarm } from './alarm.js';
import type { JobContext, JobRunner } from './job-runner.js';
import { BUILT_IN_STRATEGIES, checkJobOptions, type JobOptions } from './options.js';
import { JOBS } from './record.js';
import type { JobHandler } from './run.js';
import { ScheduledJob } from './scheduled-job.js';
import type { Strategy } from './strategy.js';

export interface Job {
  readonly name: string;
  /** Resolves once the fleet can see that this node has the job, or it has stopped. Never rejects. */
  readonly ready: Promise<void>;
  /**
   * Its next tick, before any jitter, as far as this node knows without asking the store. Only a node that may claim the
   * job is sure to know of a pause, or when a `delay` ends.
   */
  readonly nextAt: Date | undefined;
  /** Lets this node's runs finish, and hands the job over. Past `shutdownTimeout` it rejects as stuck. */
  stop(): Promise<void>;
}

/** @internal */
export class JobHandle implements Job {
  readonly name: string;
  readonly ready: Promise<void>;
  readonly stop: () => Promise<void>;
  readonly #job: ScheduledJob;
  readonly #fleet: Fleet;

  constructor(job: ScheduledJob, fleet: Fleet, stop: () => Promise<void>) {
    this.name = job.name;
    this.ready = job.ready;
    this.stop = stop;
    this.#job = job;
    this.#fleet = fleet;
  }

  get nextAt(): Date | undefined {
    return this.#job.nextAt;
  }

  /** Tells the fleet which command the job runs here. Its runs and its leader are untouched. */
  showCommand(command: string | undefined): void {
    const job = this.#job;
    if (!job.declared || job.declaration.command === command) return;
    this.#fleet.candidacy.withdraw(job.name, job.declaration);
    job.declaration = { ...job.declaration, command };
    this.#fleet.candidacy.declare(job.name, job.declaration);
  }
}

export type BuiltInStrategy = (typeof BUILT_IN_STRATEGIES)[number];

/** An `at` that has passed is let through: a node that restarts after it must not fail to start. */
export function checkFires(spec: Spec, now: number): void {
  if ('cron' in spec && timetableOf(spec).next(now) === undefined) {
    throw configError(`cron: ${quote(spec.cron)} never fires.`, 'Check its days, months and years.');
  }
}

export class Scheduler {
  readonly alarm: Alarm;
  readonly #elections: Elections;
  readonly #context: JobContext & { readonly fleet: Fleet };
  readonly #jobs = new Map<string, ScheduledJob>();
  #verifying: Promise<void> | undefined;
  readonly #strategies = new Map<string, Strategy | BuiltInStrategy>(BUILT_IN_STRATEGIES.map((name) => [name, name]));

  constructor(elections: Elections, locks: Locks, maxRuns: number | undefined) {
    const { node, fleet } = elections;
    this.#elections = elections;
    this.alarm = new Alarm(node.runtime, node.clock);
    const runLimit = maxRuns === undefined ? undefined : new RunLimit(maxRuns);
    const verifyStore = () => this.#verifyStore();
    this.#context = { node, fleet, roster: fleet.roster, alarm: this.alarm, locks, runLimit, verifyStore };
    node.news.on('clock', () => this.alarm.arm());
    fleet.news.on('roster', ({ touched }) => {
      for (const name of touched) this.#jobs.get(name)?.review();
    });
    fleet.news.on('fitness', () => {
      for (const job of this.#jobs.values()) if (job.role === undefined) job.review();
    });
  }

  registerStrategy(name: string, strategy: Strategy | BuiltInStrategy): void {
    if (this.#strategies.has(checkName(name, 'strategy'))) {
      throw configError(`The strategy ${quote(name)} exists already.`, 'Choose another name.');
    }
    if (typeof strategy === 'string') oneOf(strategy, 'strategy', BUILT_IN_STRATEGIES);
    else checkFunction(strategy, 'The strategy');
    this.#strategies.set(name, strategy);
  }

  schedule(name: string, options: JobOptions, handler: JobHandler): Job {
    const { node, fleet } = this.#context;
    checkName(name, 'job');
    const settings = checkJobOptions(options, (strategy) => this.#resolve(strategy));
    checkFunction(handler, 'The handler');
    checkFires(settings.definition.spec, node.clock.now());
    if (this.#elections.closing) throw closedError();
    const hasOwnRole = settings.definition.strategy === 'leader' && settings.definition.role === undefined;
    if (hasOwnRole && this.#elections.isShard(name)) throw namedAsShard(name);
    const earlier = this.#jobs.get(name);
    if (!oneOf(options.replace, 'replace', [false, true]) && earlier) {
      const remedy = 'Choose another name, stop that job first, or pass `replace: true`.';
      throw configError(`This node already has the job ${quote(name)}.`, remedy);
    }
    if (earlier) this.#stop(earlier).catch((error) => node.events.emit('error', error));

    const strategy = this.#strategies.get(settings.definition.strategy);
    const job = new ScheduledJob(
      this.#context,
      name,
      settings,
      handler,
      typeof strategy === 'function' ? strategy : undefined,
    );
    this.#jobs.set(name, job);
    fleet.candidacy.declare(name, settings.declaration);
    job.runner?.refresh();
    job.review();
    if (job.role !== undefined) this.#elections.addLeaderWork(job.role, job);

    let stopped: Promise<void> | undefined;
    void this.#awaitReady(job);
    return new JobHandle(job, fleet, () => (stopped ??= this.#stop(job)));
  }

  stopAll(): void {
    for (const job of [...this.#jobs.values()]) void this.#stop(job);
  }

  /** Asks every run to end. */
  abort(): void {
    for (const { attempts } of this.#runners()) {
      for (const attempt of attempts) attempt.abort(stoppedError('the cluster is closing, and time is running out'));
    }
  }

  /** Also covers jobs that were stopped earlier and are still draining. */
  async drained(): Promise<void> {
    await Promise.all(this.#runners().map((runner) => runner.drained()));
  }

  work(): Work[] {
    return this.#runners().flatMap(workOf);
  }

  /** How many jobs have a run that waits here for its lock, or for room. */
  waiting(): number {
    return this.#runners().filter(({ waits }) => waits).length;
  }

  async #awaitReady(job: ScheduledJob): Promise<void> {
    await this.#context.fleet.listed();
    const election = job.role === undefined ? undefined : this.#elections.find(job.role);
    if (election) await election.decided();
    const { runner } = job;
    if (runner) await runner.decided();
    job.markReady();
  }

  async #stop(job: ScheduledJob): Promise<void> {
    const { name, role, runner, declared } = job;
    if (declared) {
      job.declared = false;
      this.#jobs.delete(name);
      job.markReady();
      this.#context.fleet.candidacy.withdraw(name, job.declaration);
    }
    // A job that took this one's place has its runner and its role.
    if (this.#jobs.has(name)) return;
    const released =
      role === undefined ? undefined : this.#elections.removeLeaderWork(role, job, 'the job was stopped');
    if (runner || released)
      await this.#elections.awaitEnd(() => workOf(runner), Promise.all([released, runner?.drained()]));
  }

  /** The runners that ask in one turn share one check. */
  #verifyStore(): Promise<void> {
    const { link, runtime, sessions } = this.#context.node;
    this.#verifying ??= new Promise<void>((resolve) => runtime.defer(resolve)).then(() => {
      this.#verifying = undefined;
      return link.untilDone(() => sessions.verifyStore());
    });
    return this.#verifying;
  }

  #runners(): JobRunner[] {
    return [...this.#context.node.records.ofKind<JobRunner>(JOBS).values()];
  }

  #resolve(name: string): string {
    const strategy = this.#strategies.get(name);
    if (strategy === undefined) {
      throw configError(`strategy: ${quote(name)} is not registered.`, suggest(name, [...this.#strategies.keys()]));
    }
    return typeof strategy === 'string' ? strategy : name;
  }
}

function workOf(runner: JobRunner | undefined): Work[] {
  return (runner?.attempts ?? []).map(({ id }) => ({ kind: 'run', name: id }));
}
