import { select, succession, violation } from './events.js';

const terms = (history) => succession(select(history, 'held'), ({ name }) => name);

/** At no instant are two terms of one name valid. */
export function checkOneHolder(history) {
  return terms(history).overlaps.map((found) => violation('one-holder', ...found));
}

/** Each term's token is above those of the terms before it. */
export function checkTokens(history) {
  return terms(history).falls.map((found) => violation('tokens', ...found));
}

/** On each node a role is granted, then revoked under the same token, and so on. */
export function checkAlternation(history) {
  const open = new Map();
  return select(history, 'granted', 'revoked').flatMap((event) => {
    const { type, node, name, token } = event;
    const before = open.get(`${node} ${name}`);
    open.set(`${node} ${name}`, type === 'granted' ? token : undefined);
    if (before === (type === 'granted' ? undefined : token)) return [];
    return violation('alternation', event, `${name} is ${type} under ${token} with ${before ?? 'no term'} open`);
  });
}

/** A hold outlasts its work, unless it was taken away. */
export function checkWorkEndsFirst(history) {
  return select(history, 'finished')
    .filter(({ held, excused }) => !held && !excused)
    .map((event) => violation('work-first', event, `${event.name} was given up under its work, token ${event.token}`));
}
