// All the jobs of one node.
import { configError, quote } from '../base/errors.js';
import { checkFunction, checkName, oneOf, suggest } from '../base/input.js';
import { closedError } from '../records/link.js';
import type { Declared } from '../roles/candidacy.js';
import type { Elections } from '../roles/elections.js';
import { roleOf } from '../roles/roster.js';
import type { Seat } from '../roles/seat.js';
import type { Spec } from '../schedule/spec.js';
import { timetableOf } from '../schedule/timetable.js';
import type { Work } from '../session/stuck.js';
import { stoppedError } from '../session/term.js';
import { Alarm } from './alarm.js';
import { JobKeeper } from './job-keeper.js';
import { BUILT_IN_STRATEGIES, checkJobOptions, type JobOptions } from './options.js';
import { JOBS } from './record.js';
import type { JobHandler } from './run.js';
import { type Strategy, StrategyGate } from './strategy.js';
import { Task } from './task.js';

export interface Job {
  readonly name: string;
  /** Resolves once the fleet can see that this node has the job, or it has stopped. Never rejects. */
  readonly ready: Promise<void>;
  /** Lets this node's runs finish, and hands the job over. Past `shutdownTimeout` it rejects as stuck. */
  stop(): Promise<void>;
}

export type BuiltInStrategy = (typeof BUILT_IN_STRATEGIES)[number];

/** An `at` that has passed is let through: a node that restarts after it must not fail to start. */
export function checkFires(spec: Spec, now: number): void {
  if ('cron' in spec && timetableOf(spec).next(now) === undefined) {
    throw configError(`cron: ${quote(spec.cron)} never fires.`, 'Check its days, months and years.');
  }
}

export class Scheduler {
  readonly jobs = new Map<string, Job>();
  readonly alarm: Alarm;
  readonly #elections: Elections;
  readonly #strategies = new Map<string, Strategy | BuiltInStrategy>(BUILT_IN_STRATEGIES.map((name) => [name, name]));

  constructor(elections: Elections) {
    this.#elections = elections;
    this.alarm = new Alarm(elections.node.runtime, elections.node.clock);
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
    const elections = this.#elections;
    const { node, fleet } = elections;
    checkName(name, 'job');
    const settings = checkJobOptions(options, (strategy) => this.#resolve(strategy));
    checkFunction(handler, 'The handler');
    checkFires(settings.definition.spec, node.clock.now());
    if (elections.closing) throw closedError();
    if (this.jobs.has(name)) {
      throw configError(
        `This node already has the job ${quote(name)}.`,
        'Choose another name, or stop that job first.',
      );
    }

    const task = new Task(node, fleet, settings, handler);
    const keeper = this.#keeper(name, task);
    const strategy = this.#strategies.get(settings.definition.strategy);
    if (typeof strategy === 'function') {
      task.gate = new StrategyGate(node, name, settings.policy.holdTimeMs, strategy, () => keeper.wake());
    }
    const entry = fleet.candidacy.declare(name, settings.declaration);
    const role = roleOf(name, settings.definition);
    const seat = role === undefined ? undefined : elections.seat(role);
    seat?.add(task);
    keeper.refresh();

    let stopped: Promise<void> | undefined;
    const job: Job = {
      name,
      ready: elections.untilClosed(elections.known(seat, () => task.declared).then(() => keeper.settled())),
      stop: () => (stopped ??= this.#stop(task, entry, seat)),
    };
    this.jobs.set(name, job);
    return job;
  }

  /** Asks every run to end. */
  abort(): void {
    for (const { attempts } of this.#keepers()) {
      for (const attempt of attempts) attempt.abort(stoppedError('the cluster is closing, and time is running out'));
    }
  }

  /** Also covers jobs that were stopped earlier and are still draining. */
  async drained(): Promise<void> {
    await Promise.all(this.#keepers().map((keeper) => keeper.drained()));
  }

  work(): Work[] {
    return this.#keepers().flatMap(workOf);
  }

  #stop(task: Task, entry: Declared, seat: Seat | undefined): Promise<void> {
    const { keeper } = task;
    this.jobs.delete(keeper.name);
    task.declared = false;
    this.#elections.fleet.candidacy.withdraw(entry);
    const ended = Promise.all([seat?.remove(task, 'the job was stopped'), keeper.drained()]);
    return this.#elections.awaitEnd(() => workOf(keeper), ended);
  }

  #keepers(): JobKeeper[] {
    return [...this.#elections.node.keepers.all.values()].filter((keeper) => keeper instanceof JobKeeper);
  }

  #keeper(name: string, task: Task): JobKeeper {
    const { node, fleet } = this.#elections;
    const existing = node.keepers.all.get(JOBS.key(name)) as JobKeeper | undefined;
    existing?.assign(task);
    return existing ?? new JobKeeper(node, fleet, this.alarm, name, task);
  }

  #resolve(name: string): string {
    const strategy = this.#strategies.get(name);
    if (strategy === undefined) {
      throw configError(`strategy: ${quote(name)} is not registered.`, suggest(name, [...this.#strategies.keys()]));
    }
    return typeof strategy === 'string' ? strategy : name;
  }
}

function workOf({ attempts }: JobKeeper): Work[] {
  return attempts.map(({ id }) => ({ kind: 'run', name: id }));
}
