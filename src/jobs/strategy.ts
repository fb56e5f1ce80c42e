import { inCleanContext } from '../base/clean-context.js';
import { quote } from '../base/errors.js';
import { callbackError } from '../base/events.js';
import type { Node } from '../session/node.js';
import type { Gate } from './situation.js';

export interface StrategyQuestion {
  readonly job: string;
  readonly node: string;
  readonly tick: Date;
  /** The job's `holdTime`, in milliseconds. */
  readonly holdTime: number;
}

/** Says whether this node should try to claim a tick. Of those that try, the first wins. */
export type Strategy = (question: StrategyQuestion) => boolean | Promise<boolean>;

/** Asks one job's strategy about each tick, once. */
export class StrategyGate implements Gate {
  declined: number | undefined;
  readonly patienceMs: number;
  readonly #ask: (tick: number) => Promise<void>;
  #asked: number | undefined;
  #accepted: number | undefined;

  constructor(node: Node, job: string, holdTime: number, strategy: Strategy, answered: () => void) {
    this.patienceMs = Math.max(holdTime, node.options.ttlMs);
    this.#ask = async (tick) => {
      let accepted = false;
      try {
        accepted = await inCleanContext(strategy, { job, node: node.name, tick: new Date(tick), holdTime });
      } catch (cause) {
        node.events.emit('error', callbackError(`The strategy of the job ${quote(job)}`, cause));
      }
      if (accepted) this.#accepted = Math.max(tick, this.#accepted ?? tick);
      else this.declined = Math.max(tick, this.declined ?? tick);
      // Not from inside the plan that asked.
      queueMicrotask(answered);
    };
  }

  acceptedUpTo(tick: number): number | undefined {
    if (tick !== this.#asked) {
      this.#asked = tick;
      void this.#ask(tick);
    }
    return this.#accepted;
  }
}
