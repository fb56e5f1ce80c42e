import type { Place } from './source.js';

export type Env = Readonly<Record<string, string | undefined>>;

const MAX_LENGTH = 10_000;
const FORMS = `Write \${NAME} or \${NAME:default}.`;

export const variable = (env: Env, name: string) => (Object.hasOwn(env, name) ? env[name] : undefined);

/** Replaces `${NAME}` and `${NAME:default}`. A default may hold placeholders; what `lookUp` gives is left as it is. */
export function expand(text: string, lookUp: (name: string) => string | undefined, place: Place): string {
  let result = '';
  let rest = text;
  for (let start = rest.indexOf('${'); start >= 0; start = rest.indexOf('${')) {
    if (result.length + rest.length > MAX_LENGTH) {
      throw place.error(`is longer than ${MAX_LENGTH} characters with its placeholders.`, 'Shorten it.');
    }
    let end = start + 1;
    for (let open = 1; open > 0; ) {
      if (++end >= rest.length) throw place.error('has a placeholder with no closing brace.', FORMS);
      if (rest[end] === '{') open++;
      if (rest[end] === '}') open--;
    }
    const [, name, fallback] = /^([\w.[\]-]+)(?::(?!-)(.*))?$/s.exec(rest.slice(start + 2, end)) ?? [];
    if (!name) throw place.error('has a placeholder that cannot be read.', FORMS);
    const value = lookUp(name) ?? (fallback === undefined ? undefined : expand(fallback, lookUp, place));
    if (value === undefined) throw place.error(`${name} is not set.`, `Set it, or write \${${name}:default}.`);
    result += rest.slice(0, start) + value;
    rest = rest.slice(end + 1);
  }
  return result + rest;
}
