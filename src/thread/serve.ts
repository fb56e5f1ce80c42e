// The second thread's half of `maxStall`. It runs the same renewal loop as any node, on a connection of its own, for as
// long as the main thread has been heard from. It never ends a session unasked: one whose node has hung just expires.
import { createEvents } from '../base/events.js';
import type { Runtime } from '../base/runtime.js';
import { endDeadSession } from '../child/end-dead-session.js';
import { closedError, Link } from '../records/link.js';
import { MEMBERS } from '../roles/records.js';
import type { Lease } from '../session/lease.js';
import { renewerOn } from '../session/renewer.js';
import type { Store } from '../stores/contract.js';
import { LONG_AGO, type Order, type Report, type Request, SharedTimes, toFault } from './protocol.js';

/** Other nodes are told of a stall at the first renewal after this share of the ttl, so within one ttl. */
const STALLED_AFTER = 0.5;

/** Offers a deadline to the watchdogs of this node's commands. */
export interface Feed {
  publish(deadline: number): void;
  close(): void;
}

export interface Surroundings {
  /** Its monotonic clock is the main thread's. */
  readonly runtime: Runtime;
  openStore(): Promise<Store>;
  openFeed(address: string): Feed;
  report(report: Report): void;
  /** Called last of all. */
  stopped(): void;
}

interface Kept {
  readonly times: SharedTimes;
  readonly patienceMs: number;
  lease?: Lease;
  feed?: Feed;
  /** The start of the stall that the other nodes have been told of. */
  toldOf?: number | undefined;
}

export class RenewingThread {
  readonly #around: Surroundings;
  readonly #sessions = new Map<string, Kept>();
  #link: Promise<Link> | undefined;

  constructor(around: Surroundings) {
    this.#around = around;
  }

  obey(order: Order): void {
    const { report, openFeed } = this.#around;
    if (order.type === 'stop') void this.#stop(order.dead);
    else if (order.type === 'feed') {
      const kept = this.#sessions.get(order.id);
      if (kept) kept.feed = openFeed(order.address);
      if (kept) this.#publish(kept);
    } else {
      const { call } = order;
      (order.type === 'open' ? this.#open(order) : this.#close(order.id)).then(
        (ttlMs) => report({ type: 'answer', call, ttlMs }),
        (error) => report({ type: 'answer', call, fault: toFault(error) }),
      );
    }
  }

  #connect(): Promise<Link> {
    const { runtime, openStore, report } = this.#around;
    this.#link ??= openStore().then(
      (store) => {
        const events = createEvents();
        events.on('storeCall', (event) => report({ type: 'storeCall', event }));
        return new Link(store, runtime, events);
      },
      (error) => {
        this.#link = undefined;
        throw error;
      },
    );
    return this.#link;
  }

  async #open({ session, ttlMs, patienceMs, memory }: Request & { type: 'open' }): Promise<number> {
    const { runtime, report } = this.#around;
    const { id } = session;
    const link = await this.#connect();
    const times = new SharedTimes(memory);
    const kept: Kept = { times, patienceMs };
    const heard = () => runtime.monotonic() < times.heardAt + patienceMs;
    const lease = await renewerOn(link, heard).open(session, ttlMs, {
      renewed: () => {
        this.#publish(kept);
        report({ type: 'renewed', id });
        if (heard() && runtime.monotonic() - times.heardAt > ttlMs * STALLED_AFTER) void tellOfStall(link, id, kept);
      },
      failed: (error) => report({ type: 'failed', id, fault: toFault(error) }),
      lost: (_, early) => {
        if (early) times.deadline = LONG_AGO;
        this.#forget(id);
        report({ type: 'lost', id });
      },
    });
    this.#sessions.set(id, Object.assign(kept, { lease }));
    this.#publish(kept);
    return lease.ttlMs;
  }

  #publish({ times, patienceMs, lease, feed }: Kept): void {
    if (!lease) return;
    times.deadline = lease.deadline;
    feed?.publish(Math.min(lease.deadline, times.heardAt + patienceMs));
  }

  #forget(id: string): void {
    const kept = this.#sessions.get(id);
    this.#sessions.delete(id);
    kept?.lease?.end(closedError());
    kept?.feed?.close();
  }

  async #close(id: string): Promise<undefined> {
    this.#forget(id);
    // With no connection, no session was opened.
    if (this.#link) await renewerOn(await this.#link).close(id);
  }

  async #stop(dead: readonly string[]): Promise<void> {
    const link = await this.#link?.catch(() => undefined);
    for (const id of [...this.#sessions.keys()]) this.#forget(id);
    // Expiry does the same, later.
    if (link) await Promise.allSettled(dead.map((id) => endDeadSession(link.store, id)));
    await link?.close();
    this.#around.stopped();
  }
}

/** Lets other nodes stand in for the jobs that this one leads. The main thread undoes it, on hearing the announcement. */
async function tellOfStall(link: Link, id: string, kept: Kept): Promise<void> {
  if (kept.toldOf === kept.times.heardAt) return;
  kept.toldOf = kept.times.heardAt;
  await link
    .update(MEMBERS, id, (member) => (member && !member.stalled ? { ...member, stalled: true } : member))
    .catch(() => {
      kept.toldOf = undefined;
    });
  link.announce(MEMBERS.key(id));
}
