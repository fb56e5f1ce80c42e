// The node `changes` is the change counter, and its data names the keys of the last announcement. A hint is a child
// of it that is made and removed in one transaction: the event's path names the keys, so none is lost to the next.
import { systemRuntime, type Timer } from '../../base/runtime.js';
import type { Hint } from '../contract.js';
import { EVENT, long, op, type Stat } from './codec.js';
import type { Link } from './link.js';
import { decodeName, encodeName, type Tree } from './tree.js';

/** Past this the keys go unnamed. Percent-encoded, they still fit a packet twice. */
const MAX_KEYS_BYTES = 128 * 1024;
const RETRY_MS = 200;

const counter = (stat: Stat, back = 0) => `${long(stat.czxid)}:${stat.version - back}`;

function pack(keys: readonly string[]): string {
  const text = JSON.stringify(keys);
  return Buffer.byteLength(text) > MAX_KEYS_BYTES ? 'null' : text;
}

export class Signals {
  readonly #tree: Tree;
  readonly #path: string;
  #listener: ((hint: Hint) => void) | undefined;
  #watched: Link | undefined;
  #timer: Timer | undefined;
  #last = '';
  #closed = false;

  constructor(tree: Tree) {
    this.#tree = tree;
    this.#path = `${tree.root}/changes`;
    tree.listeners = {
      onEvent: (type, path) => void this.#hear(type, path).catch(() => this.#listener?.({})),
      onBreak: () => this.#listener && this.#tendIn(RETRY_MS),
    };
    this.#tendIn(this.#restMs());
  }

  async changes(link: Link): Promise<string> {
    const stat = await link.stat(this.#path);
    return stat ? counter(stat) : '';
  }

  async announce(keys: readonly string[]): Promise<void> {
    await this.#tree.run((link) => link.transact([op.set(this.#path, pack(keys))]));
  }

  async hint(keys: readonly string[]): Promise<void> {
    const path = `${this.#path}/${encodeName(pack(keys))}`;
    await this.#tree.run((link) => link.transact([op.create(path), op.remove(path)]));
  }

  watch(listener: (hint: Hint) => void): Promise<void> {
    this.#listener = listener;
    return this.#tend();
  }

  close(): void {
    this.#closed = true;
    this.#listener = undefined;
    this.#timer?.cancel();
  }

  async #hear(type: number, path: string): Promise<void> {
    if (path.startsWith(`${this.#path}/`)) {
      if (type !== EVENT.created) return;
      const keys = JSON.parse(decodeName(path.slice(this.#path.length + 1)));
      return this.#listener?.(Array.isArray(keys) ? { keys } : {});
    }
    if (path !== this.#path) return this.#listener?.({});
    const node = await this.#tree.client.run((link) => link.read(path));
    const keys = JSON.parse(node?.text || 'null');
    if (!node || !Array.isArray(keys)) return this.#listener?.({});
    const after = counter(node.stat);
    // The data of one announcement was overwritten before it was read.
    if (after === this.#last) return this.#listener?.({});
    this.#last = after;
    this.#listener?.({ keys, before: counter(node.stat, 1), after });
  }

  #restMs(): number {
    return Math.min(this.#tree.ensemble.timeoutMs, (this.#tree.client.session?.timeoutMs ?? Infinity) / 3);
  }

  #tendIn(delayMs: number): void {
    this.#timer?.cancel();
    if (!this.#closed) this.#timer = systemRuntime.setTimer(delayMs, () => void this.#tend());
  }

  /** Keeps the shared session alive, finds a silent link, and sets the watches on a new one. */
  async #tend(): Promise<void> {
    try {
      await this.#tree.client.run(async (link) => {
        if (!this.#listener || link === this.#watched) return link.sync();
        await Promise.all([link.watchTree(this.#path), link.watchTree(`${this.#tree.root}/alive`)]);
        if (this.#watched) this.#listener?.({});
        this.#watched = link;
      });
      this.#tendIn(this.#restMs());
    } catch {
      this.#tendIn(this.#listener ? RETRY_MS : this.#restMs());
    }
  }
}
