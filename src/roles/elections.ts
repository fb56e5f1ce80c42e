// All the seats of one node.
import { configError, quote, SoloistError } from '../base/errors.js';
import { settlesWithin } from '../base/runtime.js';
import { closedError } from '../records/link.js';
import type { Node } from '../session/node.js';
import type { Work } from '../session/stuck.js';
import type { Fleet } from './fleet.js';
import { type Declaration, ROLES } from './records.js';
import { Seat } from './seat.js';

const NAMED_AT_MOST = 10;

export function stuckError(work: readonly Work[], remedy: string): SoloistError {
  const names = work.slice(0, NAMED_AT_MOST).map(({ kind, name }) => `${kind} ${quote(name)}`);
  if (work.length > NAMED_AT_MOST) names.push(`${work.length - NAMED_AT_MOST} more`);
  return new SoloistError('SOLOIST_STUCK', `Still at work after shutdownTimeout: ${names.join(', ')}.`, remedy);
}

interface Campaigner {
  readonly name: string;
  stop(): Promise<void>;
}

export class Elections {
  readonly node: Node;
  readonly fleet: Fleet;
  readonly campaigners = new Map<string, Campaigner>();
  /** Listeners and leader callbacks that have been asked to end, and have not. */
  readonly work = new Set<Work>();
  closing = false;
  readonly #waiting = new Set<() => void>();

  constructor(node: Node, fleet: Fleet) {
    this.node = node;
    this.fleet = fleet;
  }

  /** The role's seat. One that has no duty or observer is forgotten when it next wakes. */
  seat(role: string): Seat {
    return (this.node.keepers.all.get(ROLES.key(role)) as Seat | undefined) ?? new Seat(this.node, this.fleet, role);
  }

  seats(): Seat[] {
    return [...this.node.keepers.all.values()].filter((keeper) => keeper instanceof Seat);
  }

  /** Declares a handle's candidacy, and returns the function that withdraws it. */
  enter(campaigner: Campaigner, declaration: Declaration): () => void {
    const { name } = campaigner;
    if (this.closing) throw closedError();
    if (this.campaigners.has(name)) {
      throw configError(`This node already campaigns for ${quote(name)}.`, 'Share that handle, or stop it first.');
    }
    this.campaigners.set(name, campaigner);
    const entry = this.fleet.candidacy.declare(name, declaration);
    return () => {
      this.campaigners.delete(name);
      this.fleet.candidacy.withdraw(entry);
    };
  }

  /** The roster may list the role from before, or for another job, so a declaration's own write is waited for too. */
  async known(seat: Seat | undefined, isDeclared: () => boolean): Promise<void> {
    await seat?.known();
    if (isDeclared()) await this.fleet.candidacy.published();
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
    // While closing, `close` keeps the time and names what is stuck.
    if (this.closing) return this.untilClosed(ended);
    const { runtime, options } = this.node;
    if (await settlesWithin(runtime, options.shutdownTimeoutMs, this.untilClosed(ended))) return;
    if (work().length > 0) throw stuckError(work(), 'It keeps its hold until it ends.');
  }

  closed(): void {
    for (const resolve of this.#waiting) resolve();
  }
}
