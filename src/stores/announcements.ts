// The latest announcements, for stores without hints. They are one text, with a line `BEFORE AFTER KEYS` for each: the
// change counter around it, and its keys as JSON. A store adds the line atomically with the counter's move, and cuts the
// text from the front. Each line begins with a line break, so what is left of one that was cut is never read.

/** The record that holds the text, on the SQL stores. */
export const LOG_KEY = 'announcements/latest';
/** How much of the earlier text stays when a line is added. */
export const KEPT_BYTES = 16_000;
const LIST_BYTES = 8000;

/** KEYS, in ASCII so that the text can be cut anywhere. It is empty for no keys or too many, and then breaks the chain. */
export function listOf(keys: readonly string[]): string {
  const escaped = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
  const list = JSON.stringify(keys).replace(/[^ -~]/g, escaped);
  return keys.length > 0 && list.length <= LIST_BYTES ? list : '';
}

/** How the line of the announcement that moved the counter from `before` begins. */
export const lineFrom = (before: string) => `\n${before} `;

export function appended(log: string, before: string, after: string, keys: readonly string[]): string {
  return `${log.slice(-KEPT_BYTES)}${lineFrom(before)}${after} ${listOf(keys)}`;
}

/** Undefined unless sound lines lead from one value of the counter to the other, each beginning where the last ended. */
export function keysBetween(log: string, from: string, to: string): string[] | undefined {
  const start = log.indexOf(lineFrom(from));
  if (start < 0) return undefined;
  const keys = new Set<string>();
  let reached = from;
  for (const line of log.slice(start + 1).split('\n')) {
    const [, before, after = '', list = ''] = /^(\S*) (\S+) (.*)$/.exec(line) ?? [];
    const named = before === reached && readList(list);
    if (!named) return undefined;
    for (const key of named) keys.add(key);
    if (after === to) return [...keys];
    reached = after;
  }
  return undefined;
}

function readList(list: string): string[] | undefined {
  try {
    const keys = JSON.parse(list);
    return keys.every((key: unknown) => typeof key === 'string') ? keys : undefined;
  } catch {
    return undefined;
  }
}
