import { delimiter, join } from 'node:path';
import { inspect } from 'node:util';
import { afterEach, expect, test, vi } from 'vitest';
import { revisionOf } from '../../src/stores/kubernetes/api.js';
import { Layout } from '../../src/stores/kubernetes/layout.js';
import { rbacManifest } from '../../src/stores/kubernetes/rbac.js';
import { findTarget } from '../../src/stores/kubernetes/target.js';
import { tempFolder } from '../servers/process.js';

afterEach(() => vi.unstubAllEnvs());

test.each([
  ['kubernetes://', 'No Kubernetes API server is known'],
  ['kubernetes://Billing', '"Billing" is not a namespace'],
  ['kubernetes://127.0.0.1:6443', 'not a Kubernetes URL'],
  ['kubernetes://billing/leases', 'not a Kubernetes URL'],
  ['kubernetes://billing?resorce=configmap', 'Did you mean "resource"?'],
  ['kubernetes://billing?resource=secret', '"secret" is not known'],
  ['kubernetes://billing?context=test', 'only with a kubeconfig'],
  ['kubernetes://billing?kubeconfig=a&serviceAccountDir=b', 'only without one'],
])('%s is refused', async (url, message) => {
  vi.stubEnv('KUBECONFIG', undefined);
  vi.stubEnv('KUBERNETES_SERVICE_HOST', undefined);
  await expect(findTarget(url)).rejects.toMatchObject({
    code: 'SOLOIST_CONFIG',
    message: expect.stringContaining(message),
  });
});

test('a malformed kubeconfig is refused without being quoted', async () => {
  const file = join(tempFolder({ config: 'users: [{ user: { token: hunter2 ]' }), 'config');
  const error = await findTarget(`kubernetes://?kubeconfig=${file}`).catch((caught) => caught);
  expect(error.message).toContain('malformed');
  expect(inspect(error, { depth: 9 })).not.toContain('hunter2');
});

test('the first kubeconfig to define a name wins, and a context can be chosen', async () => {
  const config = (name, port) =>
    JSON.stringify({
      clusters: [{ name: 'shared', cluster: { server: `https://127.0.0.1:${port}` } }],
      contexts: [{ name, context: { cluster: 'shared', namespace: name } }],
      'current-context': name,
    });
  const folder = tempFolder({ a: config('first', 1), b: config('second', 2) });
  vi.stubEnv('KUBECONFIG', [join(folder, 'a'), join(folder, 'b')].join(delimiter));
  const where = ({ server, namespace }) => `${namespace} ${server.port}`;
  expect(where(await findTarget('kubernetes://'))).toBe('first 1');
  expect(where(await findTarget('kubernetes://?context=second'))).toBe('second 1');
  await expect(findTarget('kubernetes://?context=secnod')).rejects.toThrow('Did you mean "second"?');
});

test.each(['', '0', '012', '1e3', 'a1', '-1', '9007199254740992'])('resourceVersion %j is no token', (version) => {
  expect(() => revisionOf(version)).toThrow('cannot serve as a fencing token');
});

test('object names and labels stay as format 1 has them', () => {
  const layout = new Layout('billing', 'lease');
  expect(layout.name('roles/reports')).toMatchInlineSnapshot(
    `"soloist-billing-roles-reports-7of478bqvfnz1trjpixulgt7w"`,
  );
  expect(layout.selector('roles')).toMatchInlineSnapshot(
    `"soloist/cluster=billing-eqj3acxuapsv1d8qic2gp8zik,soloist/kind in (roles)"`,
  );
});

test("two accounts' manifests do not replace each other, and bad names are refused", () => {
  const names = (serviceAccount) => rbacManifest({ serviceAccount }).map(({ metadata }) => metadata.name);
  expect(names('a')).not.toContain(names('b')[1]);
  expect(() => names('A b')).toThrow('"A b" is not a ServiceAccount name');
  expect(() => rbacManifest({ namespace: 'a.b' })).toThrow('"a.b" is not a namespace');
});
