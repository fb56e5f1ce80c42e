import stringWidth from 'string-width';
import { type Colour, isPrintableAscii, paint } from './terminal.js';

export type Cell = string | number | null | undefined | [text: string, colour: Colour | undefined];

const GAP = 2;

const show = (cell: Cell) => (Array.isArray(cell) ? paint(cell[0], cell[1]) : paint(String(cell ?? '') || '-'));

const widthOf = (text: string) => (isPrintableAscii(text) ? text.length : stringWidth(text));

/** Aligned columns, with every cell escaped. Empty when there are no rows. */
export function table(head: string[], rows: Cell[][]): string {
  if (rows.length === 0) return '';
  const columns = head.map((name, column) => {
    // Down a column of thousands of rows, most texts repeat.
    const texts = [paint(name, 'bold')].concat(rows.map((row) => (column < row.length ? show(row[column]) : '')));
    const widths = new Map<string, number>();
    for (const text of texts) if (!widths.has(text)) widths.set(text, widthOf(text));
    const full = [...widths.values()].reduce((most, width) => Math.max(most, width)) + GAP;
    const padded = new Map<string, string>();
    widths.forEach((width, text) => void padded.set(text, text + ' '.repeat(full - width)));
    return texts.map((text) => padded.get(text));
  });
  return (columns[0] ?? [])
    .map((_, line) =>
      columns
        .map((column) => column[line])
        .join('')
        .trimEnd(),
    )
    .join('\n');
}

const COLOURS: Record<string, Colour> = {
  succeeded: 'green',
  moved: 'green',
  ok: 'green',
  'already-right': 'dim',
  skipped: 'yellow',
  planned: 'yellow',
  warning: 'yellow',
};

/** An outcome, a move's result or a finding's level, in its colour. */
export function verdict(word: string, text = word): Cell {
  return [text, COLOURS[word] ?? 'red'];
}

/** An entry that stands for no tick marks where the store lost what came before. */
export const outcomeOf = ({ outcome, count }: { outcome: string; count: number }) =>
  count === 0 ? 'data lost' : outcome;
