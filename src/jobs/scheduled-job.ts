// A job as one `schedule` call declared it. On a node that does not lead the job, this is all that is kept of it.
import { hasCode, type SoloistError } from '../base/errors.js';
import type { LeaderWork } from '../roles/election.js';
import type { Fleet } from '../roles/fleet.js';
import type { Declaration } from '../roles/records.js';
import { roleOf } from '../roles/roster.js';
import type { Term } from '../session/term.js';
import { type DeclaredJob, type JobContext, JobRunner } from './job-runner.js';
import type { JobSettings } from './options.js';
import { JOBS, type Progress } from './record.js';
import type { JobHandler } from './run.js';
import type { Gate } from './situation.js';
import { type Strategy, StrategyGate } from './strategy.js';
import { nextTick } from './ticks.js';

export class ScheduledJob implements DeclaredJob, LeaderWork {
  readonly name: string;
  /** As the fleet has it. */
  declaration: Declaration;
  readonly settings: JobSettings;
  readonly handler: JobHandler;
  readonly declaredAt: number;
  readonly wipesAtDeclaration: number;
  declared = true;
  readonly ready: Promise<void>;
  startupOwed: boolean;
  readonly gate: Gate | undefined;
  progress: Progress | undefined;
  readonly #context: JobContext & { readonly fleet: Fleet };
  /** Set until the job is ready. */
  #resolveReady: (() => void) | undefined;
  #term: Term | undefined;
  /** The stalled session that leads this job, and whose ticks this node claims meanwhile. */
  #standsInFor: string | undefined;

  /** `strategy` is the job's, if that is a registered function. */
  constructor(
    context: JobContext & { fleet: Fleet },
    name: string,
    settings: JobSettings,
    handler: JobHandler,
    strategy?: Strategy,
  ) {
    this.name = name;
    this.settings = settings;
    this.declaration = settings.declaration;
    this.handler = handler;
    this.declaredAt = context.node.clock.now();
    this.wipesAtDeclaration = context.node.sessions.wipes;
    this.startupOwed = settings.policy.startAtOnce;
    this.gate =
      strategy && new StrategyGate(context.node, name, settings.policy.holdTimeMs, strategy, () => this.runner?.wake());
    this.ready = new Promise((resolve) => {
      this.#resolveReady = resolve;
    });
    this.#context = context;
  }

  /** The role that it follows, if it follows one. */
  get role(): string | undefined {
    return roleOf(this.name, this.settings.declaration);
  }

  get followedOnDemand(): boolean {
    return this.settings.definition.role === undefined;
  }

  get runner(): JobRunner | undefined {
    return this.#context.node.records.ofKind<JobRunner>(JOBS).get(this.name);
  }

  /** A node that does not follow the record goes by its own schedule. */
  get nextAt(): Date | undefined {
    const { clock, sessions } = this.#context.node;
    const record = this.runner?.record;
    if (!this.declared || record?.paused) return undefined;
    let tick: number | undefined;
    const timing = record ?? this.settings.definition;
    if (!('delayMs' in timing.spec)) tick = nextTick(timing, { cursor: clock.now() });
    else if (record && this.mayClaim()) {
      const session = sessions.current?.id ?? '';
      const lane = record.lanes?.[session];
      const busy = [...(record.running ?? []), ...(record.queue ?? [])].some((work) => !lane || work.lane === session);
      if (!busy) tick = nextTick(record, lane ?? record);
    }
    return tick === undefined ? undefined : new Date(tick);
  }

  mayClaim(): boolean {
    if (!this.declared) return false;
    if (this.settings.definition.strategy === 'leader' && !this.#standsInFor) return this.#term?.valid === true;
    return this.#context.fleet.fit;
  }

  claimsAlone(): boolean {
    return this.declared && this.#term?.valid === true && this.#context.node.options.maxStallMs === undefined;
  }

  /** Leadership only saves wasted writes, so another node may claim while the leader keeps its role. */
  ledBy(leader: string | undefined): void {
    const before = this.#standsInFor;
    this.#standsInFor = this.#isStandIn(leader) ? leader : undefined;
    if (this.#standsInFor === before) return;
    this.runner?.refresh();
    this.review();
  }

  #isStandIn(leader: string | undefined): boolean {
    const standIn = this.followedOnDemand ? this.#context.roster.standIn(this.name, leader) : undefined;
    return standIn !== undefined && standIn.session === this.#context.node.sessions.current?.id;
  }

  /**
   * Ticks are counted from the job's record, so the oldest node sees that there is one before it is `ready`, and for
   * as long as no node may claim. It always watches `expectSuccessWithin`, as a hand-over can wait on a hung run for good.
   */
  mustKeepRecord(): boolean {
    const { roster, node } = this.#context;
    const declarers = roster.declarers(this.name);
    if (declarers.length === 0 || declarers[0]?.member.session !== node.sessions.current?.id) return false;
    if (this.settings.definition.successWithinMs !== undefined) return true;
    const preferred = this.role === undefined ? undefined : roster.preferred(this.role);
    return this.#resolveReady !== undefined || !declarers.some(({ member }) => member === preferred);
  }

  markReady(): void {
    this.#resolveReady?.();
    this.#resolveReady = undefined;
    if (!this.mayClaim()) this.runner?.wake();
  }

  /** Has the job's record looked at again, if this node has any business with it. */
  review(): void {
    if (this.#standsInFor && !this.#isStandIn(this.#standsInFor)) this.#standsInFor = undefined;
    const { runner } = this;
    if (runner) {
      runner.job = this;
      runner.wake();
    } else if (this.mayClaim() || this.startupOwed || this.mustKeepRecord()) new JobRunner(this.#context, this);
  }

  isBusy(): boolean {
    return !!this.runner?.attempts.length;
  }

  begin(term: Term): void {
    this.#term = term;
    this.#standsInFor = undefined;
    this.runner?.refresh();
    this.review();
  }

  async end(reason: SoloistError): Promise<void> {
    this.#term = undefined;
    this.runner?.termEnded(hasCode(reason, 'SOLOIST_LOST'));
    await this.runner?.drained();
  }
}
