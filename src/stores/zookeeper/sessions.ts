// Each session has a ZooKeeper session and a link of its own, which only renewals use, so it ends when they stop.
// It owns the ephemeral node alive/ID. That alone would not do: a follower tells the leader of a client's activity up
// to half a tick late, and if it fails in between, the node goes less than a ttl after an acknowledged renewal.
// So a renewal writes the persistent node sessions/ID, which is removed only a full ttl after that write.
import type { SessionEntry, SessionState } from '../contract.js';
import { Client } from './client.js';
import { long, MODE, op, refused, type Stat, unless } from './codec.js';
import type { Link, NativeSession } from './link.js';
import type { Tree } from './tree.js';

export class Sessions {
  readonly #tree: Tree;
  readonly #own = new Map<string, { client: Client; text: string }>();
  #seen = { mark: '', expired: [] as string[] };

  constructor(tree: Tree) {
    this.#tree = tree;
  }

  #entry = (id: string) => `${this.#tree.root}/sessions/${id}`;
  #alive = (id: string) => `${this.#tree.root}/alive/${id}`;

  /** The leader stamps each write with its clock. */
  async #clock(link: Link): Promise<number> {
    const [result] = await link.transact([op.set(`${this.#tree.root}/clock`, '')]);
    return long((result as { stat: Stat }).stat.mtime);
  }

  now(): Promise<number> {
    return this.#tree.run((link) => this.#clock(link));
  }

  async open({ id, node }: SessionEntry, askedMs: number): Promise<number> {
    const own = { client: new Client(this.#tree.ensemble, { sessionTimeoutMs: askedMs, resume: true }), text: '' };
    this.#own.set(id, own);
    try {
      return await this.#tree.run(async (link) => {
        const ttlMs = (own.client.session as NativeSession).timeoutMs;
        own.text = JSON.stringify({ node, ttlMs });
        await link.transact([op.create(this.#entry(id), own.text), op.create(this.#alive(id), '', MODE.ephemeral)]);
        return ttlMs;
      }, own.client);
    } catch (error) {
      this.#forget(id);
      throw error;
    }
  }

  async renew(id: string): Promise<boolean> {
    const own = this.#own.get(id);
    if (!own) return false;
    try {
      await own.client.run((link) => link.transact([op.check(this.#alive(id)), op.set(this.#entry(id), own.text)]));
      return true;
    } catch (error) {
      if (!refused(error, 'NO_NODE', 'SESSION_EXPIRED')) throw error;
      this.#forget(id);
      return false;
    }
  }

  async close(id: string): Promise<void> {
    const remove = (link: Link, path: string) => link.transact([op.remove(path)]).catch(unless('NO_NODE'));
    try {
      await this.#tree.client.run((link) =>
        Promise.all([remove(link, this.#entry(id)), remove(link, this.#alive(id))]),
      );
    } finally {
      this.#forget(id);
    }
  }

  #forget(id: string): void {
    this.#own.get(id)?.client.close();
    this.#own.delete(id);
  }

  abandon(): void {
    for (const { client } of this.#own.values()) client.abandon();
    this.#own.clear();
  }

  /** Both nodes are made at once and read in this order, so a new session never looks expired. */
  async #ids(link: Link): Promise<{ id: string; expired: boolean }[]> {
    const { root } = this.#tree;
    const [, ids, alive] = await Promise.all([
      link.barrier(),
      link.children(`${root}/sessions`),
      link.children(`${root}/alive`),
    ]);
    const live = new Set(alive);
    return ids.map((id) => ({ id, expired: !live.has(id) }));
  }

  list(): Promise<SessionState[]> {
    return this.#tree.client.run(async (link) => {
      const describe = async (state: { id: string; expired: boolean }) => {
        const entry = await link.read(this.#entry(state.id));
        return entry ? [{ ...state, node: JSON.parse(entry.text).node as string }] : [];
      };
      return (await Promise.all((await this.#ids(link)).map(describe))).flat();
    });
  }

  /** Reads names only when a folder's children have changed. */
  async pulse(link: Link): Promise<{ sessions: string; expired: string[] }> {
    const changed = async (folder: string) => (await link.stat(`${this.#tree.root}/${folder}`))?.pzxid.toString('hex');
    const [sessions = '', alive] = await Promise.all([changed('sessions'), changed('alive')]);
    const mark = `${sessions} ${alive}`;
    if (mark !== this.#seen.mark) {
      this.#seen = { mark, expired: (await this.#ids(link)).filter(({ expired }) => expired).map(({ id }) => id) };
    }
    return { sessions, expired: this.#seen.expired };
  }

  declareDead(id: string): Promise<boolean> {
    return this.#tree.run(async (link) => {
      // The reads follow a write, so that not even a deposed leader can answer them from the past.
      const [now, entry, alive] = await Promise.all([
        this.#clock(link),
        link.read(this.#entry(id)),
        link.stat(this.#alive(id)),
      ]);
      if (!entry) return true;
      if (alive || now <= long(entry.stat.mtime) + JSON.parse(entry.text).ttlMs) return false;
      // Whoever else removed it first, it is gone. A renewal in between fails the version.
      const removal = link.transact([op.remove(this.#entry(id), entry.stat.version)]).catch(unless('NO_NODE'));
      return (await removal.then(() => true, unless('BAD_VERSION'))) ?? false;
    });
  }
}
