// Part of the stored format: nodes of every release must agree on placement, jitter and digests.

/** Spreads a 32-bit number over all 32 bits (the MurmurHash3 finaliser). */
export function mix(value: number): number {
  let bits = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
  return (bits ^ (bits >>> 16)) >>> 0;
}

/** FNV-1a over UTF-16 code units, then mixed. Not for secrets. */
export function hash(text: string, seed = 0x811c9dc5): number {
  let bits = seed;
  for (let index = 0; index < text.length; index++) bits = Math.imul(bits ^ text.charCodeAt(index), 0x01000193);
  return mix(bits);
}

/** A short name for a text's content. */
export function digest(text: string): string {
  return [hash(text), hash(text, 0x9e3779b9), text.length].map((part) => part.toString(36)).join('-');
}

/** An order that is the same in every locale. */
export function compareText(a: string, b: string): number {
  return a < b ? -1 : a > b ? 1 : 0;
}
