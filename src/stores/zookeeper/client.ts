// A link on demand: dials the hosts in turn, gives each call a deadline, and never sends one twice.
import { SoloistError } from '../../base/errors.js';
import { forbidden, unreachable, withDeadline } from '../driver.js';
import type { Address, Host } from './address.js';
import { type Codec, refused } from './codec.js';
import { Link, type Listeners, type NativeSession } from './link.js';

export interface Ensemble extends Address {
  codec: Codec;
  timeoutMs: number;
  /** The host to dial next. The clients of one ensemble share it, so that all avoid a host that has failed. */
  turn: number;
}

export function ensembleAt(address: Address, codec: Codec, timeoutMs: number): Ensemble {
  return { ...address, codec, timeoutMs, turn: Math.floor(Math.random() * address.hosts.length) };
}

export function toStoreError({ description }: Address, error: unknown): SoloistError {
  return refused(error, 'NO_AUTH', 'AUTH_FAILED', 'SASL_REQUIRED')
    ? forbidden(description, error, 'Put a USER:PASSWORD in the URL that the ACLs allow, or use another chroot.')
    : unreachable(description, error);
}

export interface ClientOptions extends Listeners {
  sessionTimeoutMs: number;
  /** Keep to one session for life. Otherwise each link starts its own. */
  resume: boolean;
}

export class Client {
  session: NativeSession | undefined;
  readonly #ensemble: Ensemble;
  readonly #options: ClientOptions;
  #link: Link | undefined;
  #dialing: Promise<Link> | undefined;
  #turn = 0;
  #closed: SoloistError | undefined;

  constructor(ensemble: Ensemble, options: ClientOptions) {
    this.#ensemble = ensemble;
    this.#options = options;
  }

  /** Takes up to half a deadline for each host. */
  async connect(): Promise<Link> {
    if (this.#closed) throw this.#closed;
    if (!this.#dialing && this.#link && !this.#link.broken) return this.#link;
    this.#dialing ??= this.#dial().finally(() => {
      this.#dialing = undefined;
    });
    return this.#dialing;
  }

  /** Runs `steps` on one link, under one deadline. */
  run<T>(steps: (link: Link) => Promise<T>): Promise<T> {
    let used: Link | undefined;
    let late = false;
    const call = this.connect().then((link) => {
      if (late) throw new Error('too late to send');
      used = link;
      return steps(link);
    });
    return withDeadline(call, this.#ensemble.timeoutMs, () => {
      late = true;
      if (!used || used.broken) return;
      this.#ensemble.turn = this.#turn + 1;
      used.break(new Error('the connection went silent'));
    });
  }

  /** Hangs up, and leaves the session to expire. */
  abandon(): void {
    const problem = `The connection to ${this.#ensemble.description} is closed.`;
    this.#closed ??= new SoloistError('SOLOIST_UNREACHABLE', problem, 'Connect again.');
    this.#link?.break(this.#closed);
  }

  /** Hangs up, having asked for the session to end. Does not wait for the answer. */
  close(): void {
    if (!this.#dialing) this.#link?.quit().catch(() => {});
    this.abandon();
  }

  async #dial(): Promise<Link> {
    const ensemble = this.#ensemble;
    const { hosts, codec, digest, timeoutMs } = ensemble;
    const first = ensemble.turn;
    for (let turn = first; ; turn++) {
      const link = new Link(codec, hosts[turn % hosts.length] as Host, digest, this.#options);
      this.#link = link;
      this.#turn = turn;
      try {
        const greeting = link.greet(this.#options.sessionTimeoutMs, this.#options.resume ? this.session : undefined);
        this.session = await withDeadline(greeting, timeoutMs / Math.min(hosts.length, 2));
        return link;
      } catch (error) {
        link.break(error as Error);
        if (this.#closed || refused(error, 'SESSION_EXPIRED', 'AUTH_FAILED')) throw error;
        ensemble.turn = turn + 1;
        if (turn + 1 === first + hosts.length) throw error;
      }
    }
  }
}
