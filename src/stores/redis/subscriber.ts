// Subscriptions that outlive their connection.
import type { Connection, Dialer } from './connection.js';
import { Link } from './link.js';

const RETRY_MS = 500;
/** A silent connection looks like a quiet channel until something is sent on it. */
const PING_MS = 5000;

/** Called without a message when some may have been missed. */
type Listener = (message?: string) => void;

export class Subscriber {
  readonly #link: Link;
  readonly #listeners = new Map<string, Set<Listener>>();
  #connection: Connection | undefined;
  #timer: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(dialer: Dialer, timeoutMs: number) {
    this.#link = new Link(dialer, timeoutMs, () => this.#checkIn(RETRY_MS));
  }

  /** Resolves after the first try, and never rejects. */
  async add(channel: string, listener: Listener): Promise<void> {
    this.#listeners.set(channel, (this.#listeners.get(channel) ?? new Set()).add(listener));
    await this.#send((connection) => connection.subscribe(channel, this.#deliver));
  }

  remove(channel: string, listener: Listener): void {
    const listeners = this.#listeners.get(channel);
    if (!listeners?.delete(listener) || listeners.size > 0) return;
    this.#listeners.delete(channel);
    void this.#send((connection) => connection.unsubscribe(channel));
  }

  close(): void {
    this.#closed = true;
    this.#link.close();
    clearTimeout(this.#timer);
  }

  readonly #deliver = (message: string | undefined, channel: string) => {
    for (const listener of this.#listeners.get(channel) ?? []) listener(message);
  };

  async #send(work: (connection: Connection) => Promise<unknown>): Promise<void> {
    try {
      await this.#link.run(async (connection) => {
        if (connection !== this.#connection) await this.#restore(connection);
        await work(connection);
      });
      this.#checkIn(PING_MS);
    } catch (error) {
      this.#link.reset();
      this.#checkIn((error as { code: string }).code === 'SOLOIST_UNREACHABLE' ? RETRY_MS : PING_MS);
    }
  }

  async #restore(connection: Connection): Promise<void> {
    const missed = this.#connection !== undefined;
    this.#connection = connection;
    const channels = [...this.#listeners.keys()];
    await Promise.all(channels.map((channel) => connection.subscribe(channel, this.#deliver)));
    if (missed) for (const channel of channels) this.#deliver(undefined, channel);
  }

  #checkIn(delayMs: number): void {
    clearTimeout(this.#timer);
    if (this.#closed || this.#listeners.size === 0) return;
    this.#timer = setTimeout(() => void this.#send((connection) => connection.send('ping', [])), delayMs);
  }
}
