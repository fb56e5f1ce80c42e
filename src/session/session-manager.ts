// This node's session: opening it, checking that the store is still the one that it joined, and opening another after
// each loss.
import { hasCode, SoloistError } from '../base/errors.js';
import type { Backoff } from '../base/runtime.js';
import { checkFormat, FORMAT_KEY } from '../records/format.js';
import { closedError, type Link } from '../records/link.js';
import { readPruned } from '../records/pruned.js';
import { type Lease, lostError } from './lease.js';
import type { Liveness } from './liveness.js';
import type { News } from './news.js';
import { type Renewer, renewerOn } from './renewer.js';
import type { StoreClock } from './store-clock.js';

export interface Session {
  /** Begins with the store's time at its opening, in base 36, so ids sort by age. */
  readonly id: string;
  readonly lease: Lease;
}

export interface SessionOptions {
  readonly name: string;
  readonly ttlMs: number;
  readonly reconnect: Backoff;
  readonly maxStallMs?: number | undefined;
  /** Default: this thread renews the session. */
  readonly renewer?: Renewer | undefined;
}

export class SessionManager {
  /** How many times this node has found that the store had lost its data. */
  wipes = 0;
  /** When it last joined such a store, on the monotonic clock. */
  wipeSeenAt = 0;
  /** The last session that the store dropped while its lease was good, so that no one can have taken over before. */
  droppedEarly: string | undefined;
  /** How far the jobs that the first release pruned had got, as of the last rejoin. */
  prunedTo: number | undefined;
  readonly #link: Link;
  readonly #news: News;
  readonly #clock: StoreClock;
  readonly #options: SessionOptions;
  readonly #renewer: Renewer;
  #follower: ((id: string | undefined) => void) | undefined;
  #session: Session | undefined;
  /** The revision of the record that holds the format. It changes when the store loses its data. */
  #formatRevision: number | undefined;
  #ended = false;

  constructor(link: Link, news: News, clock: StoreClock, liveness: Liveness, options: SessionOptions) {
    this.#link = link;
    this.#news = news;
    this.#clock = clock;
    this.#options = options;
    this.#renewer = options.renewer ?? renewerOn(link);
    const verify = () => this.verifyStore().catch((error) => link.report(error));
    news.on('renewed', verify);
    news.on('announced', (keys) => keys.includes(FORMAT_KEY) && verify());
    news.on('liveness', (id) => id === this.current?.id && liveness.isDead(id) && this.current.lease.dropped());
  }

  /** Undefined from the deadline on, even before its timer has run. */
  get current(): Session | undefined {
    return this.#session?.lease.remainingMs ? this.#session : undefined;
  }

  /** `follower` is given the id of this session and of each later one, and undefined once the last has been closed. */
  follow(follower: (id: string | undefined) => void): void {
    this.#follower = follower;
    if (this.#session) follower(this.#session.id);
  }

  async join(): Promise<void> {
    const link = this.#link;
    const { store, runtime } = link;
    const { name, ttlMs } = this.#options;
    const id = `${this.#clock.now().toString(36)}-${runtime.uniqueId()}`;
    let lease: Lease | undefined;
    try {
      lease = await this.#renewer.open({ id, node: name }, ttlMs, {
        renewed: () => this.#news.emit('renewed', undefined),
        failed: (error) => link.report(error),
        lost: (error, early) => void (this.#session?.id === id && this.#rejoin(id, error, early)),
      });
      const known = this.#formatRevision;
      const [revision, prunedTo] = await Promise.all([checkFormat(link, true), known && readPruned(link)]);
      if (this.#ended) throw closedError();
      if (lease.remainingMs === 0) {
        const problem = `The store at ${store.description} took longer than the ttl to let this node join.`;
        throw new SoloistError('SOLOIST_UNREACHABLE', problem, 'Check its load, or use a longer ttl.');
      }
      [this.#formatRevision, this.prunedTo] = [revision, prunedTo];
      if (known !== undefined && revision !== known) this.#reportWipe();
    } catch (error) {
      lease?.end(closedError());
      void this.#closeInStore(id);
      throw error;
    }
    this.#session = { id, lease };
    this.#follower?.(id);
  }

  /** Gives up the session if the store has lost its records, or a newer release has changed their format. */
  async verifyStore(): Promise<void> {
    const session = this.current;
    if (!session) return;
    try {
      if ((await checkFormat(this.#link, false)) !== this.#formatRevision) session.lease.dropped();
    } catch (cause) {
      if (hasCode(cause, 'SOLOIST_FORMAT')) session.lease.dropped(lostError('the store has a newer format', { cause }));
      throw cause;
    }
  }

  /** Ends every term. With `release`, frees at once all that the session holds; without, leaves it to expire. */
  async end(release: boolean): Promise<void> {
    this.#ended = true;
    const session = this.#session;
    this.#session = undefined;
    session?.lease.end(closedError());
    if (session && release) await this.#closeInStore(session.id);
    if (release) this.#follower?.(undefined);
    if (this.#renewer.stop) await this.#renewer.stop();
  }

  async #rejoin(id: string, error: SoloistError, early: boolean): Promise<void> {
    const link = this.#link;
    const { ttlMs, reconnect } = this.#options;
    this.#session = undefined;
    if (early) this.droppedEarly = id;
    link.events.emit('lost', { session: id, error });
    this.#news.emit('session', undefined);
    // The work is owed the margin to stop in. After that, a renewal that landed late must not hold things up.
    void link.pause(ttlMs / 5).then(() => this.#closeInStore(id));
    // A store that has lost this session may have lost others, whose leases last for up to a ttl more.
    if (early) await link.pause(ttlMs);
    for (let failures = 1, fault = error.cause; !this.#ended; failures++) {
      try {
        // Nothing is written to a store in a newer format, not even a session. Rolling it back is no loss of data.
        if (hasCode(fault, 'SOLOIST_FORMAT')) this.#formatRevision = (await checkFormat(link, false)) ?? -1;
        await this.join();
        this.#news.emit('session', undefined);
        return link.events.emit('joined', { session: (this.#session as Session | undefined)?.id ?? id });
      } catch (thrown) {
        fault = thrown;
        if (!this.#ended) await link.recover(fault, failures, reconnect);
      }
    }
  }

  #reportWipe(): void {
    const { events, runtime, store } = this.#link;
    this.wipes++;
    this.wipeSeenAt = runtime.monotonic();
    const problem = `The store at ${store.description} has lost this cluster's data.`;
    const remedy = 'This node puts back the pauses, pins, drains and last ticks that it knew. Turn on persistence.';
    events.emit('warning', { message: `${problem} ${remedy}`, lostData: true });
  }

  #closeInStore(id: string): Promise<void> {
    // Expiry does the same, later.
    return this.#renewer.close(id).catch((error) => {
      if (!hasCode(error, 'SOLOIST_CLOSED')) this.#link.report(error);
    });
  }
}
