import { fileURLToPath } from 'node:url';
import { describe, expect, test } from 'vitest';
import { loadConfig } from '../../../src/config/load.js';

const file = (name) => fileURLToPath(new URL(`../../../examples/kubernetes/${name}`, import.meta.url));

export function example(server) {
  describe('the example', () => {
    test('its Deployment passes strict validation and the restricted Pod Security level', async () => {
      const labels = { 'pod-security.kubernetes.io/warn': 'restricted' };
      await server.call('POST', '/api/v1/namespaces', { metadata: { name: 'billing', labels } });
      const strictly = ['--validate=strict', '--warnings-as-errors'];
      const created = await server.kubectl('create', '-n', 'billing', ...strictly, '-f', file('deployment.yaml'));
      expect(created).toBe('serviceaccount/billing created\ndeployment.apps/billing created\n');
    });

    test("its soloist.yaml has two jobs, on the pod's own namespace", async () => {
      const { connect, jobs } = await loadConfig(file('soloist.yaml'), { env: {} });
      expect(connect.store).toBe('kubernetes://');
      expect(jobs.map(({ name }) => name)).toEqual(['invoices', 'reminders']);
    });
  });
}
