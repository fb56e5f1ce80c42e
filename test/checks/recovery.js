import { select } from './events.js';

/**
 * With no fault after `since`: within `withinMs` each of `names` is held, each of `jobs` starts a run, and each wait
 * for a lock that was open at `since` ends.
 */
export function checkRecovery(history, { since, withinMs, names = [], jobs = [] }) {
  const until = since + withinMs;
  const unheld = new Set(names);
  const unfired = new Set(jobs);
  const waits = new Map();
  const gone = new Set();
  for (const event of select(history, 'held', 'run', 'asked', 'answered', 'gone')) {
    const { type, at, node } = event;
    if (at > until) break;
    if (type === 'held' && at >= since) unheld.delete(event.name);
    else if (type === 'run' && at >= since) unfired.delete(event.job);
    else if (type === 'asked' && at <= since) waits.set(`${node} ${event.id}`, event);
    else if (type === 'answered') waits.delete(`${node} ${event.id}`);
    else if (type === 'gone') gone.add(node);
  }
  return [
    ...[...unheld].map((name) => `no one held ${name}`),
    ...[...unfired].map((job) => `${job} did not fire`),
    ...[...waits.values()].filter(({ node }) => !gone.has(node)).map(({ node, name }) => `${node} waited for ${name}`),
  ].map((problem) => ({ check: 'recovery', message: `from ${since.toFixed(1)} to ${until.toFixed(1)}: ${problem}` }));
}
