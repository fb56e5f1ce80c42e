import { describe, expect, test } from 'vitest';
import { documentedRights, startRedisTls } from '../servers/redis.js';
import { conformance } from '../support/conformance.js';
import { attempt, create, openStore } from '../support/open-store.js';
import { scenarios } from '../support/scenarios.js';
import { useServer } from '../support/server.js';

const server = useServer(startRedisTls);
conformance(server);
scenarios(server);

describe('Redis with TLS and an ACL', () => {
  async function userWithout(right) {
    const rights = documentedRights().split(' ');
    await server.command('ACL', 'SETUSER', 'less', 'reset', 'on', '>secret', ...rights.filter((r) => r !== right));
    return `redis://less:secret@127.0.0.1:${server.plainPort}`;
  }

  test('the documented rights were enough for everything above', async () => {
    expect(await server.command('ACL', 'LOG')).toEqual([]);
  });

  test('a certificate from an unknown authority is refused', async () => {
    const url = new URL(server.url);
    url.searchParams.delete('ca');
    await expect(openStore(url.href)).rejects.toThrow(/self.signed certificate/);
  });

  test.each(['+evalsha', '+hset', '~soloist:*'])('a user without %s is forbidden', async (right) => {
    await expect(openStore(await userWithout(right))).rejects.toMatchObject({ code: 'SOLOIST_FORBIDDEN' });
  });

  test.each([
    ['&soloist:*', 'channel'],
    ['+info', 'settings'],
  ])('a user without %s works, and is warned about %s', async (right, check) => {
    const store = await openStore(await userWithout(right));
    await store.watch(() => {});
    await store.announce(['locks/a']);
    expect((await store.poll()).changes).not.toBe('0');
    expect((await attempt(store, create('locks/a'))).status).toBe('applied');
    expect((await store.examine()).filter(({ level }) => level !== 'ok')).toMatchObject([{ check, level: 'warning' }]);
  });
});
