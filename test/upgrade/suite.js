import { describe, test } from 'vitest';
import { STORES } from '../chaos/stores.js';
import { useServer } from '../support/server.js';
import { timersBesideRelease } from '../timers/beside-release.js';
import { announcementsBesideRelease } from './announcements.js';
import { layoutsOf } from './raw.js';
import { current, released } from './release.js';
import { rollsAndRollsBack } from './roll.js';
import { shardsBesideRelease } from './shards.js';
import { sharingBesideRelease } from './sharing.js';
import { opensFixture, opensWhatWasWritten } from './stored.js';

export function upgrades(store) {
  const [old, next] = [released(), current()];
  describe(`upgrades on ${store}`, { timeout: 600_000 }, () => {
    const server = useServer(STORES[store]);
    // The fixtures come first, as those of the SQL stores create the tables.
    describe.each(layoutsOf(store))('%s', (layout) => {
      test('opens the frozen data of format 1', () => opensFixture(layout, server));
      test('opens what the release wrote', () => opensWhatWasWritten(layout, server, old, next));
      test('the release opens what this build wrote', () => opensWhatWasWritten(layout, server, next, old));
    });
    test('the release neither harms timers nor is harmed', () => timersBesideRelease(server, old, next));
    test('what the release announces is heard', () => announcementsBesideRelease(server, old, next));
    test('the release waits for permits and readers', () => sharingBesideRelease(server, old, next));
    test('the release neither harms shards and once nor is harmed', () => shardsBesideRelease(server, old, next));
    test('a working fleet rolls to this build and back', () => rollsAndRollsBack(store, server));
  });
}
