import type { StoredRecord, TimerIndex, Write } from '../contract.js';
import { growth, setOf } from '../timers/keys.js';
import { earliestOf, entriesOf, orderedIndex, sizeKey } from '../timers/ordered.js';
import { SortedSet } from './sorted-set.js';

// With one character for each byte of UTF-8, JavaScript orders texts as the servers do.
const BEYOND_ASCII = /[\u0080-\uffff]/;
const encode = (key: string) => (BEYOND_ASCII.test(key) ? Buffer.from(key).toString('latin1') : key);
const decode = (text: string) => (BEYOND_ASCII.test(text) ? Buffer.from(text, 'latin1').toString() : text);

/** The timer index over records that are in memory. */
export class MemoryIndex {
  readonly reads: TimerIndex;
  readonly #keys = new SortedSet();
  readonly #sizes = new Map<string, number>();

  constructor(find: (key: string) => StoredRecord | undefined) {
    const keys = this.#keys;
    this.reads = orderedIndex({
      encode,
      decode,
      records: async (range, limit) => keys.range(...range, limit).map((key) => ({ key, record: find(decode(key)) })),
      async entries(query) {
        const { ranges, peeks, each, records, nameAt } = query;
        const found = ranges.flatMap((range) => keys.range(...range, each));
        return [
          ...earliestOf(found, query).map((key) => ({ key, record: find(records + decode(key.slice(nameAt))) })),
          ...peeks.flatMap((range) => keys.range(...range, 1)).map((key) => ({ key, record: undefined })),
        ];
      },
      count: async (ranges) => ranges.reduce((sum, range) => sum + keys.range(...range).length, 0),
      sizes: async () => [...this.#sizes],
    });
  }

  /** To be called for each write that has applied. */
  follow(write: Write): void {
    const [removed, added] = entriesOf(write);
    if (removed) this.#keys.delete(encode(removed));
    if (added) this.#keys.add(encode(added));
    const change = growth(write);
    if (change === 0) return;
    this.#keys[change > 0 ? 'add' : 'delete'](encode(write.key));
    const size = sizeKey(setOf(write.key), 0);
    this.#sizes.set(size, (this.#sizes.get(size) ?? 0) + change);
  }

  clear(): void {
    this.#keys.clear();
    this.#sizes.clear();
  }
}
