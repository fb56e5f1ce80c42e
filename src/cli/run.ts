import { loadConfig, startConfig } from '../config/index.js';
import { givenOptions, join, type Shared } from './connection.js';
import { createLog } from './log.js';
import type { FileFlags } from './preview.js';
import { askedToStop } from './signals.js';

export async function run(flags: Shared & FileFlags & { listen?: string }, file: string): Promise<void> {
  const { handlers, format, userColumn, timezone } = flags;
  const config = await loadConfig(file, { handlers, format, userColumn, timezone });
  const logger = await createLog(flags, process.stdout);
  for (const note of config.notes) logger.info(note);
  const probes = flags.listen === undefined ? undefined : await (await import('./listen.js')).listen(flags.listen);
  if (probes) logger.info({ url: probes.url }, 'listening');

  const stopping = askedToStop();
  const started = await startConfig(config, {
    overrides: givenOptions(flags),
    async connect(options) {
      const cluster = await join({ ...options, logger }, flags);
      probes?.watch(cluster);
      return cluster;
    },
    onOutput: (line, source) => logger.info(source, '%s', line),
  });
  const { clusters, jobs, roles } = started;
  const node = clusters[0]?.node;
  const ready = Promise.all([...jobs, ...roles].map((handle) => handle.ready));
  if (await Promise.race([ready.then(() => true), stopping.then(() => false)])) {
    probes?.setReady(true);
    logger.info({ node, cluster: clusters[0]?.name, jobs: jobs.length, roles: roles.length }, 'started');
  }

  logger.info({ node, signal: await stopping }, 'stopping');
  probes?.setReady(false);
  await started.close();
  logger.info({ node }, 'stopped');
}
