import { afterAll, beforeAll, beforeEach } from 'vitest';
import { Unavailable } from '../servers/process.js';

/**
 * Runs one server for the enclosing suite, and returns an object that gets its members once it is up.
 * A server that cannot be had skips the suite by name, or fails it under CI.
 */
export function useServer(start) {
  const server = {};
  let missing;
  beforeAll(async () => {
    try {
      Object.assign(server, await start());
    } catch (error) {
      if (!(error instanceof Unavailable) || process.env.CI === 'true') throw error;
      missing = error.message;
      console.warn(`Skipped: ${missing}`);
    }
  }, 900_000);
  beforeEach(({ skip }) => skip(missing !== undefined, missing));
  afterAll(() => server.stop?.());
  return server;
}
