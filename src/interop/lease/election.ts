// Campaigning for a Lease. There is no queue: each candidate looks, and tries when the Lease is free.
import { setTimeout as sleep } from 'node:timers/promises';
import { configError, messageOf, SoloistError } from '../../base/errors.js';
import { checkFunction } from '../../base/input.js';
import { systemRuntime } from '../../base/runtime.js';
import { Hold, stoppedError, type Term } from '../../session/term.js';
import { Trust } from '../../session/trust.js';
import type { Lease, Taken } from './lease.js';

export class LeaseElection {
  readonly #lease: Lease;
  readonly #ttlMs: number;
  readonly #disconnect: () => void;
  readonly #closing = new AbortController();
  #campaign: Promise<void> | undefined;
  #hold: Hold | undefined;

  /** @internal */
  constructor(lease: Lease, ttlMs: number, disconnect: () => void) {
    this.#lease = lease;
    this.#ttlMs = ttlMs;
    this.#disconnect = disconnect;
  }

  /** Leads while `work` runs, then campaigns again, until `close`. `onError` hears of faults, which end nothing. */
  lead(work: (term: Term) => unknown, onError: (error: unknown) => void = () => {}): void {
    checkFunction(work, 'The callback of lead');
    if (this.#closing.signal.aborted) throw new SoloistError('SOLOIST_CLOSED', 'The election was closed.', '');
    if (this.#campaign) throw configError('This election already has a callback.', 'Call lead once.');
    this.#campaign = this.#run(work, (error) => {
      // A listener that throws must not end the campaign.
      Promise.resolve(error)
        .then(onError)
        .catch(() => {});
    });
  }

  leader(): Promise<string | undefined> {
    return this.#lease.holder();
  }

  /** A Lease records no candidates, so this is the leader alone. */
  async participants(): Promise<string[]> {
    const leader = await this.leader();
    return leader === undefined ? [] : [leader];
  }

  /** Aborts the term, keeps renewing until the callback has returned, then frees the Lease. */
  async close(): Promise<void> {
    this.#closing.abort();
    this.#hold?.abort(stoppedError('the election is closing'));
    await this.#campaign;
    this.#disconnect();
  }

  async #run(work: (term: Term) => unknown, onError: (error: unknown) => void): Promise<void> {
    const { signal } = this.#closing;
    while (!signal.aborted) {
      let pauseMs = this.#ttlMs / 15;
      try {
        const taken = await this.#lease.tryTake();
        if (typeof taken === 'number') pauseMs = Math.min(pauseMs, taken);
        else await this.#serve(taken, work, onError);
      } catch (error) {
        onError(error);
      }
      await sleep(pauseMs, undefined, { signal }).catch(() => {});
    }
    await this.#lease.release().catch(onError);
  }

  async #serve(taken: Taken, work: (term: Term) => unknown, failed: (error: unknown) => void): Promise<void> {
    const trust = new Trust(systemRuntime, this.#ttlMs, taken.sentAtMs, {
      renew: () => this.#lease.renew(taken),
      failed,
    });
    const hold = new Hold(trust, taken.token);
    this.#hold = hold;
    try {
      if (hold.valid && !this.#closing.signal.aborted) await work(hold);
    } catch (cause) {
      failed(new SoloistError('SOLOIST_CALLBACK', `The leader's callback threw: ${messageOf(cause)}.`, '', { cause }));
    }
    hold.finish();
    trust.end(stoppedError('its hold is over'));
    await this.#lease.release(taken.acquireTime);
  }
}
