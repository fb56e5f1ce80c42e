// One cluster's nodes, and the link that all calls but renewals share.
import { notCreated } from '../driver.js';
import { Client, type Ensemble } from './client.js';
import { refused } from './codec.js';
import type { Link, Listeners } from './link.js';

const SHARED_SESSION_MS = 30_000;

/** Any text as one step of a path. */
export const encodeName = (name: string): string => encodeURIComponent(name).replace(/^\.{0,2}$/, '%$&');
export const decodeName = (step: string): string => decodeURIComponent(step.replace(/^%(\.{0,2})$/, '$1'));

export class Tree {
  readonly root: string;
  readonly ensemble: Ensemble;
  readonly client: Client;
  listeners: Listeners = {};
  readonly #create: boolean;

  constructor(ensemble: Ensemble, cluster: string, create: boolean) {
    this.root = `${ensemble.chroot}/soloist/${encodeName(cluster)}`;
    this.ensemble = ensemble;
    this.#create = create;
    this.client = new Client(ensemble, {
      sessionTimeoutMs: SHARED_SESSION_MS,
      resume: false,
      onEvent: (type, path) => this.listeners.onEvent?.(type, path),
      onBreak: () => this.listeners.onBreak?.(),
    });
  }

  /** Makes the fixed nodes unless they are there. */
  async build(link: Link): Promise<void> {
    const paths = ['records', 'sessions', 'alive', 'changes', 'clock'].map((name) => `${this.root}/${name}`);
    const [, ...found] = await Promise.all([link.barrier(), ...paths.map((path) => link.read(path))]);
    if (found.every(Boolean)) return;
    if (!this.#create) throw notCreated(this.ensemble.description);
    await Promise.all(paths.map((path) => link.makePath(path)));
  }

  /** Runs steps that need the fixed nodes, and builds those again if they have gone. */
  run<T>(steps: (link: Link) => Promise<T>, client = this.client): Promise<T> {
    return client.run((link) =>
      steps(link).catch(async (error) => {
        if (!refused(error, 'NO_NODE')) throw error;
        await this.build(link);
        return steps(link);
      }),
    );
  }
}
