// What the command prints. All text from a user or a store passes through `plain` or `paint` on its way out.

import { fstatSync, writeFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { styleText } from 'node:util';
import { clip } from '../base/clip.js';
import { formatMs } from '../base/duration.js';
import { messageOf } from '../base/errors.js';

export interface Format {
  json?: boolean;
}

export type Colour = 'red' | 'green' | 'yellow' | 'dim' | 'bold';

const UNSAFE = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;
const escaped = (character: string) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;

export const isPrintableAscii = (text: string) => !/[^ -~]/.test(text);

/** Escapes whatever could move the cursor, start a line or reorder one. JSON stays JSON. */
export function plain(text: string): string {
  if (isPrintableAscii(text)) return text;
  return text.replace(UNSAFE, (character) => (character === '\n' ? '\\n' : escaped(character)));
}

export function hasColours(stream: NodeJS.WriteStream): boolean {
  return Boolean(stream.isTTY && stream.hasColors());
}

export function paint(text: string, colour?: Colour): string {
  return colour && hasColours(process.stdout) ? styleText(colour, plain(text)) : plain(text);
}

/** To a file, `process.stdout` takes a write that a full disk has cut short for a whole one. `writeFileSync` throws. */
export const printsToFile = (): boolean => fstatSync(1).isFile();

/** Prints `value` under --json, and otherwise the blocks of text, which must be escaped already. */
export function print({ json }: Format, value: unknown, blocks: () => string | string[]): void {
  const text = json ? plain(JSON.stringify(value)) : [blocks()].flat().filter(Boolean).join('\n\n');
  if (printsToFile()) writeFileSync(1, `${text}\n`);
  else process.stdout.write(`${text}\n`);
}

/** A remark beside the result, on standard error. */
export function remark({ json }: Format, message: string): void {
  process.stderr.write(`${plain(json ? JSON.stringify({ level: 'info', msg: message }) : message)}\n`);
}

export function printError(error: unknown, { json }: Format): void {
  const { code, message: given } = Object(error) as { code?: string; message?: unknown };
  // A URL typed in the wrong place is quoted back as an unknown flag, file or name.
  const whole = (typeof given === 'string' && given ? given : messageOf(error))
    .replace(/(:\/\/?[^\s:/@]*:)\S*@/g, '$1***@')
    .replace(/((?:password|token)=)[^\s&'"]+/gi, '$1***');
  const message = clip(whole, 4000);
  const text = json ? JSON.stringify({ level: 'error', code, msg: message }) : `${code ?? 'error'}: ${message}`;
  process.stderr.write(`${plain(text)}\n`);
}

/** Whether there is a person to ask. */
export const atTerminal = (): boolean => Boolean(process.stdin.isTTY && process.stderr.isTTY);

/** Anything but yes is no, the end of the input too. */
export async function confirm(question: string): Promise<boolean> {
  process.stderr.write(`${plain(question)} [y/N] `);
  for await (const answer of createInterface(process.stdin)) return /^y(es)?$/i.test(answer.trim());
  return false;
}

/** Rewrites one line on a terminal, and elsewhere adds a line at most each few seconds. `total` may be Infinity. */
export function progress(format: Format, what: string): (progress: { done: number; total: number }) => void {
  let shownAt = performance.now();
  return ({ done, total }) => {
    const text = `${done}${total === Infinity ? '' : ` of ${total}`} ${what}`;
    if (process.stderr.isTTY && !format.json) process.stderr.write(`\r\x1b[K${done < total ? text : ''}`);
    else if (performance.now() - shownAt > 2000) {
      shownAt = performance.now();
      remark(format, text);
    }
  };
}

/** Such as "3m20s ago" and "in 2d4h". */
export function relative(instant: string, now: string): string {
  const ms = Date.parse(instant) - Date.parse(now);
  const size = Math.abs(ms);
  const step = size < 3_600_000 ? 1000 : size < 86_400_000 ? 60_000 : 3_600_000;
  const text = formatMs(Math.round(size / step) * step);
  return ms > 0 ? `in ${text}` : `${text} ago`;
}
