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
  /** Calls `ended` if the connection breaks. */
  dial(timeoutMs: number, ended: () => void): C;
  /** The server has said that it undid the whole transaction, and that another try may pass. */
  rolledBack(error: unknown): boolean;
  /** A missing table is NOT_FOUND. */
  translate(error: unknown): SoloistError;
}

const IDLE_MS = 30_000;
const TRIES = 5;

interface Call {
  connection?: Connection;
  abandoned?: boolean;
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
  #closed = false;

  constructor(endpoint: Endpoint, size: number, timeoutMs: number) {
    this.#endpoint = endpoint;
    this.#size = size;
    this.#timeoutMs = timeoutMs;
  }

  async query(sql: string): Promise<Rows> {
    const call: Call = {};
    let start = () => {};
    let interrupt = (_: Error) => {};
    const answer = new Promise<Rows>((resolve, reject) => {
      interrupt = reject;
      start = () => void this.#send(sql, call).then(resolve, reject);
    });
    this.#rejects.add(interrupt);
    if (this.#busy < this.#size) {
      this.#busy++;
      start();
    } else this.#waiting.add(start);
    try {
      return await withDeadline(answer, this.#timeoutMs);
    } catch (error) {
      call.abandoned = true;
      // What broke one connection, a silent link or a demoted primary, has most likely broken the idle ones too.
      if (call.connection) for (const connection of [call.connection, ...this.#idle.keys()]) this.#drop(connection);
      throw this.#endpoint.translate(error);
    } finally {
      this.#rejects.delete(interrupt);
      if (!this.#waiting.delete(start)) this.#passTurn();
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
        const rows = await connection.query(sql);
        if (this.#open.has(connection))
          this.#idle.set(
            connection,
            setTimeout(() => this.#drop(connection), IDLE_MS),
          );
        return rows;
      } catch (error) {
        if (tries === TRIES || !this.#endpoint.rolledBack(error)) throw error;
      }
    }
    throw new Error('it took too long');
  }

  /** The connection used last, so that the others fall idle and close. */
  #take(): Connection {
    const last = [...this.#idle.keys()].pop();
    const connection: Connection = last ?? this.#endpoint.dial(this.#timeoutMs, () => this.#drop(connection));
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

  #passTurn(): void {
    const [next] = this.#waiting;
    if (next && this.#waiting.delete(next)) next();
    else this.#busy--;
  }
}
