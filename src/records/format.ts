import { SoloistError } from '../base/errors.js';
import { fields, Kind, number } from './kind.js';
import type { Link } from './link.js';

const FORMAT = 1;

/** Every later format keeps this record where it is, so that an older release can tell that it must stop. */
const META = new Kind<{ format: number }>('meta', fields({ format: number }));

/** Refuses a store that a newer release has written. With `create`, marks one that has no format yet. */
export async function checkFormat(link: Link, create: boolean): Promise<boolean> {
  let found = false;
  await link.update(META, 'format', (meta) => {
    found = meta !== undefined;
    if (meta && meta.format > FORMAT) {
      throw new SoloistError(
        'SOLOIST_FORMAT',
        `The store at ${link.store.description} holds format ${meta.format}, and this release reads up to ${FORMAT}.`,
        'Upgrade soloist.',
      );
    }
    return meta ?? (create ? { format: FORMAT } : undefined);
  });
  return found;
}
