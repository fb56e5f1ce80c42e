// An election on one standard Kubernetes Lease, shared with client-go, fabric8 and Spring Cloud Kubernetes.
import { hostname } from 'node:os';
import { type Duration, toMs } from '../../base/duration.js';
import { configError, quote } from '../../base/errors.js';
import { checkName, checkOptions } from '../../base/input.js';
import { Api } from '../../stores/kubernetes/api.js';
import { checkObjectName } from '../../stores/kubernetes/resources.js';
import { findTarget } from '../../stores/kubernetes/target.js';
import { LeaseElection } from './election.js';
import { Lease } from './lease.js';

export interface LeaseElectionOptions {
  /** A `kubernetes://` URL, which gives the namespace and the credentials. */
  readonly url: string;
  /** The Lease's name. */
  readonly name: string;
  /** The `holderIdentity`. The host name by default. */
  readonly id?: string;
  /** The lease duration: whole seconds, at least 3. 15s by default, as in client-go. */
  readonly ttl?: Duration;
}

export async function leaseElection(options: LeaseElectionOptions): Promise<LeaseElection> {
  checkOptions(options, ['url', 'name', 'id', 'ttl'], 'leaseElection');
  const name = checkObjectName(options.name, 'Lease');
  const id = checkName(options.id ?? hostname(), 'holder');
  const ttlMs = toMs(options.ttl ?? '15s', 'ttl', 3000);
  if (ttlMs % 1000 !== 0) {
    throw configError(`ttl: ${quote(options.ttl)} does not fit in a Lease.`, 'Use a whole number of seconds.');
  }
  const target = await findTarget(options.url);
  if (target.resource !== 'lease') {
    throw configError('This election is on a Lease, not on a ConfigMap.', 'Remove resource from the URL.');
  }
  const api = new Api(target, ttlMs / 3);
  const lease = new Lease(api, name, id, ttlMs / 1000);
  try {
    await lease.holder();
  } catch (error) {
    api.close();
    throw error;
  }
  return new LeaseElection(lease, ttlMs, () => api.close());
}
