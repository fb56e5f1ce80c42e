// Sessions that have one node name: the processes of one host, or a process that has restarted and its old session.

/** The ttl of a node that does not state its own. */
const USUAL_TTL_MS = 10_000;

interface Named {
  readonly name: string;
}

/** What placement knows each node by: its name, with its rank in the order given if it is not the first of that name. */
export function idsOf<N extends Named>(nodes: readonly N[]): Map<N, string> {
  const [ranks, ids] = [new Map<string, number>(), new Map<N, string>()];
  for (const node of nodes) {
    const rank = ranks.get(node.name) ?? 0;
    ranks.set(node.name, rank + 1);
    ids.set(node, rank === 0 ? node.name : `${node.name}\0${rank}`);
  }
  return ids;
}

/** The nodes that have a younger namesake, each with when it will have expired if that one is its restart. */
export function superseded<N extends Named & { readonly session: string; readonly ttlMs?: number | undefined }>(
  oldestFirst: readonly N[],
): (readonly [N, number])[] {
  const youngest = new Map(oldestFirst.map(({ name, session }) => [name, session]));
  // A session's id begins with the time at which it was opened.
  const restartedAt = ({ name }: N) => Number.parseInt(youngest.get(name) as string, 36);
  const older = oldestFirst.filter(({ name, session }) => youngest.get(name) !== session);
  return older.map((node) => [node, restartedAt(node) + (node.ttlMs ?? USUAL_TTL_MS)]);
}
