// The handle that `cluster.shards` returns.
import { type Deferred, deferred } from '../base/deferred.js';
import { configError, quote, type SoloistError } from '../base/errors.js';
import { hash } from '../base/hash.js';
import { checkFunction, checkName, checkOptions, oneOf } from '../base/input.js';
import { closedError } from '../records/link.js';
import { type Elections, namedAsShard } from '../roles/elections.js';
import { MOST_SHARDS } from '../roles/records.js';
import { COUNTS, type CountUser, ShardCount } from './count.js';
import { Shard, type ShardCallback } from './shard.js';

export interface ShardOptions {
  /** From 1 to 4,096, and the same on every node. */
  count: number;
  /** Stops this node's earlier shards of this name, if it has any, where that would be an error. For hot reload. */
  replace?: boolean | undefined;
}

export interface Shards {
  readonly name: string;
  readonly count: number;
  /**
   * Resolves once this node has taken the vacant shards that fall to it, or the handle has stopped. Rejects with
   * SOLOIST_CONFIG if a live node has another `count`, and the handle is then stopped.
   */
  readonly ready: Promise<void>;
  /** The shards that this node owns, in order. Checked against the clock at each read. */
  readonly owned: number[];
  /** The shard of a key. It is the same in every process and every release. */
  shardOf(key: string): number;
  /** Whether this node owns the shard of a key. Checked against the clock at each read. */
  owns(key: string): boolean;
  /** Resolves when the work has ended and the shards are released. Past `shutdownTimeout` it rejects as stuck. */
  stop(): Promise<void>;
}

/** They are all in the node's member record. */
const MOST_SETS = 100;

/** `others` is how many more sets the node has. */
export function checkShardOptions(options: ShardOptions, others: number) {
  checkOptions(options, ['count', 'replace'], 'A set of shards');
  const { count } = options;
  if (!Number.isInteger(count) || count < 1 || count > MOST_SHARDS) {
    throw configError(
      `count: ${quote(count)} is not a count of shards.`,
      `Use a whole number from 1 to ${MOST_SHARDS}.`,
    );
  }
  if (others >= MOST_SETS) {
    throw configError(`A node can have ${MOST_SETS} sets of shards.`, 'Put more kinds of key in one set.');
  }
  return { count, replace: oneOf(options.replace, 'replace', [false, true]) };
}

export class ShardSet implements Shards {
  readonly name: string;
  readonly count: number;
  readonly ready: Promise<void>;
  readonly #elections: Elections;
  readonly #shards: readonly Shard[];
  readonly #record: ShardCount;
  readonly #user: CountUser;
  readonly #ready: Deferred = deferred();
  /** The last session that was admitted. */
  #session: string | undefined;
  #stopping: Promise<void> | undefined;

  constructor(elections: Elections, name: string, options: ShardOptions, callback: ShardCallback) {
    this.name = checkName(name, 'shard set');
    const { node, shardSets } = elections;
    const earlier = shardSets.get(name);
    const { count, replace } = checkShardOptions(options, shardSets.size - (earlier ? 1 : 0));
    checkFunction(callback, 'The shard callback');
    if (elections.closing) throw closedError();
    if (earlier && !replace) {
      const remedy = 'Share that handle, stop it first, or pass `replace: true`.';
      throw configError(`This node already has the shards ${quote(name)}.`, remedy);
    }
    this.#shards = Array.from({ length: count }, (_, index) => new Shard(elections, name, index, callback));
    for (const { role } of this.#shards) if (elections.isJob(role)) throw namedAsShard(role);
    earlier?.stop().catch((error) => node.events.emit('error', error));
    shardSets.set(name, this);

    this.count = count;
    this.ready = this.#ready.promise;
    // A refusal is an `error` event too, so it must not end a process that does not await this.
    this.ready.catch(() => {});
    this.#elections = elections;
    this.#user = {
      count,
      begun: () => this.#session !== undefined,
      admit: (session) => this.#admit(session),
      refuse: (error) => this.#refuse(error),
    };
    this.#record = node.records.ofKind<ShardCount>(COUNTS).get(name) ?? new ShardCount(node, name);
    this.#record.add(this.#user);
  }

  get owned(): number[] {
    return this.#shards.filter(({ owned }) => owned).map(({ shard }) => shard);
  }

  /** Part of the stored format. */
  shardOf(key: string): number {
    if (typeof key !== 'string') throw configError(`The key ${quote(key)} is not text.`, 'Pass String(key).');
    return hash(key) % this.count;
  }

  owns(key: string): boolean {
    return (this.#shards[this.shardOf(key)] as Shard).owned;
  }

  stop(): Promise<void> {
    if (!this.#stopping) {
      // Set first, since stopping aborts signals, whose listeners may stop too.
      const { promise, resolve, reject } = deferred();
      this.#stopping = promise;
      this.#stop().then(resolve, reject);
    }
    return this.#stopping;
  }

  #stop(): Promise<void> {
    const elections = this.#elections;
    elections.shardSets.delete(this.name);
    elections.fleet.candidacy.setShards(this.name, undefined);
    this.#ready.resolve();
    const shards = this.#session === undefined ? [] : this.#shards;
    const released = shards.map((shard) => elections.removeLeaderWork(shard.role, shard, 'the shards were stopped'));
    const ended = Promise.all(released).then(() => this.#record.remove(this.#user));
    return elections.awaitEnd(() => shards.flatMap(({ unended }) => unended ?? []), ended);
  }

  /** A node takes only the roles that the roster shows its session to stand for, so each session waits for this. */
  #admit(session: string): void {
    if (this.#stopping || session === this.#session) return;
    const elections = this.#elections;
    const first = this.#session === undefined;
    this.#session = session;
    elections.fleet.candidacy.setShards(this.name, { count: this.count, session });
    if (first) for (const shard of this.#shards) elections.addLeaderWork(shard.role, shard);
    void elections.fleet.listed().then(async () => {
      await Promise.all(this.#shards.map(({ role }) => elections.find(role)?.decided()));
      if (session === elections.node.sessions.current?.id) this.#ready.resolve();
    });
  }

  #refuse(error: SoloistError): void {
    if (this.#stopping) return;
    const { events } = this.#elections.node;
    this.#ready.reject(error);
    this.stop().catch((stuck) => events.emit('error', stuck));
    events.emit('error', error);
  }
}
