// Rights, credentials, and what kubectl shows.
import { readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { VERBS } from '../../../src/stores/kubernetes/resources.js';
import { tempFolder } from '../../servers/process.js';
import { attempt, create, openStore, read, remove, replace } from '../../support/open-store.js';
import { useProxy } from './through-proxy.js';

export function access(server) {
  describe('rights and credentials', () => {
    test('kubectl shows who leads a role, and no one once it is released', async () => {
      const store = await openStore(server.url, { cluster: 'Billing' });
      const held = await attempt(store, { ...create('roles/Daily reports'), label: 'pod-a' });
      const table = () => server.kubectl('get', 'leases', '-n', server.namespace, '-l', 'soloist/kind=roles');
      expect(await table()).toMatch(/^soloist-billing-roles-daily-reports-\w+ +pod-a +\d+s$/m);
      await attempt(store, replace('roles/Daily reports', held));
      expect(await table()).toMatch(/^soloist-billing-roles-daily-reports-\w+ +\d+s$/m);
    });

    test('a ConfigMap names its holder in its data', async () => {
      const store = await openStore(server.configmap.url);
      const held = await attempt(store, { ...create('shown/r'), label: 'pod-a' });
      const path = `${server.configmap.objectsPath}?labelSelector=soloist/kind=shown`;
      const data = async () => (await server.call('GET', path)).items.map((item) => item.data);
      expect(await data()).toEqual([{ holder: 'pod-a' }]);
      await attempt(store, replace('shown/r', held));
      expect(await data()).toEqual([undefined]);
    });

    test.each(VERBS)('the manifest needs %s, and its absence is named', async (verb) => {
      const edit = (role) => role.rules[0].verbs.splice(role.rules[0].verbs.indexOf(verb), 1);
      const { url, urlVia } = await server.account(`without-${verb}`, { edit });
      if (verb === 'watch') {
        const proxy = await useProxy(server);
        const store = await openStore(urlVia(proxy.port));
        await store.watch(() => {});
        await expect.poll(() => proxy.sent('watch')[0]?.status).toBe(403);
        const message = expect.stringMatching(/not watch .*leases/);
        return expect(await store.examine()).toEqual([{ check: 'rights', level: 'warning', message }]);
      }
      const useEveryVerb = async () => {
        const store = await openStore(url);
        const apply = async (write) => {
          const outcome = await attempt(store, write);
          if (outcome.error) throw outcome.error;
          return outcome;
        };
        await apply(remove('locks/a', await apply(replace('locks/a', await apply(create('locks/a'))))));
        await store.poll();
      };
      await expect(useEveryVerb()).rejects.toMatchObject({
        code: 'SOLOIST_FORBIDDEN',
        message: expect.stringContaining(`403 to ${verb} leases`),
        remedy: expect.stringContaining(`soloist rbac --namespace without-${verb} --resource lease`),
      });
    });

    test("each mode's account is refused the other's objects", async () => {
      await expect(openStore(`${server.url}&resource=configmap`)).rejects.toThrow('403 to get configmaps');
      await expect(openStore(server.configmap.url.replace('=configmap', '=lease'))).rejects.toThrow(
        '403 to get leases',
      );
    });

    test('a wrong token is refused, and not repeated', async () => {
      const url = `kubernetes://leases?kubeconfig=${server.kubeconfig({ token: 'hunter2' })}`;
      const error = await openStore(url).catch((caught) => caught);
      expect(error.code).toBe('SOLOIST_FORBIDDEN');
      expect(inspect(error, { depth: 9 })).not.toContain('hunter2');
    });

    test('a missing namespace is named', async () => {
      const opening = openStore(`kubernetes://nowhere?kubeconfig=${server.kubeconfig()}`);
      await expect(opening).rejects.toMatchObject({
        code: 'SOLOIST_CONFIG',
        message: expect.stringContaining(`"nowhere"`),
      });
    });

    test("KUBECONFIG is used, with its context's namespace", async () => {
      onTestFinished(() => vi.unstubAllEnvs());
      vi.stubEnv('KUBECONFIG', server.kubeconfig({ token: server.token, namespace: server.namespace }));
      const store = await openStore('kubernetes://');
      expect(store.description).toBe(`kubernetes://leases (leases on 127.0.0.1:${server.port})`);
    });

    test("in a pod, the namespace is the pod's and a rotated token is used at once", async () => {
      const proxy = await useProxy(server);
      const { token, namespace } = server;
      const folder = tempFolder({ token, namespace, 'ca.crt': readFileSync(server.certFile) });
      onTestFinished(() => vi.unstubAllEnvs());
      vi.stubEnv('KUBERNETES_SERVICE_HOST', '127.0.0.1');
      vi.stubEnv('KUBERNETES_SERVICE_PORT', `${proxy.port}`);
      const store = await openStore(`kubernetes://?serviceAccountDir=${folder}`);
      await attempt(store, create('locks/a'));
      expect(proxy.calls.at(-1).path).toBe(server.objectsPath);

      const next = await server.mint();
      expect(next).not.toBe(token);
      writeFileSync(join(folder, 'next'), `${next}\n`);
      renameSync(join(folder, 'next'), join(folder, 'token'));
      proxy.calls.length = 0;
      expect(await read(store, 'locks/a')).toMatchObject({ value: 'v' });
      expect(proxy.calls).toMatchObject([{ authorization: `Bearer ${next}`, status: 200 }]);
    });
  });
}
