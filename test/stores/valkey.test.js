import { startValkey } from '../servers/redis.js';
import { conformance } from '../support/conformance.js';
import { scenarios } from '../support/scenarios.js';
import { useServer } from '../support/server.js';

const server = useServer(startValkey);
conformance(server);
scenarios(server);
