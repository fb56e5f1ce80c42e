// This node's running view of the roster, and its own entry in it.
import { type Deferred, deferred } from '../base/deferred.js';
import type { Emitter } from '../base/emitter.js';
import { settlesWithin } from '../base/runtime.js';
import type { Node } from '../session/node.js';
import { Candidacy } from './candidacy.js';
import { DeathWatch } from './deaths.js';
import { MEMBERS, PAGES, ROLES, RULES } from './records.js';
import { type Changes, type Reported, Roster } from './roster.js';
import { RosterReader } from './roster-reader.js';

const PREFIXES = [MEMBERS, PAGES, RULES].map((kind) => kind.key(''));
const HEAD_START_MS = 20;

export class Fleet {
  readonly news: Emitter<{
    /** The roster has been read, and has changed for these jobs and roles. */
    roster: Changes;
    /** This node has become fit or unfit. */
    fitness: undefined;
  }>;
  readonly roster = new Roster();
  readonly candidacy: Candidacy;
  readonly #node: Node;
  readonly #reader: RosterReader;
  readonly #deaths: DeathWatch;
  /** The revisions of the unreadable records that have been reported. */
  #reported = new Set<number>();
  /** The `wipes` of the store that the roster's rules are from. */
  #wipes = 0;
  #state: 'not started' | 'idle' | 'loading' = 'not started';
  /** Those who wait for a load that has yet to begin. */
  #nextLoad: Deferred | undefined;
  #listing: [published: Promise<void>, listed: Promise<void>] | undefined;

  constructor(node: Node, ready: boolean) {
    const { news, liveness, watcher } = node;
    this.#node = node;
    this.news = node.emitter();
    this.#reader = new RosterReader(node.link);
    this.#deaths = new DeathWatch(node);
    // With no hints, this node would not see its own entry until the next poll.
    this.candidacy = new Candidacy(node, ready, () => void (watcher.hinted || this.reload()));
    for (const event of ['session', 'sessions', 'missed'] as const) news.on(event, () => this.reload());
    news.on('announced', (keys) => this.#hear(keys));
    news.on('liveness', (id) => liveness.isDead(id) && this.roster.member(id) && this.#adopt(this.roster.members));
  }

  /** Whether this node may take new work. */
  get fit(): boolean {
    return this.candidacy.ready && !this.roster.isDrained(this.#node.name);
  }

  /** Whether this node must follow the record of a role that it stands for, even while another node leads it. */
  mustFollow(role: string): boolean {
    const { roster } = this;
    const preferred = roster.preferred(role);
    if (roster.isFollowedByAll(role) || roster.hasStalledCandidate(role)) return true;
    return !!preferred && preferred.session === this.#node.sessions.current?.id;
  }

  setReady(ready: boolean): void {
    if (ready === this.candidacy.ready) return;
    this.candidacy.ready = ready;
    this.candidacy.publish();
    this.news.emit('fitness', undefined);
  }

  /** The first load, which fails if the store does. News that comes meanwhile is followed up after it. */
  async start(): Promise<void> {
    await this.#load();
    this.#state = 'idle';
    if (this.#nextLoad) void this.reload();
    this.candidacy.publish();
  }

  /** Loads in the background. Resolves when a load that began after this call has succeeded, or the node has closed. */
  reload(): Promise<void> {
    this.#nextLoad ??= deferred();
    const { promise } = this.#nextLoad;
    if (this.#state === 'idle') void this.#keepLoading();
    return promise;
  }

  /** Resolves when this node's roster shows what it has declared so far. Thousands of handles share one wait. */
  listed(): Promise<void> {
    const published = this.candidacy.published();
    if (this.#listing?.[0] !== published) this.#listing = [published, this.#awaitListing(published)];
    return this.#listing[1];
  }

  /** A node that leaves announces its releases with its member record. A successor's calls go before the roster's. */
  #hear(keys: readonly string[]): void {
    if (!keys.some((key) => PREFIXES.some((kind) => key.startsWith(kind)))) return;
    const { records, runtime } = this.#node;
    const roles = keys.flatMap((key) => (key.startsWith(ROLES.key('')) && records.find(key)?.settled()) || []);
    if (roles.length === 0) void this.reload();
    else void settlesWithin(runtime, HEAD_START_MS, Promise.all(roles)).then(() => this.reload());
  }

  async #awaitListing(published: Promise<void>): Promise<void> {
    const { sessions, link, watcher } = this.#node;
    for (let writes = published; !link.closed; writes = this.candidacy.published()) {
      const session = sessions.current;
      await (session ? writes.then(() => this.reload()) : link.pause(watcher.pollMs));
      if (session && session === sessions.current) return;
    }
  }

  async #keepLoading(): Promise<void> {
    const { link } = this.#node;
    this.#state = 'loading';
    // Calls in the same turn share the load.
    await undefined;
    for (let waiting = this.#nextLoad; waiting; waiting = this.#nextLoad) {
      this.#nextLoad = undefined;
      for (let failures = 1; !link.closed; failures++) {
        try {
          await this.#load();
          break;
        } catch (error) {
          await link.recover(error, failures);
        }
      }
      waiting.resolve();
    }
    this.#state = 'idle';
  }

  async #load(): Promise<void> {
    const { link, events, liveness, sessions } = this.#node;
    const known = this.roster.rules;
    const { wipes } = sessions;
    if (wipes !== this.#wipes) {
      await Promise.all([...known].map(([name, rule]) => link.update(RULES, name, (stored) => stored ?? rule)));
      for (const name of known.keys()) link.announce(RULES.key(name));
      this.#wipes = wipes;
    }
    const unreadable = new Set<number>();
    const reading = await this.#reader.read(({ revision }, refusal) => {
      if (!this.#reported.has(revision)) events.emit('error', refusal);
      unreadable.add(revision);
    });
    this.#reported = unreadable;
    // A rule that has gone was lifted by an operator, unless it went with all the store's data.
    const lifted = [...known.keys()].some((name) => !reading.rules.has(name));
    if (lifted) await sessions.verifyStore();
    this.#deaths.see(reading);
    liveness.see(reading.sessions);
    this.#adopt(reading.reported, lifted && (!sessions.current || sessions.wipes !== wipes) ? known : reading.rules);
  }

  #adopt(reported: readonly Reported[], rules = this.roster.rules): void {
    const { roster, fit } = this;
    const alive = reported.filter(({ session }) => !this.#node.liveness.isDead(session));
    const changes = roster.update(alive, rules);
    if (changes.touched.size > 0) this.news.emit('roster', changes);
    if (this.fit !== fit) this.news.emit('fitness', undefined);
  }
}
