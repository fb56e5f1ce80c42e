// A job's handler that runs only under another tool's hold. The scheduler sees a handler like any other.
import { quote } from '../../base/errors.js';
import { checkFunction } from '../../base/input.js';
import type { JobHandler, Run } from '../../jobs/run.js';
import { busyError, type Contender, type Limits } from './contender.js';
import type { Claim, Token } from './format.js';
import type { InteropLock } from './term.js';

function under(run: Run, lock: InteropLock): Run {
  const { job, id, scheduledAt, attempt, reason, token } = run;
  return {
    ...{ job, id, scheduledAt, attempt, reason, token },
    signal: AbortSignal.any([run.signal, lock.signal]),
    get valid() {
      return run.valid && lock.valid;
    },
    get remainingMs() {
      return Math.min(run.remainingMs, lock.remainingMs);
    },
    report: (details) => run.report(details),
  };
}

/** Never waits: a run that waited for the other side would repeat the tick that the other side has just run. */
export function guard(contender: Contender, claim: Claim<Token>, limits: Limits, handler: JobHandler): JobHandler {
  checkFunction(handler, 'The handler of guard');
  return async (run) => {
    const lock = await contender.acquire(claim, { ...limits, waitMs: 0, signal: run.signal });
    // A retry may meet the minimum hold of the attempt that failed, and must not turn that failure into a success.
    if (!lock && run.attempt > 1) throw busyError(claim.name);
    if (!lock) return run.report({ output: `Not run here: ${quote(claim.name)} is held elsewhere.` });
    await contender.use(lock, async () => {
      if (run.valid) await handler(under(run, lock));
      // A handler that returns after its signal aborted may have stopped half way.
      lock.signal.throwIfAborted();
    });
  };
}
