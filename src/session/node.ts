import { Emitter } from '../base/emitter.js';
import { internalError } from '../base/errors.js';
import type { Events } from '../base/events.js';
import type { Runtime } from '../base/runtime.js';
import type { Link } from '../records/link.js';
import { RecordLoop } from '../records/record-loop.js';
import { addressOf } from '../records/tracked-record.js';
import { Liveness } from './liveness.js';
import type { News } from './news.js';
import { SessionManager, type SessionOptions } from './session-manager.js';
import { StoreClock } from './store-clock.js';
import { Stuck } from './stuck.js';
import { Watcher } from './watcher.js';

export interface NodeOptions extends SessionOptions {
  readonly shutdownTimeoutMs: number;
}

/** What roles, locks and jobs share: one connected process. */
export class Node {
  readonly name: string;
  readonly options: NodeOptions;
  readonly link: Link;
  readonly runtime: Runtime;
  readonly events: Events;
  readonly news: News = this.emitter();
  readonly records: RecordLoop;
  readonly clock: StoreClock;
  readonly sessions: SessionManager;
  readonly liveness: Liveness;
  readonly watcher: Watcher;
  readonly stuck: Stuck;

  constructor(link: Link, options: NodeOptions) {
    const { news } = this;
    const records = new RecordLoop(link);
    this.name = options.name;
    this.options = options;
    this.link = link;
    this.runtime = link.runtime;
    this.events = link.events;
    this.records = records;
    this.clock = new StoreClock(link, news);
    this.liveness = new Liveness(link, news);
    this.sessions = new SessionManager(link, news, this.clock, this.liveness, options);
    this.watcher = new Watcher(link, news, this.liveness, options.ttlMs);
    this.stuck = new Stuck(link, news, options.ttlMs);

    news.on('announced', (keys) => {
      const own = addressOf(this.sessions.current?.id ?? '');
      for (const key of keys) records.find(key.startsWith(own) ? key.slice(own.length) : key)?.refresh();
    });
    news.on('liveness', (session) => {
      for (const record of records.all()) if (record.mentions(session)) record.wake();
    });
    news.on('missed', () => records.rereadAll());
    news.on('session', () => records.rereadAll());
    news.on('renewed', () => records.rereadSuspects());
  }

  /** For events between this node's own parts. */
  emitter<T>(): Emitter<T> {
    return new Emitter((cause, event) => this.events.emit('error', internalError(`handling ${String(event)}`, cause)));
  }
}
