// All the elections of one node. A named role has one for as long as this node stands for it. A job's own role has
// one only on its leader and its preferred node, so a job costs the other nodes no read and no decision.
import { configError, quote, SoloistError } from '../base/errors.js';
import { settlesWithin, type Timer } from '../base/runtime.js';
import { closedError } from '../records/link.js';
import type { Node } from '../session/node.js';
import type { Work } from '../session/stuck.js';
import { graceMs, type LeaderWork, RoleElection } from './election.js';
import type { Fleet } from './fleet.js';
import { type RebalancePolicy, Rebalancer } from './rebalancer.js';
import { type Declaration, offersKey, ROLES, type RoleRecord, shardOfRole } from './records.js';

const NAMED_AT_MOST = 10;
/** For more records than this, one listing costs less than reading each. */
const READ_AT_MOST = 100;

export function stuckError(work: readonly Work[], remedy: string): SoloistError {
  const names = work.slice(0, NAMED_AT_MOST).map(({ kind, name }) => `${kind} ${quote(name)}`);
  if (work.length > NAMED_AT_MOST) names.push(`${work.length - NAMED_AT_MOST} more`);
  return new SoloistError('SOLOIST_STUCK', `Still at work after shutdownTimeout: ${names.join(', ')}.`, remedy);
}

/** A node keeps one piece of work for each role, so one of the two would never run. */
export const namedAsShard = (job: string) =>
  configError(`The job ${quote(job)} has the name of a shard.`, 'Rename the job, or the set of shards.');

interface Campaigner {
  readonly name: string;
  stop(): Promise<void>;
}

export class Elections {
  readonly node: Node;
  readonly fleet: Fleet;
  readonly campaigners = new Map<string, Campaigner>();
  readonly shardSets = new Map<string, Campaigner & { readonly count: number }>();
  /** Listeners and leader callbacks that have been asked to end, and have not. */
  readonly work = new Set<Work>();
  closing = false;
  readonly #open: ReadonlyMap<string, RoleElection>;
  readonly #rebalancer: Rebalancer;
  /** The shards, and the jobs that have a role of their own, by its name. */
  readonly #onDemand = new Map<string, LeaderWork>();
  readonly #waiting = new Set<() => void>();
  /** Closing has waited for work as long as it will, so a later `stop` has nothing to wait for. */
  #gaveUp = false;
  /** This node's shards and jobs' own roles that were added, or changed in the roster, since `#findVacant` last ran. */
  readonly #changed = new Set<string>();
  #search: Timer | undefined;

  constructor(node: Node, fleet: Fleet, rebalance: RebalancePolicy | undefined) {
    this.node = node;
    this.fleet = fleet;
    this.#open = node.records.ofKind(ROLES);
    this.#rebalancer = new Rebalancer(node, fleet, rebalance, (role) => this.find(role));
    fleet.news.on('roster', ({ touched, placed, unsettled }) => {
      for (const role of touched) this.#review(role);
      this.#rebalancer.reconsider(placed, unsettled);
    });
    fleet.news.on('fitness', () => {
      for (const election of this.#open.values()) {
        if (!fleet.candidacy.ready) void election.handOver('best', 'this node is no longer eligible');
        election.wake();
      }
    });
    node.news.on('missed', () => this.#findOffered());
    node.news.on('announced', (keys) => {
      if (keys.includes(offersKey(node.sessions.current?.id ?? ''))) void this.#findOffered();
    });
  }

  find(role: string): RoleElection | undefined {
    return this.#open.get(role);
  }

  /** The role's election. One that nothing here needs is forgotten when it next wakes. */
  open(role: string): RoleElection {
    const election = this.find(role) ?? new RoleElection(this.node, this.fleet, role, this.#rebalancer.retry);
    const job = this.#onDemand.get(role);
    if (job) election.add(job);
    return election;
  }

  /** Whether the role is a shard of one of this node's sets. */
  isShard(role: string): boolean {
    const [set, shard] = shardOfRole(role);
    return shard < (this.shardSets.get(set)?.count ?? 0);
  }

  /** Whether the role is the own role of one of this node's jobs. */
  isJob(role: string): boolean {
    const work = this.#onDemand.get(role);
    return work !== undefined && work.shard === undefined;
  }

  /** Has the work done whenever this node leads the role. */
  addLeaderWork(role: string, work: LeaderWork): void {
    if (work.followedOnDemand) this.#onDemand.set(role, work);
    else this.open(role).add(work);
    this.#review(role);
  }

  /** Resolves when the work has ended and, if it was the role's last, the role is released. */
  removeLeaderWork(role: string, work: LeaderWork, why: string): Promise<void> | undefined {
    if (work.followedOnDemand) this.#onDemand.delete(role);
    return this.find(role)?.remove(work, why);
  }

  /** Has the role moved to its preferred node in a while, if it is then led here and should not be. */
  reconsider(role: string): void {
    this.#rebalancer.reconsider([role]);
  }

  /** Declares a handle's candidacy, and returns the function that withdraws it. */
  enter(campaigner: Campaigner, declaration: Declaration): () => void {
    const { name } = campaigner;
    if (this.closing) throw closedError();
    if (this.campaigners.has(name)) {
      const remedy = 'Share that handle, stop it first, or pass `replace: true`.';
      throw configError(`This node already campaigns for the role ${quote(name)}.`, remedy);
    }
    this.campaigners.set(name, campaigner);
    this.fleet.candidacy.declare(name, declaration);
    return () => {
      this.campaigners.delete(name);
      this.fleet.candidacy.withdraw(name, declaration);
    };
  }

  /** For `ready`, which must not hang once the cluster has closed. */
  untilClosed(promise: Promise<unknown>): Promise<void> {
    return new Promise((resolve) => {
      if (this.node.link.closed) return resolve();
      this.#waiting.add(resolve);
      void promise.then(() => {
        this.#waiting.delete(resolve);
        resolve();
      });
    });
  }

  /** Waits for work to end. A release that the store has not confirmed is no fault: it is sent again. */
  async awaitEnd(work: () => Work[], ended: Promise<unknown>): Promise<void> {
    if (this.#gaveUp) return;
    // While closing, `close` keeps the time and names what is stuck.
    if (this.closing) return this.untilClosed(ended);
    const { runtime, options } = this.node;
    if (await settlesWithin(runtime, options.shutdownTimeoutMs, this.untilClosed(ended))) return;
    if (work().length > 0) throw stuckError(work(), 'It keeps its hold until it ends.');
  }

  /** Stops every handle, and takes no more. */
  beginClosing(): void {
    this.closing = true;
    this.#search?.cancel();
    this.#rebalancer.stop();
    for (const handle of [...this.campaigners.values(), ...this.shardSets.values()]) void handle.stop();
  }

  /** Resolves when the work under every present term has ended. */
  ended(): Promise<unknown> {
    return Promise.all([...this.#open.values()].map((election) => election.ended()));
  }

  closed(): void {
    this.#gaveUp = true;
    for (const resolve of this.#waiting) resolve();
  }

  #review(role: string): void {
    const followedOnDemand = this.#onDemand.has(role);
    if (this.find(role) || (followedOnDemand && this.fleet.mustFollow(role))) this.open(role).wake();
    if (!followedOnDemand || this.closing) return;
    this.#changed.add(role);
    this.#search ??= this.node.runtime.setTimer(graceMs(this.node), () => void this.#findVacant());
  }

  /** A preferred node that has frozen still looks alive, so the others look for what it has not taken. */
  #findVacant(): Promise<void> {
    const roles = [...this.#changed];
    this.#changed.clear();
    this.#search = undefined;
    return this.#openWhere(roles, (role, { holder }) => !this.fleet.roster.isEligible(role, holder?.session));
  }

  #findOffered(): Promise<void> {
    const offered = (_role: string, { next }: RoleRecord) => !!next && next === this.node.sessions.current?.id;
    return this.#openWhere([...this.#onDemand.keys()], offered);
  }

  /** Reads the records of those of the roles that this node does not follow, and opens the elections that it should. */
  async #openWhere(roles: readonly string[], should: (role: string, record: RoleRecord) => boolean): Promise<void> {
    const { link } = this.node;
    const unfollowed = roles.filter((role) => !this.find(role));
    const readOne = async (role: string) => {
      const stored = await link.get(ROLES.key(role));
      return [role, stored && ROLES.read(stored)] as const;
    };
    for (let failures = 1; !link.closed && this.fleet.fit; failures++) {
      try {
        const records =
          unfollowed.length > READ_AT_MOST
            ? await link.readAll(ROLES)
            : new Map(await Promise.all(unfollowed.map(readOne)));
        for (const role of unfollowed) {
          if (this.#onDemand.has(role) && should(role, records.get(role) ?? {})) this.open(role);
        }
        return;
      } catch (error) {
        await link.recover(error, failures);
      }
    }
  }
}
