// Faults put into a copy of the built product on purpose, to show that the timers' checkers can fail.

/** `check` must catch it. `needs` passes over the seeds whose plans hardly reach the broken code, to save time. */
export const MUTANTS = [
  {
    name: 'a set that always starts afresh',
    check: 'no-tick-lost',
    text: 'const old = stored?.deleted ? undefined : stored;',
    replacement: 'const old = void 0;',
  },
  {
    name: 'a set that forgets the run in progress',
    check: 'overlap',
    text: 'run: stored?.run && {',
    replacement: 'run: void 0 && {',
  },
  {
    name: 'a delete that forgets the run in progress',
    check: 'overlap',
    needs: ({ nodes, setters }) => nodes > 1 && setters === 2,
    text: 'if (!timer?.run && !timer?.untold) return undefined;',
    replacement: 'return void 0;',
  },
  {
    name: 'a result that overwrites what was set meanwhile',
    check: 'old-time',
    text: 'else await store.link.recover(outcome.error, ++failures);',
    replacement: 'else await store.link.recover(outcome.error, ++failures); seen = { ...seen, timer };',
  },
  {
    name: 'a run that starts on a claim in doubt',
    check: 'once',
    text: 'else if (outcome.status === "unknown") void this.#settle(seen, session.id, undefined, true);',
    replacement: 'else if (outcome.status === "unknown" && !step.timer?.run) this.#settle(seen, session.id);',
  },
  {
    name: 'recovery without proof of death',
    check: 'overlap',
    text: 'node.liveness.of(owner) !== "dead"',
    replacement: 'false',
  },
  {
    name: 'no rerun of a one-off',
    check: 'harmed',
    text: 'oneOff || policy.onCrash === "rerun"',
    replacement: '!oneOff',
  },
  {
    name: 'no recovery of the runs of the dead',
    check: 'never-missed',
    text: 'if (recovery) await',
    replacement: 'if (false) await',
  },
  {
    name: 'suspects that run side by side',
    check: 'harmed',
    needs: ({ mood, nodes, killsAtOnce }) => mood === 'poison' && nodes === 1 && killsAtOnce,
    text: 'const suspect = (timer.crashes',
    replacement: 'const suspect = false && (timer.crashes',
  },
  {
    name: 'no limit on reruns',
    check: 'bounded',
    text: 'retry.attempts + MOST_RERUNS',
    replacement: 'retry.attempts + 2 * MOST_RERUNS',
  },
  {
    name: 'a failure that leaves nothing',
    check: 'stays-failed',
    text: 'failed: outcome !== "succeeded" &&',
    replacement: 'failed: false &&',
  },
  {
    name: 'a success that leaves its record',
    check: 'leaves-nothing',
    text: 'timer.trigger || timer.failed) ? timer',
    replacement: 'timer.trigger || timer.failed || (timer.last && (timer.paused = true))) ? timer',
  },
  {
    name: 'claims without room',
    check: 'room',
    text: 'concurrency - this.attempts.size',
    replacement: 'concurrency',
  },
  {
    name: 'recovery that reads every timer',
    check: 'cost',
    text: 'lane: RESTING.running.lane,',
    replacement: '',
  },
];
