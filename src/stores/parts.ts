// A batch with large values, as several smaller ones.
import type { Outcome, Write } from './contract.js';
import { isIndexed } from './timers/keys.js';

// Keeps a message under the 4 MiB that the strictest SQL servers allow by default, however it is encoded.
const PART_CHARACTERS = 300_000;

/** Keeps the order. Each part is within `limit`, unless it is one item that is larger. */
export function splitBySize<T>(items: readonly T[], limit: number, sizeOf: (item: T) => number): T[][] {
  const parts: T[][] = [];
  let room = 0;
  for (const item of items) {
    const size = sizeOf(item);
    if (size > room) {
      parts.push([]);
      room = limit;
    }
    parts.at(-1)?.push(item);
    room -= size;
  }
  return parts;
}

function charactersOf(write: Write): number {
  // A timer's key is in its index entries too.
  const keySize = isIndexed(write) ? 4 * Buffer.byteLength(write.key) : write.key.length;
  return keySize + (write.value?.length ?? 0);
}

/**
 * Sends the parts in turn. Queued all at once, they would spend their deadlines waiting, and hold up every other call.
 * Once one has had no answer, the rest are not sent.
 */
export async function writeInParts(
  writes: readonly Write[],
  send: (part: Write[]) => Promise<Outcome[]>,
): Promise<Outcome[]> {
  let outcomes: Outcome[] = [];
  for (const part of splitBySize(writes, PART_CHARACTERS, charactersOf)) {
    const unknown = outcomes.find(({ status }) => status === 'unknown');
    outcomes = outcomes.concat(unknown ? part.map(() => unknown) : await send(part));
  }
  return outcomes;
}
