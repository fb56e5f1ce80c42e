import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { removeFolder, tempFolder } from './process.js';

/** There is no server: `kill` and `restart` do nothing, and there is no link to break. */
export async function startSqlite() {
  const folder = tempFolder();
  const path = join(folder, 'data', 'state.db');
  return {
    url: `sqlite:${path}`,
    path,
    async kill() {},
    async restart() {},
    wipe: async () => rmSync(join(folder, 'data'), { recursive: true, force: true }),
    stop: async () => removeFolder(folder),
  };
}
