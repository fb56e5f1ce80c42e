import { MemoryServer } from '../../src/stores/memory/store.js';
import { conformance } from '../support/conformance.js';

const server = new MemoryServer(Date.now, setImmediate);

conformance(
  {
    provider: () => ({ kind: 'memory', open: (options) => server.open(options) }),
    wipe: () => server.wipe(),
  },
  { lacks: ['examine', 'sockets', 'relay'] },
);
