// What one seed's fleet does, and what is done to it. Each seed takes only some of the features and faults, which finds
// more than taking them all: one fault often hides what another would show.
import { COMMANDS, FAULTS } from './faults.js';
import { MISHAPS } from './network.js';

const some = (dice, options, share) => options.filter(() => dice.chance(share));
const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

function drawJob(dice, ttlMs, index) {
  const everyMs = dice.pick([1000, 1000, 2000, 3000]);
  const timing = dice.pick(['every', 'every', 'every', 'every', 'changing', 'changing', 'cron', 'delay']);
  const strategy = dice.pick(['leader', 'leader', 'leader', 'race', 'everywhere', 'fussy']);
  const options = {
    strategy,
    overlap: dice.pick(['skip', 'queue', 'replace', 'allow']),
    catchUp: dice.pick(['latest', 'all']),
    onCrash: dice.pick(['abandon', 'rerun']),
    ...(dice.chance(0.3) && { catchUpWindow: dice.pick([1000, 3000]) }),
    ...(dice.chance(0.2) && { retry: { attempts: 3, backoff: dice.pick([0, 300]) } }),
    ...(dice.chance(0.2) && { timeout: ttlMs / 4 }),
    ...(dice.chance(0.15) && { jitter: 700 }),
    ...(dice.chance(0.15) && { startAtOnce: true }),
    ...(strategy === 'leader' && dice.chance(0.3) && { role: dice.pick(['shared', 'role-0']) }),
  };
  const grids =
    timing === 'changing'
      ? dice.pick([
          [1000, 2000],
          [2000, 1000],
          [1000, 1500],
        ])
      : [everyMs];
  const schedule = (ms) =>
    timing === 'cron' ? { cron: `*/${ms / 1000} * * * * *` } : { [timing === 'delay' ? 'delay' : 'every']: ms };
  return {
    name: `job-${index}`,
    /** A node takes the version that is current when it starts. */
    versions: grids.map((ms) => ({ ...options, ...schedule(ms) })),
    workMs: dice.pick([5, 500, 3000]),
    expected: {
      strategy,
      overlap: options.overlap,
      onCrash: options.onCrash,
      repeats: options.onCrash === 'rerun' || 'retry' in options,
      everyMs: timing === 'delay' ? undefined : grids,
    },
  };
}

export function drawPlan(dice) {
  const ttlMs = dice.pick([1500, 2000, 3000]);
  const nodes = dice.chance(0.02) ? dice.pick([5, 6, 7, 8, 9, 10]) : dice.pick([2, 2, 2, 2, 2, 3, 3, 3, 4]);
  const parts = dice.pick(['j', 'j', 'j', 'j', 'r', 'r', 'r', 'l', 'l', 'l', 'jr', 'jrl']);
  const count = (part) => (parts.includes(part) ? dice.pick([1, 1, 1, 2]) : 0);
  const calls = dice.pick([0, 0.01, 0.05, 0.2]);
  const mishaps = some(dice, MISHAPS, 0.6);
  return {
    ttlMs,
    names: times(nodes, (index) => `n${dice.chance(0.05) ? 0 : index}`),
    drift: dice.pick([0, 0, 0.0002, 0.04]),
    network: {
      ttlMs,
      latencyMs: dice.pick([1, 10, 60]),
      hints: dice.pick([true, true, false, false, 'vague']),
      maxBatch: dice.pick([1, 2, 500]),
    },
    connect: {
      ttl: ttlMs,
      shutdownTimeout: dice.pick([ttlMs / 2, 2 * ttlMs]),
      rebalance: dice.pick([false, { after: ttlMs / 4 }]),
    },
    jobs: times(count('j'), (index) => drawJob(dice, ttlMs, index)),
    roles: times(count('r'), (index) => ({
      name: `role-${index}`,
      lead: dice.chance(0.5),
      options: dice.pick([{}, {}, { sticky: true }, { prefer: ['n1'] }]),
    })),
    locks: times(count('l'), (index) => `lock-${index}`),
    withLock: dice.chance(0.05),
    stormMs: dice.between(1, 3.5) * ttlMs,
    weather: {
      calls,
      writes: dice.pick([calls, 0.1, 0.4]),
      hints: dice.pick([0, 0.3, 1]),
      mishaps: mishaps.length > 0 ? mishaps : MISHAPS,
    },
    faults: [...some(dice, Object.keys(FAULTS), 0.4), ...some(dice, Object.keys(COMMANDS), 0.25)],
    faultGapMs: dice.pick([0.3, 1, 2]) * ttlMs,
    /** A fault of the store that the promise of one holder does not cover. */
    betrayal: dice.chance(0.06) ? dice.pick(['wipe', 'leap']) : undefined,
  };
}
