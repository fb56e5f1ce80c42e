// What a node that handles a set writes to a timer's record: the claim of a run, and its end. Pure.
//
// Each is one conditional write on the whole record. So a claim cannot pass a `set` or a `delete`, and the end of a run
// is worked out from whatever the record has become meanwhile.

import type { Outcome } from '../base/events.js';
import type { Entry } from '../jobs/log.js';
import type { Policy } from '../jobs/options.js';
import { crashLimit, isFailure, isLate, NODE_DIED, passedEntry, retryAt, runEntry, splitDue } from '../jobs/policy.js';
import type { Result } from '../jobs/run.js';
import { between, dueTicks, type Stretch } from '../jobs/ticks.js';
import { claimedTo, retimed, unlessSpent } from './edits.js';
import { type Claim, isOneOff, type Owed, type TimerRecord } from './record.js';

export interface Step {
  readonly timer: TimerRecord | undefined;
  /** Ticks that were passed over, or a run that was abandoned. */
  readonly notRun?: Entry | undefined;
  /** A run that has failed for good. */
  readonly failed?: Entry | undefined;
}

export interface Claimant {
  readonly session: string;
  readonly node: string;
  readonly now: number;
}

/** `crashed` means that its node died or lost its session, as against a shutdown that cut it short. */
export type Ending = Omit<Result, 'run'> & { readonly crashed: boolean };

function ticksDue(name: string, timer: TimerRecord, now: number): Stretch | undefined {
  const cursor = claimedTo(timer);
  const due = dueTicks(name, timer, { cursor }, now);
  return due && due.last > (timer.endAt ?? Infinity) ? between(timer, cursor, timer.endAt as number) : due;
}

function owedAsBefore({ at, reason, request, attempt, since, interrupted }: Claim): Owed {
  return { at, reason, request, attempt, since, interrupted };
}

/** When the attempt after this one may start, if there is to be one. */
export function nextAttemptAt(oneOff: boolean, run: Claim, policy: Policy, outcome: Outcome, endedAt: number) {
  const { attempt = 1, interrupted = 0 } = run;
  if (attempt >= crashLimit(policy)) return undefined;
  if (outcome !== 'aborted' && outcome !== 'abandoned') return retryAt(policy, attempt - interrupted, outcome, endedAt);
  return oneOff || policy.onCrash === 'rerun' ? run.at : undefined;
}

/** For a timer that is due. The result has no run if all its due ticks are too old, or an imported run had no end. */
export function claim(name: string, timer: TimerRecord, policy: Policy, { session, node, now }: Claimant): Step {
  const start = ({ at, reason, request, attempt, since, interrupted }: Owed): Claim => {
    return { at, reason, request, attempt, since, interrupted, session, node, startedAt: now };
  };
  if (timer.retry?.unfinished) {
    return abandon(name, { ...timer, retry: undefined }, { ...start(timer.retry), node: '' }, policy, now);
  }
  if (timer.retry) return { timer: { ...timer, retry: undefined, run: start(timer.retry) } };
  if (timer.trigger) return { timer: { ...timer, trigger: undefined, run: start(timer.trigger) } };
  const due = ticksDue(name, timer, now);
  if (!due) return { timer: unlessSpent(retimed(name, timer)) };

  const queued = due.first <= (timer.queuedTo ?? Number.NEGATIVE_INFINITY);
  const rule = { catchUp: queued ? 'all' : policy.catchUp, windowMs: policy.windowMs + (timer.jitterMs ?? 0) } as const;
  const { missed, owed } = isOneOff(timer) ? { missed: undefined, owed: due } : splitDue(timer, due, rule, now);
  const notRun = missed && passedEntry(missed, 'missed', 'no node claimed it in time');
  const run =
    owed && start({ at: owed.first, reason: !queued && isLate(name, timer, due, now) ? 'catch-up' : undefined });
  const claimed = { ...timer, cursor: owed?.first ?? due.last, run, last: notRun ?? timer.last };
  return { timer: unlessSpent(retimed(name, claimed)), notRun };
}

/** For a claim that never started, which is owed as it was. */
export function giveBack(timer: TimerRecord, run: Claim): Step {
  const retry = run.replaced ? timer.retry : owedAsBefore(run);
  return { timer: unlessSpent({ ...timer, run: undefined, retry }) };
}

export function abandon(name: string, timer: TimerRecord, run: Claim, policy: Policy, now: number): Step {
  const detail = { error: NODE_DIED };
  const ending = { outcome: 'abandoned', endedAt: now, token: 0, detail, interrupted: true, crashed: true } as const;
  return { ...end(name, timer, run, policy, ending), notRun: runEntry(run, 'abandoned', now, 0, detail) };
}

export function end(name: string, timer: TimerRecord, run: Claim, policy: Policy, ending: Ending): Step {
  const step = afterRun(name, timer, run, policy, ending);
  const { outcome, endedAt, token, detail } = ending;
  if (!isFailure(run, outcome) || (step.timer?.retry && step.timer.retry !== timer.retry)) return step;
  return { ...step, failed: runEntry(run, outcome, endedAt, token, detail) };
}

function afterRun(name: string, timer: TimerRecord, run: Claim, policy: Policy, ending: Ending): Step {
  const { outcome, endedAt, token, detail, interrupted, crashed } = ending;
  const crashes = interrupted ? (timer.crashes ?? 0) + Number(crashed) || undefined : undefined;
  const ended = { ...timer, run: undefined, crashes, last: runEntry(run, outcome, endedAt, token, detail) };
  if (timer.deleted) return { timer: undefined };
  // A timer that has been set since gets a run of its own. Only one, as its handler may be what set it.
  const limit = crashLimit(policy) + (run.replaced || run.amended ? 1 : 0);
  if (crashed && (crashes ?? 0) >= limit && !timer.trigger) return { timer: { ...ended, failed: true } };
  if (run.replaced) return { timer: unlessSpent(ended) };

  const notBefore = nextAttemptAt(isOneOff(timer), run, policy, outcome, endedAt);
  if (notBefore !== undefined) {
    const { attempt = 1, since = run.startedAt, interrupted: before = 0 } = run;
    const next = { attempt: attempt + 1, notBefore, since, interrupted: before + Number(interrupted) || undefined };
    return { timer: { ...ended, retry: { ...owedAsBefore(run), ...next } } };
  }
  if (isOneOff(timer)) {
    return { timer: unlessSpent({ ...ended, failed: (outcome !== 'succeeded' && !timer.trigger) || undefined }) };
  }
  return interrupted ? { timer: unlessSpent(ended) } : passOverlapped(name, ended, run, policy, endedAt);
}

/** Applies `overlap` to the ticks that came due during a run and its retries. */
function passOverlapped(name: string, timer: TimerRecord, run: Claim, policy: Policy, endedAt: number): Step {
  const { due = Infinity } = timer;
  const ticks = due <= endedAt && !timer.paused ? ticksDue(name, timer, endedAt) : undefined;
  if (!ticks) return { timer: unlessSpent({ ...timer, queuedTo: undefined }) };
  if (policy.overlap === 'queue') return { timer: { ...timer, queuedTo: ticks.last } };
  // Old work that is being made up for must not cost the ticks that come due meanwhile.
  const backlog = due <= (run.since ?? run.startedAt) || (run.reason === 'catch-up' && policy.catchUp === 'all');
  if (backlog) return { timer };
  return {
    timer: unlessSpent(retimed(name, { ...timer, cursor: ticks.last })),
    notRun: passedEntry(ticks, 'skipped', 'an earlier run was still going'),
  };
}
