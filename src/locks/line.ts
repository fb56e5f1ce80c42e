// A lock's record and its one rule. The queue is in the record, so a cancellation and a grant conflict on one version.
//
// The first release knows one holder. It drops the fields of a record that it does not know, but keeps each ticket
// whole and in order. So further holders are stored at the front of `waiters`, each marked by its `slot`, and such a
// node reaches its own ticket only when all of them have gone. `heldUntil` covers every reserve, for the same reason.
import { fields, flag, instant, Kind, listOf, number, optional, text } from '../records/kind.js';

/** With neither, the lock has one holder. */
export interface Sharing {
  /** At least 2. */
  readonly permits?: number | undefined;
  readonly shared?: boolean | undefined;
}

export interface Ticket extends Sharing {
  readonly session: string;
  readonly id: number;
  readonly node: string;
  /** Left out where it is the node's name, as it is by default. */
  readonly host?: string | undefined;
  readonly pid?: number | undefined;
  readonly minHoldMs?: number | undefined;
  /** When it joined the line, and then when it was granted. The first release, which has no cancel, leaves it out. */
  readonly since?: number | undefined;
  /** Given with the grant of a permit or a shared hold. A record's `holder` that has none is in slot 0. */
  readonly slot?: number | undefined;
  /** An operator asks the holder to end. */
  readonly cancelled?: boolean | undefined;
}

/** What a `minHold` keeps from others: one slot, or without one, the whole lock. */
interface Reserve extends Sharing {
  readonly slot?: number | undefined;
  readonly until: number;
}

/** Deleted when it would be empty. */
export interface Line {
  readonly holder?: Ticket | undefined;
  readonly waiters?: readonly Ticket[] | undefined;
  /** The end of the last reserve, by the store's clock. Without `reserves`, no one is granted the lock before it. */
  readonly heldUntil?: number | undefined;
  readonly reserves?: readonly Reserve[] | undefined;
}

const place = { permits: optional(number), shared: optional(flag), slot: optional(number) };
const ticket = fields({
  session: text,
  id: number,
  node: text,
  host: optional(text),
  pid: optional(number),
  minHoldMs: optional(number),
  since: optional(instant),
  cancelled: optional(flag),
  ...place,
});
const line = fields({
  holder: optional(ticket),
  waiters: optional(listOf(ticket)),
  heldUntil: optional(instant),
  reserves: optional(listOf(fields({ until: instant, ...place }))),
});
/** A free lock has no record, so one with only unknown fields is held in some way that a later release added. */
const isKnown = (value: unknown) => Object.keys(value as Line).some((name) => line.fields?.[name]);
export const LOCKS = new Kind<Line>(
  'locks',
  Object.assign((value: unknown) => line(value) && isKnown(value), line),
  { revive: (parsed) => parsed as Line, encode },
);

/** A long line is written again at each grant with all but two of its tickets the same, so their text is kept. */
const texts = new WeakMap<Ticket, string>();

function encode(line: Line): string {
  if (!line.waiters || line.waiters.length < LONGEST_LINE / 2) return JSON.stringify(line);
  const waiters = line.waiters.map((ticket) => {
    if (!texts.has(ticket)) texts.set(ticket, JSON.stringify(ticket));
    return texts.get(ticket);
  });
  const rest = JSON.stringify({ ...line, waiters: undefined }).slice(1, -1);
  return `{${rest}${rest && ','}"waiters":[${waiters.join()}]}`;
}

/** The first release cuts `waiters` to this length, and must never cut a holder. */
export const MOST_HOLDERS = 100;
/** Keeps the record small. Further waiters keep their order in their own process until there is room. */
const LONGEST_LINE = 100;

export const isExclusive = ({ permits, shared }: Sharing): boolean => permits === undefined && !shared;
const canShare = (a: Sharing, b: Sharing) => !isExclusive(a) && a.permits === b.permits && !a.shared === !b.shared;

export function holdersOf(line: Line | undefined): Ticket[] {
  const holders = line?.holder ? [line.holder] : [];
  if (!line?.waiters) return holders;
  for (const ticket of line.waiters) {
    if (ticket.slot === undefined) break;
    holders.push(ticket);
  }
  return holders;
}

/** A line while its next value is worked out. The stored value is left as it is. */
export class LineDraft {
  holders: Ticket[];
  waiters: Ticket[];
  /** Those that have not ended. */
  reserves: Reserve[];
  /** The holders that this draft has made. */
  readonly granted: Ticket[] = [];
  readonly #stored: Line | undefined;
  readonly #now: number;
  #changed: boolean;

  constructor(stored: Line | undefined, now: number) {
    const holder = stored?.holder;
    this.holders = holdersOf(stored);
    this.waiters = stored?.waiters?.slice(this.holders.length - (holder ? 1 : 0)) ?? [];
    const until = stored?.heldUntil;
    this.reserves = until && until > now ? (stored.reserves?.filter((each) => each.until > now) ?? [{ until }]) : [];
    this.#stored = stored;
    this.#now = now;
    this.#changed = this.holders[0] !== holder;
  }

  /** The `permits` that the name is in use with, if it is in use. */
  get permits(): number | undefined {
    const first = this.holders[0] ?? this.waiters[0];
    return first && (first.permits ?? 1);
  }

  /** Drops the tickets that are `gone`, and grants from the head of the line, up to the first that must wait. */
  advance(gone: (ticket: Ticket) => boolean): this {
    const count = this.holders.length + this.waiters.length;
    if (count === 0) return this;
    const stays = (ticket: Ticket) => !gone(ticket);
    this.holders = this.holders.filter(stays);
    this.waiters = this.waiters.filter(stays);
    this.#changed ||= this.holders.length + this.waiters.length < count;
    while (this.waiters[0] && this.#grant(this.waiters[0])) this.waiters.shift();
    return this;
  }

  /** Whether a newcomer would be granted the lock at once. */
  admits(sharing: Sharing): boolean {
    return this.waiters.length === 0 && this.#freeSlot(sharing) !== undefined;
  }

  /** A node refills the line in the write that makes room, so a full line still takes one waiter of each other node. */
  hasRoomFor(session: string): boolean {
    const { length } = this.waiters;
    return length < LONGEST_LINE || (length < 2 * LONGEST_LINE && !this.waiters.some((t) => t.session === session));
  }

  join(ticket: Ticket): void {
    this.#changed = true;
    if (this.waiters.length > 0 || !this.#grant(ticket)) this.waiters.push(ticket);
  }

  /** Keeps a holder's place from others until then, in place of any earlier reserve of it. */
  reserve(holder: Ticket, until = 0): void {
    if (until === 0 && this.reserves.length === 0) return;
    const slot = isExclusive(holder) ? undefined : (holder.slot ?? 0);
    const wanted = until > this.#now ? until : undefined;
    if (this.reserves.find((reserve) => reserve.slot === slot)?.until === wanted) return;
    this.#changed = true;
    this.reserves = this.reserves.filter((reserve) => reserve.slot !== slot);
    if (wanted) this.reserves.push({ permits: holder.permits, shared: holder.shared, slot, until });
  }

  /** The stored object itself if nothing has changed. */
  toRecord(): Line | undefined {
    const { holders, reserves } = this;
    if (holders.length === 0 && reserves.length === 0) return undefined;
    if (!this.#changed) return this.#stored;
    // Fields with no value would slow the encoding of every lock that is found free.
    if (!this.#stored && holders.length === 1 && this.waiters.length + reserves.length === 0)
      return { holder: holders[0] };
    const waiters = holders.length > 1 ? [...holders.slice(1), ...this.waiters] : this.waiters;
    const line = {
      holder: holders[0],
      waiters: waiters.length > 0 ? waiters : undefined,
      heldUntil: reserves.length > 0 ? Math.max(...reserves.map(({ until }) => until)) : undefined,
      reserves: reserves.some(({ slot }) => slot !== undefined) ? reserves : undefined,
    };
    // Fields that a later release added are kept.
    return this.#stored ? { ...this.#stored, ...line } : line;
  }

  #freeSlot(sharing: Sharing): number | undefined {
    if (this.holders.length === 0 && this.reserves.length === 0) return 0;
    const others = [...this.holders, ...this.reserves];
    if (!others.every((other) => canShare(sharing, other))) return undefined;
    const taken = new Set(others.map(({ slot }) => slot ?? 0));
    let slot = 0;
    while (taken.has(slot)) slot++;
    return slot < (sharing.permits ?? MOST_HOLDERS) ? slot : undefined;
  }

  #grant(ticket: Ticket): boolean {
    const slot = this.#freeSlot(ticket);
    if (slot === undefined) return false;
    const { minHoldMs, since = this.#now } = ticket;
    let holder = since === this.#now ? ticket : { ...ticket, since: this.#now };
    // The first release would count `minHoldMs` again when this ticket reached the head.
    if (!isExclusive(ticket)) holder = { ...holder, slot, minHoldMs: undefined };
    this.#changed = true;
    this.holders.push(holder);
    this.granted.push(holder);
    if (minHoldMs) this.reserve(holder, this.#now + minHoldMs);
    return true;
  }
}

/** The line as its next write would leave it, without the tickets that are `gone`. */
export function advance(line: Line | undefined, now: number, gone: (ticket: Ticket) => boolean): Line | undefined {
  return new LineDraft(line, now).advance(gone).toRecord();
}
