// One shard's work on one node. A shard is a role, which like a job's own is followed only by those who may lead it.
import { inCleanContext } from '../base/clean-context.js';
import { quote, type SoloistError } from '../base/errors.js';
import { callbackError } from '../base/events.js';
import { backoffMs, type Timer } from '../base/runtime.js';
import type { LeaderWork } from '../roles/election.js';
import type { Elections } from '../roles/elections.js';
import { shardRole } from '../roles/records.js';
import { THROW_BACKOFF } from '../roles/role.js';
import type { Work } from '../session/stuck.js';
import { type Hold, stoppedError, type Term } from '../session/term.js';

export interface ShardTerm extends Term {
  /** From 0 to `count` - 1. */
  readonly shard: number;
}

export type ShardCallback = (term: ShardTerm) => unknown;

/** After this many throws in a row the fault may be this node's, so another is offered the shard. */
const THROWS_HERE = 3;
/** A throw after this much work begins a new row. */
const HEALTHY_MS = 60_000;

export class Shard implements LeaderWork {
  readonly showsTerm = true;
  readonly followedOnDemand = true;
  readonly shard: number;
  readonly role: string;
  /** Set from when its work is asked to end until it has. */
  unended: Work | undefined;
  readonly #elections: Elections;
  readonly #set: string;
  readonly #callback: ShardCallback;
  #current: { readonly term: Hold; work?: Promise<void>; pause?: Timer } | undefined;
  #throws = 0;

  constructor(elections: Elections, set: string, shard: number, callback: ShardCallback) {
    this.shard = shard;
    this.role = shardRole(set, shard);
    this.#elections = elections;
    this.#set = set;
    this.#callback = callback;
  }

  get owned(): boolean {
    return this.#current?.term.valid ?? false;
  }

  isBusy(): boolean {
    return false;
  }

  begin(held: Hold): void {
    const term = Object.assign(held.branch(), { shard: this.shard });
    const current: { term: Hold; work?: Promise<void> } = { term };
    this.#current = current;
    current.work = this.#work(term);
  }

  async end(reason: SoloistError): Promise<void> {
    const current = this.#current;
    if (!current) return;
    const { node, work: ending } = this.#elections;
    this.#current = undefined;
    current.pause?.cancel();
    current.term.abort(reason);
    const work: Work = { kind: 'role', name: this.role };
    const ended = node.stuck.watch(work);
    ending.add(work);
    this.unended = work;
    // A callback that ended the term itself has yet to return its promise.
    await undefined;
    await current.work;
    ended();
    ending.delete(work);
    this.unended = undefined;
    current.term.finish();
  }

  async #work(term: Hold & ShardTerm): Promise<void> {
    const { runtime, events } = this.#elections.node;
    const startedAt = runtime.monotonic();
    try {
      await inCleanContext(this.#callback, term);
      this.#throws = 0;
    } catch (cause) {
      // Throwing is a usual way to obey a signal.
      if (!term.valid || !this.#current) return;
      this.#throws = runtime.monotonic() - startedAt > HEALTHY_MS ? 1 : this.#throws + 1;
      // The role is held through the pause, or the shard would go from node to node with none.
      this.#current.pause = runtime.setTimer(backoffMs(runtime, THROW_BACKOFF, this.#throws), () => this.#offer());
      term.abort(stoppedError('its callback threw'));
      events.emit('error', callbackError(`The callback of shard ${this.shard} of ${quote(this.#set)}`, cause));
    }
  }

  #offer(): void {
    const elections = this.#elections;
    const own = elections.node.sessions.current?.id;
    const other = own && this.#throws >= THROWS_HERE ? elections.fleet.roster.turnAfter(this.role, own) : undefined;
    // A fault that all nodes share must not use up the tries to bring the shard back to its preferred node.
    elections.reconsider(this.role);
    const to = other ? ({ session: other.session, forBalance: true } as const) : 'best';
    void elections.find(this.role)?.handOver(to, 'its callback threw');
  }
}
