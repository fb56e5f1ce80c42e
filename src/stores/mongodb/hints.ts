// The change counter, and hints by a change stream. Each hint is a write of a `note`: BEFORE AFTER KEYS, the last as JSON.
// A single server has no change streams, so there the counter's document has a `log` of the latest announcements.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Document } from 'mongodb';
import { backoffMs, systemRuntime } from '../../base/runtime.js';
import { KEPT_BYTES, keysBetween, lineFrom, listOf } from '../announcements.js';
import type { Hint } from '../contract.js';
import { COLLECTION, type Collection } from './collection.js';

/** Past this, listeners are told to poll. */
const NOTE_CHARACTERS = 250_000;
const COUNTER = { $convert: { input: '$value', to: 'string', onError: '', onNull: '' } };
const LOG = { $cond: [{ $eq: [{ $type: '$log' }, 'string'] }, '$log', ''] };
const logFrom = (start: Document) => ({ $substrCP: [LOG, { $max: [0, start] }, 2 * KEPT_BYTES] });

/** Moves the counter if it is an announcement. A hint that a majority lacks would not be streamed, so both wait for one. */
export async function tell(collection: Collection, keys: readonly string[], to: '_changes' | '_hint'): Promise<void> {
  const value = randomUUID().slice(-12);
  const list = JSON.stringify(keys);
  const named = collection.link.replicated && list.length <= NOTE_CHARACTERS;
  const note = { $concat: [COUNTER, ` ${value} `, { $literal: named ? list : '' }] };
  const kept = logFrom({ $subtract: [{ $strLenCP: LOG }, KEPT_BYTES] });
  const log = collection.link.replicated
    ? '$$REMOVE'
    : { $concat: [kept, '\n', COUNTER, ` ${value} `, { $literal: listOf(keys) }] };
  const updates = [{ q: { _id: collection.prefix + to }, u: [{ $set: { value, note, log } }], upsert: true }];
  await collection.link.call(({ write }) => write({ update: COLLECTION, updates }));
}

export async function announcedBetween(
  collection: Collection,
  from: string,
  to: string,
): Promise<string[] | undefined> {
  const projection = { log: logFrom({ $indexOfCP: [LOG, { $literal: lineFrom(from) }] }) };
  const query = { filter: { _id: `${collection.prefix}_changes` }, projection };
  const [found] = await collection.link.call((commands) => collection.find(commands, query));
  return keysBetween(found?.log ?? '', from, to);
}

function readHint({ documentKey, fullDocument, updateDescription }: Document): Hint {
  try {
    const [, before, after, list] = /^(\w*) (\w+) (.*)$/s.exec(
      (fullDocument ?? updateDescription.updatedFields).note,
    ) as string[];
    const keys = JSON.parse(list as string);
    if (!keys.every((key: unknown) => typeof key === 'string')) return {};
    return documentKey._id.endsWith('/_changes')
      ? { keys, before: before as string, after: after as string }
      : { keys };
  } catch {
    return {};
  }
}

/** Listens until `closed` aborts. Resolves after the first try. */
export function listen(collection: Collection, closed: AbortSignal, listener: (hint: Hint) => void): Promise<void> {
  const { link, prefix } = collection;
  const pipeline = [{ $match: { 'documentKey._id': { $in: [`${prefix}_changes`, `${prefix}_hint`] } } }];
  let failures = 0;

  async function attend(listening: () => void): Promise<void> {
    const stream = await link.call(async (commands, db) => {
      const { operationTime } = await commands.hello();
      // The server answers well before the socket's time is up, so a silent link is found.
      const maxAwaitTimeMS = Math.ceil(link.timeoutMs / 2);
      return db.collection(COLLECTION).watch(pipeline, { startAtOperationTime: operationTime, maxAwaitTimeMS });
    });
    try {
      listening();
      while (!closed.aborted && !stream.closed) {
        const change = await stream.tryNext();
        failures = 0;
        if (change) listener(readHint(change));
      }
    } finally {
      stream.close().catch(() => {});
    }
  }

  async function keepListening(tried: () => void): Promise<void> {
    while (!closed.aborted) {
      await attend(() => {
        // Whatever was sent meanwhile is lost.
        if (failures > 0) listener({});
        tried();
      }).catch(tried);
      const pauseMs = backoffMs(systemRuntime, { initialMs: 50, maxMs: 2000 }, ++failures);
      await sleep(pauseMs, undefined, { signal: closed }).catch(() => {});
    }
    tried();
  }

  return new Promise((resolve) => void keepListening(resolve));
}
