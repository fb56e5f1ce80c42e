// A lock's record that changes faster than a node's round trip refuses all of that node's writes, so it could neither
// join the line nor leave it. Such a node knocks, and the others leave the record alone until its write has landed.
// A knock only delays writes, so no promise of safety rests on it.
import { fields, instant, Kind, listOf, text } from '../records/kind.js';
import { type Decision, TrackedRecord } from '../records/tracked-record.js';
import type { Node } from '../session/node.js';

interface Knock {
  readonly lock: string;
  readonly session: string;
  /** By the store's clock. It bounds the delay when the node that knocks has frozen or died. */
  readonly until: number;
}

interface KnockRecord {
  readonly knocks: readonly Knock[];
}

export const KNOCKS = new Kind<KnockRecord>(
  'knocks',
  fields({ knocks: listOf(fields({ lock: text, session: text, until: instant })) }),
);

/** One record serves every lock, so nothing piles up. */
const NAME = 'locks';
/** The record holds this many. Nodes that find it full still give way to those in it, so a crowd of writers thins out. */
const MOST_KNOCKS = 20;
const LONGEST_MS = 2500;

export class Knocks extends TrackedRecord<KnockRecord> {
  readonly #node: Node;
  /** The end of this node's knock, by lock. */
  readonly #own = new Map<string, number>();
  readonly #givingWay = new Set<{ wake(): void }>();

  /** The record is not read until a change is announced, so it costs a calm fleet nothing. */
  static of(node: Node): Knocks {
    return node.records.ofKind<Knocks>(KNOCKS).get(NAME) ?? new Knocks(node);
  }

  private constructor(node: Node) {
    super(node.records, KNOCKS, NAME);
    this.#node = node;
  }

  /** Returns how long the knock stands, unless it is withdrawn. */
  knock(lock: string): number {
    const { clock, options } = this.#node;
    const spanMs = Math.min(LONGEST_MS, options.ttlMs / 4);
    this.#own.set(lock, clock.now() + spanMs);
    this.wake();
    return spanMs;
  }

  withdraw(lock: string): void {
    if (this.#own.delete(lock)) this.wake();
  }

  /** How long this node must leave a lock's record alone. If that may have become less, the record is woken. */
  giveWayMs(record: { readonly name: string; wake(): void }, session: string, now: number): number {
    if (!this.value) return 0;
    const knocks = this.#standing(now).filter(({ lock }) => lock === record.name);
    if (knocks.length === 0 || knocks.some((knock) => knock.session === session)) return 0;
    this.#givingWay.add(record);
    return Math.max(...knocks.map(({ until }) => until)) - now;
  }

  protected get needed(): boolean {
    return true;
  }

  protected override confirmed(): void {
    for (const record of this.#givingWay) record.wake();
    this.#givingWay.clear();
  }

  protected decide(): Decision<KnockRecord> {
    const session = this.#node.sessions.current?.id;
    if (!session) return {};
    const now = this.#node.clock.now();
    const standing = this.#standing(now);
    const kept = standing.filter((knock) => knock.session !== session || this.#own.has(knock.lock));
    const added = [...this.#own]
      .filter(([lock, until]) => until > now && !kept.some((knock) => knock.session === session && knock.lock === lock))
      .slice(0, Math.max(0, MOST_KNOCKS - kept.length))
      .map(([lock, until]) => ({ lock, session, until }));
    if (added.length === 0 && kept.length === standing.length) return {};
    const knocks = [...kept, ...added];
    return { write: { value: knocks.length > 0 ? { ...this.value, knocks } : undefined, tell: 'announce' } };
  }

  /** A knock that ends too far ahead was made before the store's clock stepped back. */
  #standing(now: number): Knock[] {
    return this.value?.knocks.filter(({ until }) => until > now && until < now + 2 * LONGEST_MS) ?? [];
  }
}
