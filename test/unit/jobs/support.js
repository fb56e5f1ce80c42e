import { createWorld, START } from '../../support/world.js';

/** A world with one job, "j". Its runs and history are given in seconds from the start. */
export function jobWorld(defaults) {
  const world = createWorld(defaults);
  const seconds = (instant) => (new Date(instant) - START) / 1000;
  const runs = [];
  return Object.assign(world, {
    runs,
    ticks: () => runs.map(({ tick }) => tick),
    async start(name, options, handler, connectOptions) {
      const node = await world.join(name, connectOptions);
      node.job = world.schedule(node, options, handler);
      await world.wait(node.job.ready);
      return node;
    },
    schedule: (node, options, handler) =>
      node.schedule('j', options, (run) => {
        const { id, attempt, reason, token } = run;
        const at = Math.round(world.now() / 100) / 10;
        runs.push({ node: node.node, tick: seconds(run.scheduledAt), at, id, attempt, reason, token });
        return handler?.(run);
      }),
    /** Oldest first, as "TICK OUTCOME" with "×COUNT" for a stretch. */
    async history(node) {
      const entries = (await world.wait(node.admin.history('j'))).reverse();
      return entries.map((e) => `${seconds(e.scheduledAt)} ${e.outcome}${e.count > 1 ? ` ×${e.count}` : ''}`);
    },
    status: async (node) => (await world.wait(node.admin.status())).jobs[0],
  });
}
