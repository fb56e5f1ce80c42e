// Where `lead` and `lock` compete: in Soloist's own cluster or, with --interop, in another tool's format.
import { hostname } from 'node:os';
import type { AnyTerm } from '../child/program.js';
import type { Logger } from '../index.js';
import { givenOptions, join, type Shared, variable } from './connection.js';

export type LeadFlags = Shared & { interop?: string; prefer?: string[]; sticky?: boolean };
export type LockFlags = Shared & { interop?: string; wait?: string; maxHold?: string; minHold?: string };

interface Contender {
  node: string;
  close(): Promise<void>;
}

type Work = (term: AnyTerm) => Promise<void>;

const interopSettings = ({ node = variable('SOLOIST_NODE'), ttl }: Shared) => ({ node, ttl });

export async function openCampaign(
  flags: LeadFlags,
  role: string,
  logger: Logger,
): Promise<Contender & { lead(work: Work): void }> {
  const { interop, prefer, sticky } = flags;
  if (interop === undefined) {
    const cluster = await join({ ...givenOptions(flags), logger }, flags);
    const lead = (work: Work) => cluster.lead(role, { prefer, sticky }, work);
    return { node: cluster.node, lead, close: () => cluster.close() };
  }
  const settings = interopSettings(flags);
  const node = settings.node ?? hostname();
  const candidate = await (await import('../interop/from-url.js')).interopLead(interop, role, settings);
  const lead = (work: Work) =>
    candidate.lead(
      (term) => {
        logger.info({ node, role, token: term.token }, 'leading');
        return work(term);
      },
      (err) => logger.error({ node, err }, 'fault'),
    );
  return { node, lead, close: () => candidate.close() };
}

/** If it rejects, it leaves nothing open. */
export async function takeLock(
  flags: LockFlags,
  name: string,
  signal: AbortSignal,
  logger: Logger,
): Promise<Contender & { lock: AnyTerm & { release(): Promise<void> } }> {
  const { interop, wait, maxHold, minHold } = flags;
  const limits = { wait, maxHold, minHold, signal };
  if (interop !== undefined) {
    const settings = interopSettings(flags);
    const { interopLock } = await import('../interop/from-url.js');
    return { node: settings.node ?? hostname(), ...(await interopLock(interop, name, { ...settings, ...limits })) };
  }
  const cluster = await join({ ...givenOptions(flags), logger }, flags);
  try {
    return { node: cluster.node, lock: await cluster.lock(name, limits), close: () => cluster.close() };
  } catch (error) {
    await cluster.close();
    throw error;
  }
}
