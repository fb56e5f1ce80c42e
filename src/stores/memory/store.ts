// The contract at its plainest: a store in one process's memory, for tests.
import type { Runtime } from '../../base/runtime.js';
import { appended, keysBetween } from '../announcements.js';
import type { Hint, OpenOptions, Outcome, Store, StoredRecord, Write } from '../contract.js';
import { notCreated } from '../driver.js';
import { MemoryIndex } from './timer-index.js';

interface Space {
  sessions: Map<string, { node: string; ttlMs: number; expiresAt: number }>;
  records: Map<string, StoredRecord>;
  index: MemoryIndex;
  watchers: Set<(hint: Hint) => void>;
  changes: number;
  announcements: string;
}

export class MemoryServer {
  readonly #spaces = new Map<string, Space>();
  readonly #now: () => number;
  readonly #defer: Runtime['defer'];
  #revision = 0;

  constructor(now: () => number, defer: Runtime['defer']) {
    this.#now = now;
    this.#defer = defer;
  }

  /** Loses everything, as a server without persistence does when it restarts. */
  wipe(): void {
    for (const space of this.#spaces.values()) {
      space.sessions.clear();
      space.records.clear();
      space.index.clear();
      space.changes = 0;
      space.announcements = '';
    }
  }

  async open({ cluster, create }: OpenOptions): Promise<Store> {
    if (!create && !this.#spaces.has(cluster)) throw notCreated('memory');
    const space: Space = this.#spaces.get(cluster) ?? {
      sessions: new Map(),
      records: new Map(),
      index: new MemoryIndex((key) => space.records.get(key)),
      watchers: new Set(),
      changes: 0,
      announcements: '',
    };
    this.#spaces.set(cluster, space);
    const { sessions, records, watchers } = space;
    const expired = (id: string) => (sessions.get(id)?.expiresAt ?? 0) <= this.#now();
    const publish = (hint: Hint) =>
      this.#defer(() => {
        for (const watcher of watchers) watcher(hint);
      });
    let listener: ((hint: Hint) => void) | undefined;

    return {
      ...space.index.reads,
      description: 'memory',
      maxBatch: 500,
      clockResolutionMs: 1,
      now: async () => Math.floor(this.#now()),
      openSession: async ({ id, node }, ttlMs) => {
        sessions.set(id, { node, ttlMs, expiresAt: this.#now() + ttlMs });
        return ttlMs;
      },
      renewSession: async (id) => {
        const session = sessions.get(id);
        if (session) session.expiresAt = this.#now() + session.ttlMs;
        return session !== undefined;
      },
      closeSession: async (id) => void sessions.delete(id),
      listSessions: async () => [...sessions].map(([id, { node }]) => ({ id, node, expired: expired(id) })),
      declareDead: async (id) => {
        if (expired(id)) sessions.delete(id);
        return !sessions.has(id);
      },
      get: async (keys) => keys.map((key) => records.get(key)),
      list: async (kind) => [...records.values()].filter(({ key }) => key.startsWith(`${kind}/`)),
      write: async (writes) => writes.map((write) => this.#apply(space, write)),
      poll: async () => ({
        changes: String(space.changes),
        sessions: [...sessions.keys()].join(),
        expired: [...sessions.keys()].filter(expired),
      }),
      announce: async (keys) => {
        const [before, after] = [String(space.changes), String(++space.changes)];
        space.announcements = appended(space.announcements, before, after, keys);
        publish({ keys, before, after });
      },
      announcedBetween: async (from, to) => keysBetween(space.announcements, from, to),
      hint: async (keys) => publish({ keys }),
      watch: async (given) => {
        listener = given;
        watchers.add(given);
      },
      close: async () => void (listener && watchers.delete(listener)),
    };
  }

  #apply({ records, index }: Space, write: Write): Outcome {
    const { key, version, value } = write;
    const current = records.get(key);
    if (current?.version !== version) return { status: 'conflict', current };
    const revision = ++this.#revision;
    if (value === undefined) records.delete(key);
    else records.set(key, { key, value, version: revision, revision });
    index.follow(write);
    return { status: 'applied', version: revision, revision };
  }
}
