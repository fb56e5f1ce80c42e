// Reads a cron expression, in any dialect, into one form that has no dialect.
import { configError, quote } from '../base/errors.js';

export const DIALECTS = ['unix', 'spring', 'quartz', 'robfig'] as const;
export type Dialect = (typeof DIALECTS)[number];

/** Lists are sorted and have no repeats, so that equal meanings give equal JSON. */
export interface Fields {
  readonly seconds: readonly number[];
  readonly minutes: readonly number[];
  readonly hours: readonly number[];
  /** Such as `15`, `15W`, `L-0` and `L-3W`, with commas. */
  readonly days: string;
  readonly months: readonly number[];
  /** Such as `5`, `5L` and `5#2`, with commas. Sunday is 0. */
  readonly weekdays: string;
  /** Every year if absent. */
  readonly years: readonly number[] | undefined;
  /** A day matches by either of its two fields, rather than by both. */
  readonly eitherDay: boolean;
  /** No wildcard or step in the time of day: the job keeps to the wall clock when the clocks change. */
  readonly fixedTime: boolean;
}

interface Field {
  name: string;
  min: number;
  max: number;
  /** The names of `min`, `min + 1` and so on. */
  names?: readonly string[];
}

const WEEK = ['SUN', 'MON', 'TUE', 'WED', 'THU', 'FRI', 'SAT'];
const SECOND: Field = { name: 'second', min: 0, max: 59 };
const MINUTE: Field = { name: 'minute', min: 0, max: 59 };
const HOUR: Field = { name: 'hour', min: 0, max: 23 };
const DAY: Field = { name: 'day of the month', min: 1, max: 31 };
const MONTH: Field = {
  name: 'month',
  min: 1,
  max: 12,
  names: ['JAN', 'FEB', 'MAR', 'APR', 'MAY', 'JUN', 'JUL', 'AUG', 'SEP', 'OCT', 'NOV', 'DEC'],
};
const YEAR: Field = { name: 'year', min: 1970, max: 2199 };

const weekday = (min: number, max: number, names = WEEK): Field => ({ name: 'day of the week', min, max, names });

interface Rules {
  counts: readonly number[];
  layout: string;
  weekday: Field;
  /** A day field that is open in this sense leaves the choice of days to both fields together. */
  open: RegExp;
}

const RULES: Record<Dialect, Rules> = {
  unix: { counts: [5], layout: 'minute hour day month weekday', weekday: weekday(0, 7), open: /^[*?]/ },
  spring: {
    counts: [6],
    layout: 'second minute hour day month weekday',
    weekday: weekday(0, 7, ['', ...WEEK.slice(1), 'SUN']),
    open: /^/,
  },
  quartz: { counts: [6, 7], layout: 'second minute hour day month weekday [year]', weekday: weekday(1, 7), open: /^/ },
  robfig: {
    counts: [5, 6],
    layout: '[second] minute hour day month weekday',
    weekday: weekday(0, 6),
    open: /(^|,)[*?](\/0*1)?(,|$)/,
  },
};

export const MACROS = new Map([
  ['@yearly', '0 0 1 1 *'],
  ['@annually', '0 0 1 1 *'],
  ['@monthly', '0 0 1 * *'],
  ['@weekly', '0 0 * * 0'],
  ['@daily', '0 0 * * *'],
  ['@midnight', '0 0 * * *'],
  ['@hourly', '0 * * * *'],
]);

class Reader {
  constructor(
    private readonly expression: string,
    private readonly dialect: Dialect,
  ) {}

  fields(): Fields {
    const { counts, layout, open } = RULES[this.dialect];
    const parts = this.expression.toUpperCase().split(' ');
    if (!counts.includes(parts.length)) {
      this.refuse(`the ${this.dialect} dialect takes ${counts.join(' or ')} fields`, `Write "${layout}".`);
    }
    if (parts.length === 5) parts.unshift('0');
    const [second = '', minute = '', hour = '', day = '', month = '', weekday = '', year = '*'] = parts;
    const fields = {
      seconds: this.numbers(second, SECOND),
      minutes: this.numbers(minute, MINUTE),
      hours: this.numbers(hour, HOUR),
      days: joined(day.split(',').flatMap((item) => this.days(item))),
      months: this.numbers(month, MONTH),
      weekdays: joined(weekday.split(',').flatMap((item) => this.weekdays(item))),
      years: year === '*' ? undefined : this.numbers(year, YEAR),
      eitherDay: !open.test(day) && !open.test(weekday),
      fixedTime: !/[*?/]/.test(second + minute + hour),
    };
    if (this.dialect !== 'quartz') return fields;
    if (parts.join().split('?').length !== 2 || (day !== '?' && weekday !== '?')) {
      this.refuse('Quartz takes "?" in exactly one of the two day fields', 'Put "?" in the one that you do not use.');
    }
    if (weekday.includes(',') && /[L#]/.test(weekday)) {
      this.refuse('Quartz takes no list of weekdays with "L" or "#"', 'Use one weekday, or the spring dialect.');
    }
    return fields;
  }

  private numbers(text: string, field: Field): number[] {
    return [...new Set(text.split(',').flatMap((item) => this.range(item, field)))].sort((a, b) => a - b);
  }

  private days(item: string): (string | number)[] {
    const [, last, back = '0', day, nearest = ''] = /^(?:(L)(?:-(\d+))?|(\d+)(?=W))(W)?$/.exec(item) ?? [];
    if (this.dialect === 'robfig' || !(last || day)) return this.range(item, DAY);
    if (day) return [`${this.value(day, DAY)}W`];
    return [`L-${this.value(back, { name: 'number of days before the last', min: 0, max: 30 })}${nearest}`];
  }

  private weekdays(item: string): (string | number)[] {
    const field = RULES[this.dialect].weekday;
    const fromSunday = (value: number) => (value - field.min) % 7;
    if (this.dialect === 'quartz' && item === 'L') return [6];
    const [, day, nth] = /^(\w+)(?:L|#(\d+))$/.exec(item) ?? [];
    if (this.dialect === 'robfig' || !day) {
      // Spring's week runs from Monday, which shows in a step.
      return this.range(this.dialect === 'spring' ? item.replace(/^[*?]\//, '1/') : item, field).map(fromSunday);
    }
    const which = nth ? `#${this.value(nth, { name: 'week of the month', min: 1, max: 5 })}` : 'L';
    return [`${fromSunday(this.value(day, field))}${which}`];
  }

  private range(item: string, field: Field): number[] {
    const text = this.dialect === 'quartz' ? item.replace(/^\//, '*/') : item;
    const [whole, first, last, stepText] = /^(?:[*?]|(\w+)(?:-(\w+))?)(?:\/(\d+))?$/.exec(text) ?? [];
    if (!whole) this.refuseValue(item, field);
    let from = first ? this.value(first, field) : field.min;
    let to = last ? this.value(last, field) : first && !stepText ? from : field.max;
    const step = Number(stepText ?? 1);
    if (step < 1) this.refuse(`${quote(item)} has a step of 0`, 'Use a step of at least 1.');
    if (this.dialect === 'quartz' && step > field.max) {
      this.refuse(`the step in ${quote(item)} is too long for Quartz`, `Use at most ${field.max}, or \`every\`.`);
    }
    // Where both 0 and 7 are Sunday, the cycle is one shorter than the field.
    const twoSundays = field.min === 0 && field.max === 7;
    const cycle = twoSundays ? 7 : field.max - field.min + 1;
    if (twoSundays && this.dialect === 'spring' && last && from === 7) from = 0;
    if (to < from) {
      if (this.dialect === 'robfig' || field === YEAR) {
        this.refuse(`the range ${quote(item)} runs backwards`, 'Put the lower end first.');
      }
      to += cycle;
    }
    const values = [];
    for (let value = from; value <= to; value += step) values.push(field.min + ((value - field.min) % cycle));
    return values;
  }

  private value(text: string, field: Field): number {
    const value = /^\d+$/.test(text) ? Number(text) : field.min + (field.names?.indexOf(text) ?? -1);
    return value >= field.min && value <= field.max ? value : this.refuseValue(text, field);
  }

  private refuseValue(text: string, { name, min, max, names }: Field): never {
    const orNames = names ? `, or a name such as ${names[1]}` : '';
    this.refuse(`${quote(text)} is not a valid ${name}`, `Use ${min} to ${max}${orNames}.`);
  }

  private refuse(problem: string, remedy: string): never {
    throw configError(`cron: in ${quote(this.expression)}, ${problem}.`, remedy);
  }
}

function joined(items: (string | number)[]): string {
  return [...new Set(items.map(String))].sort().join();
}

/** `expression` is a macro, or has single spaces between its fields. */
export function readCron(expression: string, dialect: Dialect): Fields {
  const macro = MACROS.get(expression);
  return new Reader(macro ?? expression, macro ? 'unix' : dialect).fields();
}

/** The dialect of an expression that names none. It never picks between two meanings. */
export function inferDialect(expression: string): Dialect {
  const count = expression.split(' ').length;
  if (count === 5 || MACROS.has(expression)) return 'unix';
  if (count === 7) return 'quartz';
  if (count !== 6) {
    throw configError(
      `cron: ${quote(expression)} does not have 5, 6 or 7 fields.`,
      `Write "${RULES.unix.layout}", with the second before them if you need it.`,
    );
  }
  const readings = (['spring', 'quartz', 'robfig'] as const).flatMap((dialect) => {
    try {
      return [{ dialect, fields: readCron(expression, dialect) }];
    } catch {
      return [];
    }
  });
  const [first] = readings;
  // If none reads it, the most lenient dialect gives the error.
  if (!first) return 'spring';
  const other = readings.find(({ fields }) => JSON.stringify(fields) !== JSON.stringify(first.fields));
  if (!other) return first.dialect;
  const meaning = ({ dialect, fields }: typeof first) =>
    first.fields.weekdays === other.fields.weekdays
      ? `days that match ${fields.eitherDay ? 'either day field' : 'both day fields'} in ${dialect}`
      : `${fields.weekdays.replace(/(?<!#)\d/g, (day) => WEEK[Number(day)] as string)} in ${dialect}`;
  throw configError(
    `cron: ${quote(expression)} means ${meaning(first)} but ${meaning(other)}.`,
    `Set the option dialect to one of ${readings.map(({ dialect }) => quote(dialect)).join(', ')}.`,
  );
}
