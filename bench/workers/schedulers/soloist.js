import { connect } from '../../../dist/index.js';
import { range } from '../../figures.js';

export async function open({ url, cluster, jobs, index, nodesEach }, onRun) {
  const join = (node) => connect({ store: url, cluster, node: `node-${index}-${node}` });
  const nodes = await Promise.all(range(nodesEach).map(join));
  const schedule = (node, job) =>
    node.schedule(`job-${job}`, { cron: '* * * * * *' }, (run) => onRun(job, run.scheduledAt.getTime())).ready;
  return {
    async start() {
      await Promise.all(nodes.flatMap((node) => range(jobs).map((job) => schedule(node, job))));
    },
    // The fleet would do this by itself ten seconds later.
    async settle() {
      await nodes[0].admin.rebalance();
    },
  };
}
