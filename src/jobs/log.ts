import type { Outcome, RunReason } from '../base/events.js';
import { fields, instant, listOf, number, optional, text, tuple } from '../records/kind.js';

export interface Detail {
  readonly reason?: RunReason | undefined;
  readonly request?: string | undefined;
  readonly attempt?: number | undefined;
  readonly count?: number | undefined;
  readonly until?: number | undefined;
  readonly error?: string | undefined;
  readonly exitCode?: number | undefined;
  readonly output?: string | undefined;
  readonly cancelled?: boolean | undefined;
}

/** One line of history. Ticks that never started have no node, and zeros for the numbers that follow. */
export type Entry = readonly [
  at: number,
  outcome: Outcome,
  node: string,
  lateMs: number,
  durationMs: number,
  token: number,
  detail?: Detail,
];

export const endOf = ([at, , , lateMs, durationMs]: Entry) => at + lateMs + durationMs;

const detail = fields({ until: optional(instant), count: optional(number), error: optional(text) });
export const isEntry = tuple(instant, text, text, number, number, number, optional(detail));
export const entries = listOf(isEntry);

/**
 * The history inside a job's record, oldest first. Each entry is kept as its JSON: every claim writes all of them, and
 * as objects they would be most of the cost of a claim, in encoding and in garbage collection.
 */
export class Log {
  readonly #lines: readonly string[];

  /** The newest entry as it was read, which a status would otherwise parse again for each job. */
  readonly #last: Entry | undefined;

  private constructor(lines: readonly string[], last?: Entry) {
    this.#lines = lines;
    this.#last = last;
  }

  static of(entries: readonly Entry[]): Log {
    return new Log(
      entries.map((entry) => JSON.stringify(entry)),
      entries.at(-1),
    );
  }

  get length(): number {
    return this.#lines.length;
  }

  get json(): string {
    return `[${this.#lines.join()}]`;
  }

  /** Leaves the log out when its record is stringified, as `json` is put in its place. */
  toJSON(): undefined {}

  last(): Entry | undefined {
    const line = this.#lines.at(-1);
    return line === undefined ? undefined : (this.#last ?? JSON.parse(line));
  }

  entries(): Entry[] {
    return JSON.parse(this.json);
  }

  startsWith(head: Log): boolean {
    return head.#lines.every((line, index) => line === this.#lines[index]);
  }

  plus(entry: Entry): Log {
    return new Log(this.#lines.concat(JSON.stringify(entry)));
  }

  slice(start: number, end?: number): Log {
    return new Log(this.#lines.slice(start, end));
  }
}
