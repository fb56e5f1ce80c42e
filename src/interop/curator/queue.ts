// Curator's queue: ephemeral sequential children of one path. The first holds; each other watches the one before it.
import { randomUUID } from 'node:crypto';
import { configError, hasCode, quote, SoloistError } from '../../base/errors.js';
import { systemRuntime as runtime, settlesWithin, sleep } from '../../base/runtime.js';
import { Hold, stoppedError } from '../../session/term.js';
import { lostError, Trust } from '../../session/trust.js';
import { Client, type Ensemble, toStoreError } from '../../stores/zookeeper/client.js';
import { long, MODE, op, refused, unless } from '../../stores/zookeeper/codec.js';
import type { Link } from '../../stores/zookeeper/link.js';

export const RETRY_MS = 200;

export interface QueueSettings {
  path: string;
  marker: 'lock-' | 'latch-';
  id: string;
  ttlMs: number;
  shutdownMs: number;
}

interface Session {
  client: Client;
  trust: Trust;
  /** By the path of their nodes. */
  holds: Map<string, Hold>;
}

export interface Turn {
  hold: Hold;
  /** Never rejects. */
  release(): Promise<void>;
}

export class Queue {
  readonly #ensemble: Ensemble;
  readonly #settings: QueueSettings;
  readonly #waiters = new Set<() => void>();
  /** One for each node that may exist, resolved once it cannot. */
  readonly #tickets = new Set<Promise<void>>();
  #session: Session | undefined;
  #opening: Promise<Session> | undefined;
  #closing: Promise<void> | undefined;

  constructor(ensemble: Ensemble, settings: QueueSettings) {
    this.#ensemble = ensemble;
    this.#settings = settings;
  }

  get closed(): boolean {
    return this.#closing !== undefined;
  }

  /** The ids, in order. */
  async participants(): Promise<string[]> {
    const { client } = await this.#join();
    const nodes = await client
      .run(async (link) => Promise.all((await this.#line(link)).map((path) => link.read(path))))
      .catch(this.#fail);
    return nodes.flatMap((node) => (node ? [node.text] : []));
  }

  /** Undefined if the turn has not come by `endsAt`. Faults that may pass go to `failed`, and the wait goes on. */
  async take(endsAt: number, signal?: AbortSignal, failed?: (error: unknown) => void): Promise<Turn | undefined> {
    let ticket: { session: Session; prefix: string; leave(): Promise<void> } | undefined;
    let wake = () => {};
    const poke = () => wake();
    this.#waiters.add(poke);
    signal?.addEventListener('abort', poke);
    try {
      for (;;) {
        signal?.throwIfAborted();
        this.#checkOpen();
        const woken = new Promise<void>((resolve) => {
          wake = resolve;
        });
        let pauseMs = this.#settings.ttlMs;
        try {
          const session = await this.#join();
          if (ticket?.session !== session) {
            void ticket?.leave();
            ticket = this.#ticket(session);
          }
          const { prefix, leave } = ticket;
          const first = await session.client.run((link) => this.#look(link, prefix)).catch(this.#fail);
          if (signal?.aborted || this.closed || session.trust.remainingMs === 0) continue;
          if (first) {
            ticket = undefined;
            const hold = new Hold(session.trust, first.token);
            session.holds.set(first.path, hold);
            const release = () => {
              hold.finish();
              session.holds.delete(first.path);
              return leave();
            };
            return { hold, release };
          }
        } catch (error) {
          if (!hasCode(error, 'SOLOIST_UNREACHABLE') || runtime.monotonic() >= endsAt) throw error;
          failed?.(error);
          await sleep(runtime, RETRY_MS);
          pauseMs = 0;
        }
        const leftMs = endsAt - runtime.monotonic();
        if (leftMs <= 0 && pauseMs > 0) return undefined;
        await settlesWithin(runtime, Math.min(pauseMs, leftMs), woken);
      }
    } finally {
      this.#waiters.delete(poke);
      signal?.removeEventListener('abort', poke);
      if (ticket) await settlesWithin(runtime, this.#ensemble.timeoutMs, ticket.leave());
    }
  }

  /** Ends waits, and asks holders to end. If one does not, its session is left to expire. */
  close(): Promise<void> {
    this.#closing ??= Promise.resolve().then(async () => {
      this.#wake();
      await this.#opening?.catch(() => {});
      const session = this.#session;
      if (!session) return;
      for (const hold of session.holds.values()) hold.abort(stoppedError('it is closing'));
      await settlesWithin(runtime, this.#settings.shutdownMs, Promise.all(this.#tickets));
      if (session.holds.size > 0) session.client.abandon();
      else session.client.close();
      session.trust.end(lostError('it was not released before the shutdown timeout'));
    });
    return this.#closing;
  }

  #checkOpen(): void {
    if (this.closed) throw new SoloistError('SOLOIST_CLOSED', `${this.#settings.path} was closed.`, 'Open it again.');
  }

  #fail = (error: unknown): never => {
    throw toStoreError(this.#ensemble, error);
  };

  #wake = (): void => {
    for (const poke of this.#waiters) poke();
  };

  /** The paths of the children, sorted as Curator does: by the text after the marker. */
  async #line(link: Link): Promise<string[]> {
    const { path, marker } = this.#settings;
    const [, names] = await Promise.all([link.sync(), link.children(path)]);
    const foreign = names.find((name) => !name.includes(marker));
    if (foreign !== undefined) {
      throw configError(
        `${path} holds ${quote(foreign)}, which is not of this recipe: both sides could lead.`,
        'Use the same recipe as the other side, on a path that holds nothing else.',
      );
    }
    const place = (name: string) => name.slice(name.lastIndexOf(marker));
    return names.sort((a, b) => (place(a) < place(b) ? -1 : 1)).map((name) => `${path}/${name}`);
  }

  /** Joins the line unless the prefix is in it already, as after a lost reply. Leaves a watch unless it is first. */
  async #look(link: Link, prefix: string): Promise<{ path: string; token: number } | undefined> {
    for (;;) {
      const line = await this.#line(link);
      const index = line.findIndex((path) => path.startsWith(prefix));
      if (index < 0) {
        const create = op.create(prefix, this.#settings.id, MODE.ephemeralSequential);
        const made = await link.transact([create]).catch(unless('NO_NODE'));
        if (!made) await link.makePath(this.#settings.path, MODE.container);
        continue;
      }
      const path = line[Math.max(0, index - 1)] as string;
      const node = await link.read(path, index > 0);
      // The sequence restarts when the parent is removed; the zxid does not.
      if (node) return index === 0 ? { path, token: long(node.stat.czxid) } : undefined;
    }
  }

  #ticket(session: Session) {
    const { path, marker } = this.#settings;
    const prefix = `${path}/_c_${randomUUID()}-${marker}`;
    let gone = () => {};
    const pending = new Promise<void>((resolve) => {
      gone = resolve;
    });
    this.#tickets.add(pending);
    const remove = async (link: Link) => {
      const [, names] = await Promise.all([link.sync(), link.children(path)]);
      const own = names.map((name) => `${path}/${name}`).filter((child) => child.startsWith(prefix));
      await Promise.all(own.map((child) => link.transact([op.remove(child)]).catch(unless('NO_NODE'))));
      return true;
    };
    // A node left behind in a live session would block the line for good.
    const leave = async () => {
      while (session.trust.remainingMs > 0 && !(await session.client.run(remove).catch(() => false))) {
        await sleep(runtime, RETRY_MS);
      }
      this.#tickets.delete(pending);
      gone();
    };
    return { session, prefix, leave };
  }

  async #join(): Promise<Session> {
    this.#checkOpen();
    if (this.#session && this.#session.trust.remainingMs > 0) return this.#session;
    this.#opening ??= this.#open().finally(() => {
      this.#opening = undefined;
    });
    return this.#opening;
  }

  async #open(): Promise<Session> {
    const { path, ttlMs } = this.#settings;
    const listeners = { onEvent: this.#wake, onBreak: this.#wake };
    const client = new Client(this.#ensemble, { sessionTimeoutMs: ttlMs, resume: true, ...listeners });
    const sentAt = runtime.monotonic();
    await client.connect().catch(this.#fail);
    const holds = new Map<string, Hold>();
    // A check goes through the quorum as a write does, yet fires no watch. Writing our node would use up the one
    // watch of a LeaderLatch behind it.
    const check = (link: Link, node: string) =>
      link.transact([op.check(node)]).catch((error) => {
        if (!refused(error, 'NO_NODE')) throw error;
        holds.get(node)?.lose(lostError('its node was removed'));
      });
    const renew = () =>
      client
        .run((link) => Promise.all([path, ...holds.keys()].map((node) => check(link, node))))
        .then(
          () => true,
          (error) => (refused(error, 'SESSION_EXPIRED') ? false : this.#fail(error)),
        );
    // Half the timeout: a follower may acknowledge a renewal and fail before it tells the leader, whose count then
    // runs from the renewal before.
    const trust = new Trust(runtime, (client.session?.timeoutMs ?? 0) / 2, sentAt, {
      renew,
      lost: () => {
        client.abandon();
        this.#wake();
      },
    });
    this.#session = { client, trust, holds };
    return this.#session;
  }
}
