// The store contract's timer index as tests. The conformance suite runs them on every store.
import { describe, expect, test } from 'vitest';
import { Dice } from '../sim/world.js';

const SET = 'x'.repeat(24);
const slot = (lane, at = 0) => ({ lane, at });
const keyOf = (name, set = SET) => `timers/${set}/${name}`;
const namesOf = (rows) => rows.map(({ key }) => key.slice(keyOf('').length));
const create = (name, to, set) => ({ key: keyOf(name, set), version: undefined, value: `of ${name.length}`, to });

/** `several(count)` opens store objects on one fresh cluster. `awkward` is names that stores tend to confuse. */
export function timerConformance({ several, applyAll, inBatches, awkward }) {
  const due = (store, lanes, until, limit = 100) => store.dueTimers({ set: SET, lanes, until, limit });
  const page = (store, query) => store.listTimers({ set: SET, prefix: '', limit: 1000, ...query });

  describe('the store contract: the timer index', () => {
    test('an unused cluster has no timers', async () => {
      const [store] = await several(1);
      expect(await store.timerSets()).toEqual(new Map());
      expect(await due(store, ['0'], 5)).toEqual({ due: [], next: Infinity });
      expect(await store.countTimers({ set: SET, lanes: ['0'], until: 5 })).toBe(0);
      expect([await page(store), await page(store, { lane: 'F', prefix: 'a' })]).toEqual([[], []]);
    });

    test('the earliest of several lanes come first, with their records and the next time', async () => {
      const [a, b] = await several(2);
      const last = 253_402_300_799_999;
      const times = { e: slot('0', 50), a: slot('1', 0), c: slot('0', 10), b: slot('1', 9), z: slot('1', last) };
      const writes = Object.entries({ ...times, otherLane: slot('2', 1) }).map(([name, to]) => create(name, to));
      const before = await a.poll();
      const stamps = await applyAll(a, [...writes, create('otherSet', slot('0', 1), 'x')]);
      const found = await due(b, ['0', '1'], 10);
      expect([namesOf(found.due), found.next]).toEqual([['a', 'b', 'c'], 50]);
      const { version, revision } = stamps[3];
      const record = { key: keyOf('b'), value: 'of 1', version, revision };
      expect(found.due[1]).toEqual({ key: keyOf('b'), slot: times.b, record });
      expect(await b.get([keyOf('b')])).toEqual([record]);
      expect(namesOf((await due(b, ['0', '1'], 50, 2)).due)).toEqual(['a', 'b']);
      expect((await due(b, ['0', '1'], 50)).next).toBe(last);
      expect(await b.countTimers({ set: SET, lanes: ['0', '1'], until: 49 })).toBe(3);
      expect(Object.fromEntries(await b.timerSets())).toEqual({ [SET]: 6, x: 1 });
      expect((await a.poll()).changes).toBe(before.changes);
    });

    test.each([
      ['one lane has them all', (index) => slot(index < 70 ? '0' : '123'[index % 3], index)],
      ['one lane has more than its share', (index) => slot(index % 8 === 0 ? '1' : index < 75 ? '0' : '2', index)],
      ['the other lanes are empty', (index) => slot('3', Math.floor(index / 50))],
      ['all are due together', (index) => slot('0123'[index % 4], 7)],
    ])('the earliest are found when %s', async (_, slotAt) => {
      const [store] = await several(1);
      const slots = Array.from({ length: 100 }, (_, index) => slotAt(index));
      await applyAll(
        store,
        slots.map((to, index) => create(`n${index}`, to)),
      );
      const found = (await due(store, [...'01234567'], 1000, 60)).due;
      expect(found.map(({ slot }) => slot.at)).toEqual(slots.slice(0, 60).map(({ at }) => at));
      expect(new Set(namesOf(found)).size).toBe(60);
    });

    test('an entry moves with its record, and only if the write applies', async () => {
      const [store] = await several(1);
      const [first, second] = [slot('0', 1), slot('1', 2)];
      const [a, b] = await applyAll(store, [create('a', first), create('b', first)]);
      const move = (name, { version }, from, to) => ({ key: keyOf(name), version, value: to && 'moved', from, to });
      await applyAll(store, [move('b', b, first, first)]);
      const outcomes = await store.write([
        create('d', slot('2')),
        move('b', b, first, undefined),
        move('a', a, first, second),
        create('c', second),
      ]);
      expect(outcomes.map(({ status }) => status)).toEqual(['applied', 'conflict', 'applied', 'applied']);
      expect(outcomes[1].current.value).toBe('moved');
      expect((await store.write([create('b', second)]))[0].status).toBe('conflict');
      await applyAll(store, [move('c', outcomes[3], second, undefined), move('d', outcomes[0], slot('2'))]);
      const slots = (await due(store, ['0', '1'], 9)).due.map((entry) => [entry.key, entry.slot]);
      expect(slots).toEqual([
        [keyOf('b'), first],
        [keyOf('a'), second],
      ]);
      await applyAll(store, [move('a', outcomes[2], second), move('b', outcomes[1].current, first)]);
      expect([await store.timerSets(), await page(store), (await due(store, ['0', '1'], 9)).due]).toEqual([
        new Map(),
        [],
        [],
      ]);
    });

    test('pages hold each name once, by prefix and by lane, whatever the names', async () => {
      const [store] = await several(1);
      const names = [
        ...awkward,
        'é'.repeat(100),
        '\ud7ff',
        '\ue000',
        '\u{10ffff}',
        '\u{10ffff}\u{10ffff}',
        '\x7f',
        '%25',
      ];
      await applyAll(store, [...names.map((name) => create(name, slot('F'))), create('job', slot('F'), 'x')]);
      await applyAll(store, [create('waits', slot('0', 7))]);
      for (const lane of [undefined, 'F']) {
        const all = lane ? names : [...names, 'waits'];
        const paged = [];
        for (let rows; rows?.length !== 0; paged.push(...namesOf(rows))) {
          rows = await page(store, { lane, after: paged.at(-1), limit: 9 });
          for (const { key, record } of rows) expect(record.key).toBe(key);
        }
        expect(paged.toSorted()).toEqual(all.toSorted());
        for (const prefix of ['job', 'job\0', '%', 'a/', '*', '\ud7ff', '\uffff', '\u{10ffff}', '\x7f', 'none']) {
          const wanted = paged.filter((name) => name.startsWith(prefix));
          expect(namesOf(await page(store, { lane, prefix }))).toEqual(wanted);
        }
        const jobs = paged.filter((name) => name.startsWith('job'));
        expect(namesOf(await page(store, { lane, prefix: 'job', after: 'a' }))).toEqual(jobs);
        expect(namesOf(await page(store, { lane, prefix: 'job', after: 'job' }))).toEqual(jobs.slice(1));
        expect(await page(store, { lane, prefix: 'job', after: 'k' })).toEqual([]);
      }
      expect(namesOf((await due(store, ['F'], 0)).due).sort()).toEqual(names.toSorted());
    });

    test('writers that race leave one entry for each timer, and the right size', async () => {
      const [reader, ...writers] = await several(4);
      const keys = Array.from({ length: Math.min(60, reader.maxBatch) }, (_, index) => keyOf(index));
      const lanes = ['0', '1', '2'];
      const race = async (store, index) => {
        const dice = new Dice(index);
        for (let round = 0; round < 6; round++) {
          const writes = (await store.get(keys)).map((record, place) => {
            const to = record && dice.chance(0.4) ? undefined : slot(dice.pick(lanes), dice.pick([1, 2, 3]));
            const from = record && JSON.parse(record.value);
            return { key: keys[place], version: record?.version, value: to && JSON.stringify(to), from, to };
          });
          const outcomes = await inBatches(store, 'write', index % 2 ? writes : writes.reverse());
          expect(outcomes.filter(({ status }) => status === 'unknown')).toEqual([]);
        }
      };
      await Promise.all(writers.map(race));
      const records = (await reader.get(keys)).filter(Boolean);
      const entries = (await due(reader, lanes, 9)).due;
      expect(entries.map((entry) => [entry.key, JSON.stringify(entry.slot)]).sort()).toEqual(
        records.map(({ key, value }) => [key, value]).sort(),
      );
      expect((await reader.timerSets()).get(SET) ?? 0).toBe(records.length);
    });
  });
}
