/** Where ShedLock keeps its locks. `holder` is unique to one hold, so a late release touches no successor. */
export interface Ledger {
  /** Fails if the server, or the table, cannot be used. */
  check(): Promise<unknown>;
  /** How long the lock is held for, counted from no earlier than this call. Undefined if it is busy. */
  take(name: string, holder: string, atMostMs: number): Promise<number | undefined>;
  /** Frees it once `atLeastMs` have passed since it was taken. False if it was not `holder`'s. */
  release(name: string, holder: string, atLeastMs: number, atMostMs: number): Promise<boolean>;
  close(): void;
}
