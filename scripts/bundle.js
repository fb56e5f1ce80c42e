// Node takes far longer to load the library's many small files than to run them, so all that `import 'soloist'`
// loads is joined into dist/core.js. Each of those files stays, as a re-export, for the other entry points.
import { isAbsolute, join, relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'rolldown';

const DIST = fileURLToPath(new URL('../dist', import.meta.url));

/** Packages, and the stores, which are loaded on use. */
const external = (id) => !(id.startsWith('.') || isAbsolute(id)) || id.endsWith('/open.js');

export async function bundle() {
  // For 'node', the helpers would use import.meta, which cannot be parsed once a tool has made this CommonJS.
  const options = { platform: 'neutral', external, treeshake: false };
  const { output } = await build({ ...options, input: join(DIST, 'index.js'), write: false });
  const files = output[0].moduleIds.filter(isAbsolute);
  await build({
    ...options,
    input: Object.fromEntries(files.map((file) => [relative(DIST, file).replace(/\.js$/, ''), file])),
    output: {
      dir: DIST,
      chunkFileNames: '[name].js',
      codeSplitting: { groups: [{ name: 'core' }] },
      minify: false,
      minifyInternalExports: false,
    },
  });
}
