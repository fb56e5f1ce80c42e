// How a node hears of others: one small poll, made quicker by hints where the store has them.
import type { Timer } from '../base/runtime.js';
import type { Link } from '../records/link.js';
import type { Hint } from '../stores/contract.js';
import type { Liveness } from './liveness.js';
import type { News } from './news.js';

/** The first pause after news that no hint brought. It doubles back to the pace at rest. */
const BRISK_MS = 20;
/** Reading everything again takes at most about this share of the time, however often things change. */
const REREAD_SHARE = 0.2;
/** A writer can die before it announces, so the store's list of keys spares a full reading for only this many ttls. */
const SPARED_TTLS = 30;

export class Watcher {
  readonly pollMs: number;
  /** Whether hints arrive. A store can accept a subscription and deliver nothing. */
  hinted = false;
  readonly #link: Link;
  readonly #news: News;
  readonly #liveness: Liveness;
  readonly #ttlMs: number;
  #changes: string | undefined;
  #sessions: string | undefined;
  #pauseMs: number;
  #timer: Timer | undefined;
  #polling = false;
  #again = false;
  #stopped = false;
  #rereadFrom = 0;
  #rereadAt: number;
  #timesForgotten = 0;

  constructor(link: Link, news: News, liveness: Liveness, ttlMs: number) {
    this.#link = link;
    this.#news = news;
    this.#liveness = liveness;
    this.pollMs = Math.min(link.store.pollMs ?? 500, ttlMs / 8);
    this.#pauseMs = this.pollMs;
    this.#ttlMs = ttlMs;
    this.#rereadAt = link.runtime.monotonic();
    // A session that was seen between two polls may be gone by the second, leaving the store's mark as it was.
    news.on('newcomer', () => {
      this.#sessions = undefined;
      this.#timesForgotten++;
    });
  }

  /** Whatever is read after this resolves is kept up to date. */
  async start(): Promise<void> {
    const link = this.#link;
    await link.listen((hint) => this.#hear(hint));
    const pulse = await link.call('poll', () => link.store.poll());
    this.#changes = pulse.changes;
    this.#sessions = pulse.sessions;
    this.#noteExpired(pulse.expired);
    this.#pollIn(this.pollMs);
  }

  /** News is expected soon. */
  hurry(): void {
    if (this.hinted || this.#pauseMs <= BRISK_MS) return;
    this.#pauseMs = BRISK_MS;
    if (!this.#polling) this.#pollIn(BRISK_MS);
  }

  stop(): void {
    this.#stopped = true;
    this.#timer?.cancel();
  }

  #hear({ keys, before, after }: Hint): void {
    if (this.#stopped || this.#changes === undefined) return;
    if (!keys) return void this.#poll();
    this.hinted = true;
    if (before === this.#changes && after !== undefined) this.#changes = after;
    this.#news.emit('announced', keys);
  }

  #noteExpired(sessions: readonly string[]): void {
    for (const id of sessions) {
      this.#news.emit('expired', id);
      void this.#liveness.ask(id);
    }
  }

  #pollIn(delayMs: number): void {
    this.#timer?.cancel();
    if (!this.#stopped) this.#timer = this.#link.runtime.setTimer(delayMs, () => void this.#poll());
  }

  async #poll(): Promise<void> {
    this.#again = this.#polling;
    if (this.#polling) return;
    const link = this.#link;
    const known = this.#changes;
    const timesForgotten = this.#timesForgotten;
    this.#polling = true;
    this.#pauseMs = Math.min(this.pollMs, this.#pauseMs * 2);
    try {
      const { changes, sessions, expired } = await link.call('poll', () => link.store.poll());
      this.#noteExpired(expired);
      if (sessions !== this.#sessions) this.#news.emit('sessions', undefined);
      // An answer that was already on its way may be from before the newcomer.
      if (timesForgotten === this.#timesForgotten) this.#sessions = sessions;
      // If a hint has moved the counter meanwhile, this answer may be the older of the two.
      if (changes !== this.#changes && changes !== known) await this.#catchUp(changes);
    } catch (error) {
      link.report(error);
    }
    this.#polling = false;
    this.#pollIn(this.#again ? 0 : this.#pauseMs);
  }

  /** The counter has moved with no hint. Everything is read again unless the store can say what was announced. */
  async #catchUp(changes: string): Promise<void> {
    const link = this.#link;
    const known = this.#changes;
    const now = link.runtime.monotonic();
    const isOverdue = now > this.#rereadAt + SPARED_TTLS * this.#ttlMs;
    const ask = link.store.watch || isOverdue ? undefined : link.store.announcedBetween?.bind(link.store);
    this.hurry();
    if (this.#stopped || now < this.#rereadFrom) return;
    const keys =
      ask &&
      known !== undefined &&
      (await link.call('announcedBetween', () => ask(known, changes)).catch((error) => link.report(error)));
    this.#changes = changes;
    if (keys) this.#news.emit('announced', keys);
    else this.#reread();
  }

  #reread(): void {
    const { runtime } = this.#link;
    const startedAt = runtime.monotonic();
    const longestMs = 4 * this.pollMs;
    this.#rereadAt = startedAt;
    this.#rereadFrom = startedAt + longestMs;
    const rereads: Promise<unknown>[] = [];
    this.#news.emit('missed', undefined, rereads);
    void Promise.all(rereads).then(() => {
      this.#rereadFrom = startedAt + Math.min(longestMs, (runtime.monotonic() - startedAt) / REREAD_SHARE);
    });
  }
}
