// Connections to a SQL server. Each call is one message that holds whole transactions, so a process that
// freezes, or loses its link, keeps no row locked.
import type { SoloistError } from '../../base/errors.js';
import { withDeadline } from '../driver.js';

/** The rows of the last statement that gave any columns, as text. */
export type Rows = string[][];

export interface Connection {
  readonly ready: Promise<unknown>;
  query(sql: string): Promise<Rows>;
  /** Frees the socket at once, in any state. */
  destroy(): void;
}

/** One server, as one driver reaches it. */
export interface Endpoint<C extends Connection = Connection> {
  /** Where this is, with no secret in it. */
  readonly description: string;
  /** Calls `ended` if the connection breaks. The server is told to give up on a statement within `timeoutMs`. */
  dial(timeoutMs: number, ended: () => void): C;
  /** The server has said that it undid the whole transaction, and that another try may pass. */
  rolledBack(error: unknown): boolean;
  /** The server has said that it gave up waiting for a lock. */
  blocked?(error: unknown): boolean;
  /** A missing table is NOT_FOUND. */
  translate(error: unknown): SoloistError;
}

const IDLE_MS = 30_000;
/** A new connection takes longer than this to open, and most calls less to end. So a call waits this long for a busy one. */
const BEFORE_DIALING_MS = 5;
const TRIES = 5;
/** Less of a statement's time than this is not worth waiting out. */
const BRIEF_MS = 50;

interface Call {
  connection?: Connection;
  abandoned?: boolean;
  /** Set while the server has the statement. */
  sent?: { readonly at: number; readonly reply: Promise<unknown> } | undefined;
}

/** A few connections, opened on demand. The drivers' pools cannot drop a silent one, or a call that waits too long. */
export class Database {
  readonly #endpoint: Endpoint;
  readonly #size: number;
  readonly #timeoutMs: number;
  readonly #open = new Set<Connection>();
  readonly #idle = new Map<Connection, NodeJS.Timeout>();
  readonly #waiting = new Set<() => void>();
  readonly #rejects = new Set<(error: Error) => void>();
  #busy = 0;
  #lastBlocked: { error: unknown; at: number } | undefined;
  #closed = false;

  constructor(endpoint: Endpoint, size: number, timeoutMs: number) {
    this.#endpoint = endpoint;
    this.#size = size;
    this.#timeoutMs = timeoutMs;
  }

  async query(sql: string): Promise<Rows> {
    const call: Call = {};
    const askedAt = performance.now();
    let finishing: Promise<void> | undefined;
    let dialing: NodeJS.Timeout | undefined;
    let start = () => {};
    let interrupt = (_: Error) => {};
    const answer = new Promise<Rows>((resolve, reject) => {
      interrupt = reject;
      start = () => void this.#send(sql, call).then(resolve, reject);
    });
    this.#rejects.add(interrupt);
    this.#waiting.add(start);
    if (this.#busy === 0 || this.#idle.size > 0) this.#addTurn(start);
    else if (this.#busy < this.#size) dialing = setTimeout(() => this.#addTurn(start), BEFORE_DIALING_MS);
    try {
      return await withDeadline(answer, this.#timeoutMs);
    } catch (error) {
      call.abandoned = true;
      // What broke one connection, a silent link or a demoted primary, has most likely broken the idle ones too.
      if (call.connection) for (const connection of this.#idle.keys()) this.#drop(connection);
      finishing = this.#giveUp(call);
      // A call that ran out of time behind others that met a lock has the same cause.
      const timedOut = performance.now() - askedAt >= this.#timeoutMs - 1;
      const blocked = timedOut && this.#lastBlocked && this.#lastBlocked.at >= askedAt ? this.#lastBlocked : undefined;
      throw this.#endpoint.translate(blocked?.error ?? error);
    } finally {
      clearTimeout(dialing);
      this.#rejects.delete(interrupt);
      if (finishing) void finishing.then(() => this.#passTurn());
      else if (!this.#waiting.delete(start)) this.#passTurn();
    }
  }

  close(): void {
    this.#closed = true;
    for (const reject of this.#rejects) reject(new Error('it was closed'));
    for (const connection of this.#open) this.#drop(connection);
  }

  async #send(sql: string, call: Call): Promise<Rows> {
    if (this.#closed) throw new Error('it was closed');
    const connection = this.#take();
    call.connection = connection;
    await connection.ready;
    for (let tries = 1; !call.abandoned; tries++) {
      try {
        const reply = connection.query(sql);
        call.sent = { at: performance.now(), reply };
        const rows = await reply;
        if (this.#open.has(connection) && !call.abandoned)
          this.#idle.set(
            connection,
            setTimeout(() => this.#drop(connection), IDLE_MS),
          );
        return rows;
      } catch (error) {
        call.sent = undefined;
        if (this.#endpoint.blocked?.(error)) this.#lastBlocked = { error, at: performance.now() };
        if (tries === TRIES || !this.#endpoint.rolledBack(error)) throw error;
      }
    }
    throw new Error('it took too long');
  }

  /**
   * Drops a failed call's connection. A server that waits for a lock does not notice that, and another connection
   * would then wait beside it. So a statement that was sent late keeps its turn until its own time is up.
   */
  #giveUp({ connection, sent }: Call): Promise<void> | undefined {
    if (!connection) return undefined;
    const leftMs = sent ? sent.at + this.#timeoutMs - performance.now() : 0;
    if (!sent || this.#closed || leftMs < BRIEF_MS) return void this.#drop(connection);
    let interrupt = (_: Error) => {};
    const over = new Promise((resolve, reject) => {
      interrupt = reject;
      sent.reply.then(resolve, reject);
    });
    this.#rejects.add(interrupt);
    const end = () => {
      this.#rejects.delete(interrupt);
      this.#drop(connection);
    };
    return withDeadline(over, leftMs).then(end, end);
  }

  /** The oldest that is free: the server has its tables cached, and the others fall idle and close. */
  #take(): Connection {
    const free = [...this.#open].find((each) => this.#idle.has(each));
    const connection: Connection = free ?? this.#endpoint.dial(this.#timeoutMs, () => this.#drop(connection));
    this.#wake(connection);
    this.#open.add(connection);
    return connection;
  }

  #wake(connection: Connection): void {
    clearTimeout(this.#idle.get(connection));
    this.#idle.delete(connection);
  }

  #drop(connection: Connection): void {
    this.#wake(connection);
    if (this.#open.delete(connection)) connection.destroy();
  }

  /** Starts a waiting call beside those that are busy, if there is room. */
  #addTurn(start: () => void): void {
    if (this.#busy === this.#size || !this.#waiting.delete(start)) return;
    this.#busy++;
    start();
  }

  #passTurn(): void {
    const [next] = this.#waiting;
    if (next && this.#waiting.delete(next)) next();
    else this.#busy--;
  }
}
