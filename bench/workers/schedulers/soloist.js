import { connect } from '../../../dist/index.js';
import { range } from '../../figures.js';

export async function open({ url, cluster, jobs, index, nodesEach }, onRun) {
  const join = (node) => connect({ store: url, cluster, node: `node-${index}-${node}`, ready: false });
  const nodes = await Promise.all(range(nodesEach).map(join));
  let leading = 0;
  for (const node of nodes) node.on('granted', () => leading++).on('revoked', () => leading--);
  const schedule = (node, job) =>
    node.schedule(`job-${job}`, { cron: '* * * * * *' }, (run) => onRun(job, run.scheduledAt.getTime())).ready;
  return {
    async start() {
      await Promise.all(nodes.flatMap((node) => range(jobs).map((job) => schedule(node, job))));
    },
    campaign: {
      ready: () => nodes.forEach((node) => void node.setReady(true)),
      leading: () => leading,
      rebalance: async () => void (await nodes[0].admin.rebalance()),
    },
  };
}
