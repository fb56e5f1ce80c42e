// The store contract (src/stores/contract.ts) as tests. Every store passes them unchanged.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { MAX_KEY_BYTES, MAX_VALUE_BYTES } from '../../src/stores/contract.js';
import { until } from '../servers/process.js';
import { startRelay } from '../servers/relay.js';
import { givenAllBut } from './given.js';
import { attempt, create, openStore, read, remove, replace } from './open-store.js';
import { timerConformance } from './timer-conformance.js';

const LONG_TTL_MS = 30_000;
const SHORT_TTL_MS = 1000;
const AWKWARD = [
  ...['job', 'JOB', 'j\u00f3b', 'jo\u0301b', 'job ', ' job', 'job\0', 'job\0x', '\0', 'job\n', '\ufeffjob'],
  ...['a/b', 'a//b', '/', 'a%2Fb', '.', '..', 'a.b', 'a-b', 'a_b', '%', '*', '{', '}', '{}', '{a}b', 'a:b'],
  ...[`'"\\`, '__proto__', '1', '01', '任务', '🎻', '🎺', '\uffff'],
];

const range = (length, make) => Array.from({ length }, (_, index) => make(index));
const record = (key, value, { version, revision }) => ({ key, value, version, revision });
const statuses = (outcomes) => outcomes.map(({ status }) => status);
const byKey = (records) => new Map(records.map((found) => [found.key, found]));
const newSession = (node = 'node') => ({ id: randomUUID(), node });
const sessionIds = async (store) => (await store.listSessions()).map(({ id }) => id).sort();

async function inBatches(store, method, items) {
  const results = [];
  for (let at = 0; at < items.length; at += store.maxBatch) {
    results.push(...(await store[method](items.slice(at, at + store.maxBatch))));
  }
  return results;
}

async function applyAll(store, writes) {
  const outcomes = await inBatches(store, 'write', writes);
  expect(outcomes.filter(({ status }) => status !== 'applied')).toEqual([]);
  expect(outcomes).toHaveLength(writes.length);
  return outcomes;
}
const apply = async (store, write) => (await applyAll(store, [write]))[0];

/**
 * `server` is read lazily: `url` or `provider()`, `port` with `urlVia(relayPort)`, and `wipe()` to lose all data while
 * running. `lacks` names what a deployment has not got, of hints, relay, wipe, examine and sockets. It is stated and
 * not detected, so that a store which loses one of them fails.
 */
export function conformance(server, { lacks = [] } = {}) {
  const given = givenAllBut(lacks);

  /** Returns a function that opens store objects on one fresh cluster, closed when the test ends. */
  function fresh() {
    const cluster = `conformance-${randomUUID()}`;
    return ({ url, ...options } = {}) => openStore(url ?? server.provider?.() ?? server.url, { cluster, ...options });
  }
  const several = (count, open = fresh()) => Promise.all(range(count, () => open()));

  timerConformance({ several, applyAll, inBatches, awkward: AWKWARD });

  describe('the store contract: opening', () => {
    test('ten nodes open a cluster at once, and all see each other', async () => {
      const stores = await several(10);
      const sessions = stores.map(() => newSession());
      await Promise.all(stores.map((store, index) => store.openSession(sessions[index], LONG_TTL_MS)));
      await expect.poll(() => sessionIds(stores[0])).toEqual(sessions.map(({ id }) => id).sort());
    });

    test('an onlooker finds nothing in an unused cluster, and everything in a used one', async () => {
      const open = fresh();
      const look = () =>
        open({ create: false }).then(
          (store) => store.list('jobs'),
          ({ code }) => code,
        );
      const first = await look();
      // Where clusters share their tables, nothing is missing for an unused one.
      expect(['SOLOIST_NOT_FOUND', []]).toContainEqual(first);
      expect(await look()).toEqual(first);
      const store = await open();
      await store.openSession(newSession(), LONG_TTL_MS);
      const stamp = await apply(store, create('jobs/a'));
      expect(await look()).toEqual([record('jobs/a', 'v', stamp)]);
      await apply(await open({ create: false }), replace('jobs/a', stamp));
    });

    test('clusters with nearly the same name never meet', async () => {
      const base = randomUUID();
      const long = 'é'.repeat(81);
      const names = ['a', 'A', 'a ', 'a\0', 'a/jobs', 'a}:{', `${long}/1`, `${long}/2`].map((end) => base + end);
      const stores = await Promise.all(names.map((cluster) => fresh()({ cluster })));
      const session = newSession();
      await stores[0].openSession(session, LONG_TTL_MS);
      const quiet = await stores[1].poll();
      await stores[0].announce(['jobs/a']);
      const stamps = await Promise.all(stores.map((store, index) => apply(store, create('jobs/a', `${index}`))));
      for (const [index, store] of stores.entries()) {
        expect(await store.list('jobs')).toEqual([record('jobs/a', `${index}`, stamps[index])]);
        await expect.poll(() => sessionIds(store)).toEqual(index === 0 ? [session.id] : []);
      }
      expect(await stores[1].poll()).toEqual(quiet);
    });

    test('the clock is in milliseconds since the epoch, and never ahead', async () => {
      const [store] = await several(1);
      // The server runs on this host, so the two clocks are one.
      const before = Date.now();
      const now = await store.now();
      expect(now).toBeLessThanOrEqual(Date.now() + 1);
      expect(now).toBeGreaterThanOrEqual(before - store.clockResolutionMs - 1);
    });

    given('examine')('examining finds no problem and changes nothing', async () => {
      const [store] = await several(1);
      const before = await store.poll();
      expect((await store.examine()).filter(({ level }) => level === 'problem')).toEqual([]);
      expect(await store.poll()).toEqual(before);
    });

    given('sockets')('closing frees every socket', async () => {
      const sockets = () => process.getActiveResourcesInfo().filter((kind) => /TCPSocket|TLS/.test(kind)).length;
      const before = sockets();
      const [store] = await several(1);
      await store.openSession(newSession(), LONG_TTL_MS);
      await store.watch?.(() => {});
      await apply(store, create('jobs/a'));
      await store.close();
      await expect.poll(sockets).toBeLessThanOrEqual(before);
    });
  });

  describe('the store contract: records', () => {
    test('a create, a replace and a delete are seen at once by others', async () => {
      const [a, b] = await several(2);
      expect(await read(b, 'roles/r')).toBeUndefined();
      const first = await apply(a, { ...create('roles/r', 'one'), label: 'Nöde/1 🎻' });
      expect(await read(b, 'roles/r')).toEqual(record('roles/r', 'one', first));
      const second = await apply(b, replace('roles/r', first, 'two'));
      expect(await a.list('roles')).toEqual([record('roles/r', 'two', second)]);
      await apply(a, remove('roles/r', second));
      expect(await read(b, 'roles/r')).toBeUndefined();
      expect(await b.list('roles')).toEqual([]);
    });

    test('a refused write changes nothing, and tells what is there', async () => {
      const [store] = await several(1);
      const first = await apply(store, create('locks/a', 'same'));
      const second = await apply(store, replace('locks/a', first, 'same'));
      expect(second.version).not.toBe(first.version);
      const current = record('locks/a', 'same', second);
      for (const write of [create('locks/a'), replace('locks/a', first), remove('locks/a', first)]) {
        expect(await attempt(store, write)).toEqual({ status: 'conflict', current });
      }
      expect(await read(store, 'locks/a')).toEqual(current);
    });

    test('a stale version never applies, after a delete or after a new create', async () => {
      const [a, b] = await several(2);
      const old = [await apply(a, create('locks/a'))];
      old.push(await apply(a, replace('locks/a', old[0])));
      await apply(b, remove('locks/a', await read(b, 'locks/a')));
      const refusesAll = async (current) => {
        for (const write of old.flatMap((stamp) => [replace('locks/a', stamp), remove('locks/a', stamp)])) {
          expect(await attempt(a, write)).toEqual({ status: 'conflict', current });
        }
        expect(await read(b, 'locks/a')).toEqual(current);
      };
      await refusesAll(undefined);
      const again = await apply(b, create('locks/a'));
      expect(again.revision).toBeGreaterThan(old[1].revision);
      await refusesAll(record('locks/a', 'v', again));
      await refusesAll(record('locks/a', 'w', await apply(b, replace('locks/a', again))));
    });

    test('the writes of a batch are independent, and answered in order', async () => {
      const [store] = await several(1);
      const [a, b, c, d] = await applyAll(
        store,
        [...'abcd'].map((name) => create(`jobs/${name}`)),
      );
      const newer = await apply(store, replace('jobs/b', b));
      const outcomes = await inBatches(store, 'write', [
        create('jobs/z', 'new'),
        create('jobs/d'),
        remove('jobs/c', c),
        replace('jobs/b', b),
        replace('jobs/a', a),
      ]);
      expect(statuses(outcomes)).toEqual(['applied', 'conflict', 'applied', 'conflict', 'applied']);
      expect([outcomes[1].current, outcomes[3].current]).toEqual([
        record('jobs/d', 'v', d),
        record('jobs/b', 'w', newer),
      ]);
      expect(await inBatches(store, 'get', ['jobs/z', 'jobs/c', 'jobs/a'])).toEqual([
        record('jobs/z', 'new', outcomes[0]),
        undefined,
        record('jobs/a', 'w', outcomes[4]),
      ]);
    });

    test('a batch may mix kinds in any order, and its conflicts keep their places', async () => {
      const [store] = await several(1);
      const [job, role] = await applyAll(store, [create('jobs/b', 'job'), create('roles/a', 'role')]);
      const keys = ['jobs/a', 'jobs/b', 'job/a', 'roles/b', 'roles/a', 'jobs/c'];
      const outcomes = await inBatches(
        store,
        'write',
        keys.map((key) => create(key, key)),
      );
      expect(statuses(outcomes)).toEqual(['applied', 'conflict', 'applied', 'applied', 'conflict', 'applied']);
      expect([outcomes[1].current, outcomes[4].current]).toEqual([
        record('jobs/b', 'job', job),
        record('roles/a', 'role', role),
      ]);
      const values = (await inBatches(store, 'get', keys)).map(({ value }) => value);
      expect(values).toEqual(['jobs/a', 'job', 'job/a', 'roles/b', 'role', 'jobs/c']);
    });

    test('of racing creates, replaces and deletes, exactly one applies to each key', async () => {
      const stores = await several(4);
      const keys = range(Math.min(8, stores[0].maxBatch), (index) => `locks/${index}`);
      const race = async (make) => {
        // Opposite orders, which deadlock a store that locks rows as they come.
        const orders = stores.map((_, index) => (index % 2 ? keys.toReversed() : keys));
        const results = await Promise.all(
          stores.map((store, at) => store.write(orders[at].map((key) => make(key, at)))),
        );
        for (const key of keys) {
          const outcomes = results.map((outcomes, at) => outcomes[orders[at].indexOf(key)]);
          expect(statuses(outcomes).sort()).toEqual(['applied', 'conflict', 'conflict', 'conflict']);
          const winner = statuses(outcomes).indexOf('applied');
          const { value } = make(key, winner);
          const current = value && record(key, value, outcomes[winner]);
          expect(await read(stores[0], key)).toEqual(current);
          for (const loser of outcomes.toSpliced(winner, 1)) expect(loser.current).toEqual(current);
        }
        return byKey(await stores[0].list('locks'));
      };
      for (let round = 0; round < 3; round++) {
        const created = await race((key, at) => create(key, `by ${at}`));
        const replaced = await race((key, at) => replace(key, created.get(key), `again by ${at}`));
        await race((key) => remove(key, replaced.get(key)));
      }
    });

    test('revisions rise while several nodes create and delete one key', async () => {
      const revisions = [];
      let holders = 0;
      const contend = async (store) => {
        for (let tries = 0; tries < 2000 && revisions.length < 80; tries++) {
          const created = await attempt(store, create('locks/hot'));
          if (created.status === 'conflict') continue;
          expect([created.status, ++holders]).toEqual(['applied', 1]);
          const replaced = await apply(store, replace('locks/hot', created));
          revisions.push(created.revision, replaced.revision);
          holders--;
          await apply(store, remove('locks/hot', replaced));
        }
      };
      await Promise.all((await several(4)).map(contend));
      expect(revisions.length).toBeGreaterThanOrEqual(80);
      expect(revisions.every(Number.isSafeInteger)).toBe(true);
      expect(revisions).toEqual([...new Set(revisions)].sort((a, b) => a - b));
    });

    test('full batches apply, and a long list has each record once', async () => {
      const [a, b] = await several(2);
      const keys = range(Math.max(1030, a.maxBatch + 1), (index) => `jobs/${index}`);
      const stamps = await applyAll(
        a,
        keys.map((key) => create(key, key)),
      );
      const records = keys.map((key, index) => record(key, key, stamps[index]));
      const batch = records.slice(0, a.maxBatch);
      expect(await b.get(batch.map(({ key }) => key))).toEqual(batch);
      const listed = await b.list('jobs');
      expect(listed).toHaveLength(keys.length);
      expect(byKey(listed)).toEqual(byKey(records));

      const [during] = await Promise.all([
        b.list('jobs'),
        applyAll(
          a,
          batch.map((found) => replace(found.key, found)),
        ),
      ]);
      expect(during.map(({ key }) => key).sort()).toEqual(keys.toSorted());
      const refusals = await b.write(batch.map((found) => remove(found.key, found)));
      expect(refusals.map(({ current }) => current?.value)).toEqual(batch.map(() => 'w'));
      await applyAll(
        b,
        refusals.map(({ current }) => remove(current.key, current)),
      );
      expect(await a.list('jobs')).toHaveLength(keys.length - batch.length);
    });

    test('a list holds one kind, whatever the others begin with', async () => {
      const [store] = await several(1);
      const keys = ['job/a', 'jobs/a', 'jobs/job/a', 'jobsx/a', 'sessions/a'];
      await applyAll(
        store,
        keys.map((key) => create(key)),
      );
      const listed = async (kind) => (await store.list(kind)).map(({ key }) => key).sort();
      expect(await listed('job')).toEqual(['job/a']);
      expect(await listed('jobs')).toEqual(['jobs/a', 'jobs/job/a']);
      expect(await listed('locks')).toEqual([]);
      expect(await store.listSessions()).toEqual([]);
    });

    test('different names stay different, and names and values come back as written', async () => {
      const [a, b] = await several(2);
      const longest = ['x', '\0', '%', 'é'].flatMap((filler) => {
        const start = filler.repeat((MAX_KEY_BYTES - 'locks/-1'.length) / Buffer.byteLength(filler));
        return [`${start}-1`, `${start}-2`];
      });
      const writes = [...AWKWARD, ...longest].map((name) => create(`locks/${name}`, name.replaceAll('\0', 'NUL')));
      const stamps = await applyAll(a, writes);
      const records = writes.map(({ key, value }, index) => record(key, value, stamps[index]));
      expect(
        await inBatches(
          b,
          'get',
          records.map(({ key }) => key),
        ),
      ).toEqual(records);
      expect(byKey(await b.list('locks'))).toEqual(byKey(records));
      expect((await inBatches(b, 'write', writes)).map(({ current }) => current)).toEqual(records);
      await applyAll(
        b,
        records.map((found) => remove(found.key, found)),
      );
      expect(await a.list('locks')).toEqual([]);
    });

    test('control characters at the ends of names and values do not join or split a batch', async () => {
      const [store] = await several(1);
      const texts = ['\x1f', 'a\x1f', '\x1fb', 'a\x1fb', '\x1f\x1f', '\x1e', '\t', ',', 'NULL', '{}'];
      const writes = texts.map((text) => create(`locks/${text}`, text));
      const stamps = await applyAll(store, writes);
      const keys = writes.map(({ key }) => key);
      expect(await inBatches(store, 'get', keys)).toEqual(keys.map((key, at) => record(key, texts[at], stamps[at])));
    });

    test('a batch of the largest values is written, read, listed and refused whole', async () => {
      const [a, b] = await several(2);
      const writes = ['x', '"', '\\', "'", '\x01', '<', 'é', '🎻'].map((filler, index) =>
        create(`history/${index}`, filler.repeat(MAX_VALUE_BYTES / Buffer.byteLength(filler))),
      );
      await applyAll(a, writes);
      // Compared here, so that a failure does not print megabytes.
      const intact = (records) => writes.map(({ key, value }) => byKey(records).get(key)?.value === value);
      const all = writes.map(() => true);
      expect(
        intact(
          await inBatches(
            b,
            'get',
            writes.map(({ key }) => key),
          ),
        ),
      ).toEqual(all);
      expect(intact(await b.list('history'))).toEqual(all);
      expect(intact((await inBatches(b, 'write', writes)).map(({ current }) => current))).toEqual(all);
    });
  });

  describe('the store contract: sessions', () => {
    test('a live session is listed, renews, and cannot be declared dead', async () => {
      const [owner, other] = await several(2);
      const session = { id: `0-${randomUUID()}-z`, node: `Nöde\0 "a"/{b}: %🎻${'é'.repeat(88)} ` };
      expect(await owner.openSession(session, LONG_TTL_MS)).toBeGreaterThan(0);
      await expect.poll(() => other.listSessions()).toEqual([{ ...session, expired: false }]);
      expect(await other.declareDead(session.id)).toBe(false);
      expect((await other.poll()).expired).toEqual([]);
      const renewals = [await owner.renewSession(session.id), await owner.renewSession(session.id)];
      expect(renewals).toEqual([true, true]);
    });

    test('a session that was just opened is not dead to someone who has not seen it', async () => {
      const [owner, other] = await several(2);
      await other.watch?.(() => {});
      await other.poll();
      const session = newSession();
      expect(await other.listSessions()).toEqual([]);
      await owner.openSession(session, LONG_TTL_MS);
      expect(await other.declareDead(session.id)).toBe(false);
    });

    test('a session can be closed by a store object that did not open it', async () => {
      const [a, b] = await several(2);
      const session = newSession();
      await a.openSession(session, LONG_TTL_MS);
      await b.closeSession(session.id);
      expect([await b.declareDead(session.id), await a.renewSession(session.id)]).toEqual([true, false]);
    });

    test('a closed session is gone for good, and leaves its namesake and the records alone', async () => {
      const [a, b] = await several(2);
      const [closed, kept] = [newSession(), newSession()];
      await a.openSession(closed, LONG_TTL_MS);
      await b.openSession(kept, LONG_TTL_MS);
      const stamp = await apply(a, create('roles/r'));
      await a.closeSession(closed.id);
      await a.closeSession(closed.id);
      expect(await b.declareDead(closed.id)).toBe(true);
      expect(await a.renewSession(closed.id)).toBe(false);
      await expect.poll(() => sessionIds(b)).toEqual([kept.id]);
      expect(await b.declareDead(randomUUID())).toBe(true);
      expect(await read(a, 'roles/r')).toEqual(record('roles/r', 'v', stamp));
      const next = newSession();
      await a.openSession(next, LONG_TTL_MS);
      expect(await a.renewSession(next.id)).toBe(true);
    });

    /**
     * A session that was renewed a third of the way into its ttl. A refusal within the ttl fails the test. One that
     * comes later is the store's right, after a stall of the host, and shows nothing, so a longer session is used.
     */
    async function renewedSession(open, onlooker, askedMs = SHORT_TTL_MS) {
      const [owner, session] = [await open(), newSession()];
      const openedAt = performance.now();
      const ttlMs = await owner.openSession(session, askedMs);
      await onlooker.poll();
      await sleep(ttlMs / 3);
      const renewedAt = performance.now();
      if (await owner.renewSession(session.id)) return { owner, session, ttlMs, renewedAt };
      expect(performance.now() - openedAt, 'the age of a session that was refused').toBeGreaterThanOrEqual(ttlMs);
      await owner.closeSession(session.id);
      return renewedSession(open, onlooker, 2 * askedMs);
    }

    test('a session outlives its last renewal by the ttl granted, then expires', async () => {
      const open = fresh();
      const other = await open();
      const { owner, session, ttlMs, renewedAt } = await renewedSession(open, other);
      await owner.close();
      const lapsed = async () => (await other.listSessions()).every(({ expired }) => expired);
      await until(lapsed, 'the session to expire');
      expect(performance.now() - renewedAt).toBeGreaterThanOrEqual(ttlMs - 2);
      await until(async () => (await other.poll()).expired.includes(session.id) || !(await sessionIds(other)).length);
      const newcomer = await open();
      await until(() => newcomer.declareDead(session.id), 'a newcomer to declare it dead');
      expect(await other.declareDead(session.id)).toBe(true);
      await expect.poll(() => other.listSessions()).toEqual([]);
      await expect.poll(async () => (await other.poll()).expired).toEqual([]);
    });

    test('a renewal and a declaration of death never both win', async () => {
      const open = fresh();
      const other = await open();
      const race = async (owner, index) => {
        const session = newSession();
        const ttlMs = await owner.openSession(session, SHORT_TTL_MS);
        await other.declareDead(session.id);
        await sleep(ttlMs + index * 20);
        // ZooKeeper hangs up as it expires a session, so a renewal at that moment has no answer.
        const renew = async () => (await until(async () => [await owner.renewSession(session.id)]))[0];
        const sentAt = performance.now();
        const [renewed, dead] = await Promise.all([
          sleep(index % 2).then(renew),
          sleep(1 - (index % 2)).then(() => other.declareDead(session.id)),
        ]);
        if (renewed && dead) expect(performance.now() - sentAt).toBeGreaterThanOrEqual(ttlMs);
        if (dead || !renewed) expect(await renew()).toBe(false);
        else if (await other.declareDead(session.id)) expect(performance.now() - sentAt).toBeGreaterThanOrEqual(ttlMs);
      };
      await Promise.all((await several(6, open)).map(race));
    });

    test('the sessions mark follows the set of sessions, and not their renewals', async () => {
      const [a, b, observer] = await several(3);
      const [first, second] = [newSession(), newSession()];
      const mark = async () => (await observer.poll()).sessions;
      const empty = await mark();
      await a.openSession(first, LONG_TTL_MS);
      await expect.poll(mark).not.toBe(empty);
      const one = await mark();
      await a.renewSession(first.id);
      expect(await mark()).toBe(one);
      await a.closeSession(first.id);
      await b.openSession(second, LONG_TTL_MS);
      await expect.poll(() => sessionIds(observer)).toEqual([second.id]);
      const swapped = await mark();
      expect([empty, one]).not.toContain(swapped);
      await b.closeSession(second.id);
      await expect.poll(mark).not.toBe(swapped);
    });

    given('wipe')('after all data is lost, the old session is gone and a new one works', async () => {
      const [store] = await several(1);
      const lost = newSession();
      await store.openSession(lost, LONG_TTL_MS);
      const old = await apply(store, create('locks/a'));
      await server.wipe();
      expect(await until(async () => [await store.renewSession(lost.id)])).toEqual([false]);
      await until(() => store.openSession(newSession(), LONG_TTL_MS));
      // Records may travel on another connection, made while the server was still starting.
      await until(() => store.list('locks'));
      await apply(store, create('locks/a'));
      expect((await attempt(store, remove('locks/a', old))).status).toBe('conflict');
    });
  });

  describe('the store contract: changes and hints', () => {
    test('the change counter moves with each announcement, and rests between them', async () => {
      const [a, b] = await several(2);
      const changes = async () => (await b.poll()).changes;
      const seen = [await changes()];
      for (const keys of [['roles/a'], ['roles/a'], []]) {
        await a.announce(keys);
        await until(async () => !seen.includes(await changes()), 'the counter to move');
        seen.push(await changes());
      }
      expect(await changes()).toBe(seen.at(-1));
      await Promise.all([a.announce(['roles/a']), b.announce(['roles/b']), a.announce(['roles/c'])]);
      await expect.poll(changes).not.toBe(seen.at(-1));
    });

    test('hints are offered whole, or not at all', async () => {
      const [store] = await several(1);
      expect([typeof store.hint, typeof store.watch]).toEqual(
        Array(2).fill(lacks.includes('hints') ? 'undefined' : 'function'),
      );
    });

    if (lacks.includes('hints')) {
      /** Resolves to the counter after the announcement. */
      const announce = (store, keys) => store.announce(keys).then(async () => (await store.poll()).changes);

      test('without hints, the store names the keys that were announced between two polls', async () => {
        const [a, b] = await several(2);
        const stranger = await fresh()();
        const awkward = AWKWARD.map((name) => `locks/${name}`);
        const marks = [(await b.poll()).changes];
        for (const keys of [['roles/a'], awkward, ['roles/b']]) {
          await stranger.announce(['locks/foreign']);
          marks.push(await announce(a, keys));
        }
        expect(await b.announcedBetween(marks[0], marks[2])).toEqual(['roles/a', ...awkward]);
        expect(await b.announcedBetween(marks[2], marks[3])).toEqual(['roles/b']);
        expect(await b.announcedBetween(marks[3], marks[1])).toBeUndefined();
      });

      test('announcements that race with each other and with writes are all named', async () => {
        const stores = await several(4);
        const from = (await stores[0].poll()).changes;
        const keys = range(60, (index) => `locks/${index}`);
        await Promise.all(
          keys.map(async (key, index) => {
            const store = stores[index % stores.length];
            await Promise.all([
              store.announce([key]),
              apply(store, create(key)).then((made) => apply(store, remove(key, made))),
            ]);
          }),
        );
        const named = await stores[0].announcedBetween(from, (await stores[0].poll()).changes);
        expect(named?.sort()).toEqual(keys.sort());
      });

      test('no keys are named across an announcement of none or of too many, or from too far back', async () => {
        const [store] = await several(1);
        const long = (count) => range(count, (index) => `roles/${'x'.repeat(200)}${index}`);
        for (const lists of [[[]], [long(1500)], range(6, () => long(30))]) {
          const marks = [await announce(store, ['roles/a'])];
          for (const keys of [...lists, ['roles/b']]) marks.push(await announce(store, keys));
          expect(await store.announcedBetween(marks[0], marks.at(-1))).toBeUndefined();
          expect(await store.announcedBetween(marks.at(-2), marks.at(-1))).toEqual(['roles/b']);
        }
      });
    }

    /** `hears(keys, send)` repeats `send` until the watcher has been told of all those keys, or told to poll. */
    async function listen(store) {
      const hints = [];
      await store.watch((hint) => hints.push(hint));
      const hears = async (keys, send) => {
        const from = hints.length;
        const heard = () => {
          const named = new Set(hints.slice(from).flatMap((hint) => hint.keys ?? keys));
          return keys.every((key) => named.has(key));
        };
        await until(() => send(keys).then(() => until(heard, 'a hint', 1000)), 'a hint');
      };
      return { hints, hears };
    }

    given('hints')('hints reach every watcher of the cluster, for any keys, and no one else', async () => {
      const [a, b] = await several(2);
      const stranger = await fresh()();
      const watchers = [await listen(a), await listen(b)];
      const awkward = AWKWARD.map((name) => `locks/${name}`);
      const many = range(1500, (index) => `roles/${'x'.repeat(200)}${index}`);
      await stranger.announce(['locks/foreign']);
      for (const { hears, hints } of watchers) {
        await hears(awkward, (keys) => a.hint(keys));
        await hears(many, (keys) => a.announce(keys));
        expect(hints.flatMap(({ keys }) => keys ?? [])).not.toContain('locks/foreign');
        for (const { keys, after } of hints) if (after !== undefined) expect(keys).toHaveLength(many.length);
      }
    });

    given('hints')('a write sends its hints if the store says so, and leaves the counter alone', async () => {
      const [a, b] = await several(2);
      const { hears } = await listen(b);
      const { changes } = await b.poll();
      let made = 0;
      await hears(['to/someone/locks/a', 'jobs/\0"'], async ([first, second]) => {
        const writes = [[first], undefined, [second]].map((hints) => ({ ...create(`locks/${made++}`, 'v'), hints }));
        await applyAll(a, writes);
        if (!a.hintsInWrites) await a.hint([first, second]);
      });
      expect(await b.list('locks')).toHaveLength(made);
      if (a.hintsInWrites) expect((await b.poll()).changes).toBe(changes);
    });

    given('hints')('a hint that carries the counter carries what polling sees', async ({ skip }) => {
      const [a, b] = await several(2);
      const { hints, hears } = await listen(b);
      const marks = [(await b.poll()).changes];
      await hears(['roles/a', 'roles/b'], async (keys) => {
        await a.announce(keys);
        await until(async () => (await b.poll()).changes !== marks.at(-1));
        marks.push((await b.poll()).changes);
      });
      const counted = hints.filter(({ after }) => after !== undefined);
      skip(counted.length === 0, 'no hint carried the counter');
      for (const hint of counted) {
        expect(hint).toEqual({
          keys: ['roles/a', 'roles/b'],
          before: marks[marks.indexOf(hint.after) - 1],
          after: hint.after,
        });
      }
    });

    given('hints', 'relay')('a watcher listens again after its connection is closed', async () => {
      const { direct, store, relay } = await viaRelay();
      const { hears } = await listen(store);
      await hears(['locks/a'], (keys) => direct.announce(keys));
      relay.reset();
      await hears(['locks/b'], (keys) => direct.announce(keys));
    });
  });

  async function viaRelay() {
    const relay = await startRelay(server.port);
    onTestFinished(() => relay.stop());
    const open = fresh();
    const direct = await open();
    const openVia = (timeoutMs = 1000) => open({ url: server.urlVia(relay.port), timeoutMs });
    return { direct, relay, openVia, store: await until(openVia, 'the store to open') };
  }

  describe('the store contract: a broken link', () => {
    const UNREACHABLE = { code: 'SOLOIST_UNREACHABLE' };
    let probes = 0;
    const recovery = (store) =>
      until(async () => (await attempt(store, create(`meta/${probes++}`))).status === 'applied', 'a write to apply');

    given('relay')('every call settles while the server is silent, and later calls reconnect', async () => {
      const { direct, store, relay, openVia } = await viaRelay();
      const opened = async () => {
        const session = newSession();
        await store.openSession(session, LONG_TTL_MS);
        return session.id;
      };
      const id = await until(opened);
      const stamp = await apply(direct, create('locks/a'));
      relay.cut();
      const calls = [store.now(), store.get(['locks/a']), store.list('locks'), store.announce(['locks/a'])];
      calls.push(store.renewSession(id), store.declareDead(randomUUID()), opened(), openVia(300));
      const [outcome, settled] = await Promise.all([
        attempt(store, create('locks/b')),
        Promise.allSettled(calls),
        // These may be answered from what a watch has seen, but must not hang.
        Promise.allSettled([store.poll(), store.listSessions(), store.watch?.(() => {})]),
      ]);
      expect(outcome).toMatchObject({ status: 'unknown', error: UNREACHABLE });
      expect(settled.map(({ reason }) => reason?.code)).toEqual(calls.map(() => UNREACHABLE.code));
      relay.heal();
      await recovery(store);
      expect(await until(() => read(store, 'locks/a'))).toEqual(record('locks/a', 'v', stamp));
      await until(async () => store.renewSession(await opened()), 'a new session to renew');
      relay.cut();
      await store.close();
    });

    given('relay')('a write whose reply is lost is unknown, and is not sent again', async ({ skip }) => {
      const { direct, store, relay } = await viaRelay();
      // The first record of a kind can take several round trips, of which only the first would be sent.
      await apply(direct, create('locks/first'));
      await recovery(store);
      relay.dropReplies();
      let outcome;
      const writing = attempt(store, create('locks/a')).then((result) => {
        outcome = result;
      });
      // A store that needs an answer before it writes never gets as far as writing.
      await until(async () => outcome ?? (await read(direct, 'locks/a')));
      const landed = await read(direct, 'locks/a');
      if (landed) await apply(direct, remove('locks/a', landed));
      relay.heal();
      relay.reset();
      await writing;
      expect(outcome).toMatchObject({ status: 'unknown', error: UNREACHABLE });
      await recovery(store);
      skip(!landed, 'the write never landed, so there was none to send again');
      expect(await read(direct, 'locks/a')).toBeUndefined();
    });

    given('relay')('a write that arrives late is still conditional', async () => {
      const { direct, store, relay } = await viaRelay();
      const first = await apply(direct, create('locks/a'));
      await recovery(store);
      relay.holdRequests();
      expect((await attempt(store, replace('locks/a', first, 'late'))).status).toBe('unknown');
      await apply(direct, remove('locks/a', first));
      const second = await apply(direct, create('locks/a'));
      relay.heal();
      await recovery(store);
      expect(await read(direct, 'locks/a')).toEqual(record('locks/a', 'v', second));
    });
  });
}
