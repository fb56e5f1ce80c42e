// What every format must do alike. Each format's own file shows that it excludes the real tool.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { join } from 'node:path';
import { describe, test } from 'vitest';
import { connect } from '../../src/index.js';
import { interopLead, interopLock } from '../../src/interop/from-url.js';
import { memoryStore } from '../../src/testing/index.js';
import { launch, tempFolder, until } from '../servers/process.js';

const MAIN = join(import.meta.dirname, '../../dist/cli/main.js');
const ttl = '6s';
const code = (name) => ({ code: `SOLOIST_${name}` });

/** Schedules `handler`, and returns a way to run it once and get its history entry. */
export async function scheduled(handler, onTestFinished, options) {
  const cluster = await connect({ store: memoryStore(), ttl: '60s' });
  onTestFinished(() => cluster.close());
  await cluster.schedule('job', { at: '2200-01-01T00:00:00Z', ...options }, handler).ready;
  return async () => (await cluster.admin.trigger('job', { wait: true })).runs[0];
}

/**
 * `url()` is the format's interop URL. `guard(name, handler)` resolves to `[the open module, the guarded handler]`.
 * `lose(name)` ends a guard's hold behind its back. `token` matches SOLOIST_TOKEN.
 */
export function commonChecks({ url, guard, lose, token }) {
  async function hold(name, onTestFinished, options) {
    const { lock, close } = await interopLock(url(), name, { node: 'other', ttl, shutdownTimeout: 0, ...options });
    onTestFinished(close);
    return lock;
  }

  async function guarded(name, handler, onTestFinished) {
    const [opened, wrapped] = await guard(name, handler);
    onTestFinished(() => opened.close());
    return scheduled(wrapped, onTestFinished);
  }

  function soloist(onTestFinished, command, name, flags, script) {
    const args = [command, name, '--interop', url(), '--ttl', ttl, ...flags, '--', '/bin/sh', '-c', script];
    const started = launch(process.execPath, [MAIN, ...args], { cwd: tempFolder(), env: { PATH: process.env.PATH } });
    onTestFinished(() => started.stop());
    return started;
  }

  describe.concurrent('like every format', { timeout: 120_000 }, () => {
    test('a guarded job passes over a tick that the other side has, and runs the next', async (context) => {
      const { expect, onTestFinished } = context;
      const name = randomUUID();
      const seen = [];
      const work = (run) => {
        seen.push([run.job, run.valid]);
        run.report({ output: 'ran' });
      };
      const runOnce = await guarded(name, work, onTestFinished);
      const other = await hold(name, onTestFinished);
      const output = expect.stringMatching(/^Not run here: .* is held elsewhere/);
      expect(await runOnce()).toMatchObject({ outcome: 'succeeded', output });
      expect(seen).toEqual([]);
      await other.release();
      expect(await runOnce()).toMatchObject({ outcome: 'succeeded', output: 'ran' });
      expect(seen).toEqual([['job', true]]);
      expect((await hold(name, onTestFinished, { wait: 0 })).valid).toBe(true);
    });

    test('a guarded run is aborted when the hold is lost, and is no success', async ({ expect, onTestFinished }) => {
      const name = randomUUID();
      let seen;
      const work = async (run) => {
        await Promise.all([once(run.signal, 'abort'), lose(name)]);
        seen = [run.signal.reason.code, run.valid, run.remainingMs];
      };
      const runOnce = await guarded(name, work, onTestFinished);
      expect(await runOnce()).toMatchObject({ outcome: 'failed', error: expect.stringContaining('hold was lost') });
      expect(seen).toEqual(['SOLOIST_LOST', false, 0]);
    });

    test('closing gives up on a stuck leader, and does not free its hold', async ({ expect, onTestFinished }) => {
      const name = randomUUID();
      const election = await interopLead(url(), name, { ttl, shutdownTimeout: 50 });
      const term = await new Promise((resolve) => election.lead((given) => new Promise(() => resolve(given))));
      await election.close();
      expect([term.signal.reason.code, term.remainingMs]).toEqual(['SOLOIST_STOPPED', 0]);
      expect(() => election.lead(() => {})).toThrow(expect.objectContaining(code('CLOSED')));
      const next = hold(name, onTestFinished, { signal: AbortSignal.timeout(500) });
      await expect(next).rejects.toMatchObject({ name: 'TimeoutError' });
    });

    test('soloist lock is busy while soloist lead runs, and follows it', async ({ expect, onTestFinished }) => {
      const name = randomUUID();
      const leader = soloist(onTestFinished, 'lead', name, [], 'echo leading; exec sleep 60');
      await until(() => /^leading$/m.test(leader.output()), 'the leader to start', 60_000);
      const lock = (wait) =>
        soloist(onTestFinished, 'lock', name, ['--wait', wait], 'echo "token=$SOLOIST_TOKEN."; exit 3');
      expect(await lock('0').exited).toMatchObject({ code: 75 });
      const next = lock('30s');
      await leader.stop('SIGTERM');
      expect(await next.exited).toMatchObject({ code: 3 });
      await expect.poll(() => /token=(.*)\./.exec(next.output())?.[1]).toMatch(token);
    });
  });
}
