import { configError, messageOf, SoloistError } from '../../base/errors.js';
import { checkFunction } from '../../base/input.js';
import { systemRuntime as runtime, sleep } from '../../base/runtime.js';
import type { Term } from '../../session/term.js';
import { type Queue, RETRY_MS } from './queue.js';

export class CuratorElection {
  readonly #queue: Queue;
  #campaigning = false;

  /** @internal */
  constructor(queue: Queue) {
    this.#queue = queue;
  }

  /** Leads while `work` runs, then queues again, until `close`. `onError` hears of faults, which end nothing. */
  lead(work: (term: Term) => unknown, onError: (error: unknown) => void = () => {}): void {
    checkFunction(work, 'The callback of lead');
    checkFunction(onError, 'The error listener of lead');
    if (this.#campaigning) throw configError('lead was called twice.', 'Open one election for each candidate.');
    this.#campaigning = true;
    // A listener that throws must not end the campaign.
    const report = async (error: unknown) => onError(error);
    void this.#campaign(work, (error) => void report(error).catch(() => {}));
  }

  async leader(): Promise<string | undefined> {
    return (await this.participants())[0];
  }

  /** The leader's id, then the others' in the order in which they would lead. */
  participants(): Promise<string[]> {
    return this.#queue.participants();
  }

  /** Aborts the leader's signal, and leaves the queue once its work has ended. */
  close(): Promise<void> {
    return this.#queue.close();
  }

  async #campaign(work: (term: Term) => unknown, failed: (error: unknown) => void): Promise<void> {
    while (!this.#queue.closed) {
      try {
        const turn = await this.#queue.take(Infinity, undefined, failed);
        try {
          if (turn?.hold.valid) await work(turn.hold);
        } catch (cause) {
          failed(
            new SoloistError('SOLOIST_CALLBACK', `The leader's callback threw: ${messageOf(cause)}.`, '', { cause }),
          );
          await sleep(runtime, RETRY_MS);
        }
        await turn?.release();
      } catch (error) {
        if (this.#queue.closed) return;
        failed(error);
        await sleep(runtime, RETRY_MS);
      }
    }
  }
}
