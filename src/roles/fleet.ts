// This node's running view of the roster, and its own entry in it.
import { corrupt } from '../records/kind.js';
import type { Node } from '../session/node.js';
import { Candidacy } from './candidacy.js';
import { MEMBERS, PAGES, RULES } from './records.js';
import { Roster } from './roster.js';
import { RosterReader } from './roster-reader.js';

const PREFIXES = [MEMBERS, PAGES, RULES].map((kind) => kind.key(''));

export class Fleet {
  /** Called when nodes, their candidacy or the rules have changed. */
  onChange = () => {};
  roster = new Roster([], new Map());
  readonly candidacy: Candidacy;
  readonly #node: Node;
  readonly #reader: RosterReader;
  #reported = new Set<number>();
  #loading: Promise<void> | undefined;
  #stale = false;
  #started = false;

  constructor(node: Node, ready: boolean) {
    this.#node = node;
    this.#reader = new RosterReader(node.link);
    this.candidacy = new Candidacy(node, ready);
    // With no hints, this node would not see its own entry until the next poll.
    this.candidacy.onPublished = () => void (node.watcher.hinted || this.reload());
  }

  /** Whether this node may take new work. */
  get fit(): boolean {
    return this.candidacy.ready && !this.roster.isDrained(this.#node.name);
  }

  /** Whether news has come that the roster may not show yet. */
  get behind(): boolean {
    return this.#loading !== undefined;
  }

  dependsOn(key: string): boolean {
    return PREFIXES.some((prefix) => key.startsWith(prefix));
  }

  /** The first load, which fails if the store does. News that comes meanwhile is followed up after it. */
  async start(): Promise<void> {
    await this.#load();
    this.#started = true;
    if (this.#stale) void this.reload();
  }

  async #load(): Promise<void> {
    const reported = new Set<number>();
    const { roster, sessions } = await this.#reader.read(({ key, revision }) => {
      if (!this.#reported.has(revision)) this.#node.events.emit('error', corrupt(key));
      reported.add(revision);
    });
    this.#reported = reported;
    this.#node.liveness.see(sessions);
    this.adopt(roster);
  }

  /** Loads in the background, until a load that began after this call has succeeded. */
  reload(): Promise<void> {
    this.#stale = true;
    if (!this.#started) return Promise.resolve();
    this.#loading ??= this.#keepLoading();
    return this.#loading;
  }

  /** Takes a roster as the current one, less the sessions known to be dead. */
  adopt(roster: Roster): void {
    const alive = roster.members.filter(({ session }) => !this.#node.liveness.isDead(session));
    const next = alive.length === roster.members.length ? roster : new Roster(alive, roster.rules);
    // The old one has its placement worked out already.
    if (next.signature === this.roster.signature) return;
    this.roster = next;
    this.onChange();
  }

  async #keepLoading(): Promise<void> {
    const { link } = this.#node;
    await undefined;
    for (let failures = 0; this.#stale && !link.closed; ) {
      this.#stale = false;
      try {
        await this.#load();
        failures = 0;
      } catch (error) {
        this.#stale = true;
        await link.recover(error, ++failures);
      }
    }
    this.#loading = undefined;
  }
}
