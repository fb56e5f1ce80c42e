// Freezes one depositor until its lock has passed to another, then lets it try its write.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import Database from 'libsql';

const folder = mkdtempSync(join(tmpdir(), 'soloist-fencing-'));
const bank = new Database(join(folder, 'bank.db'));
bank.exec('CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance INTEGER NOT NULL, fence BIGINT NOT NULL)');
bank.exec('INSERT INTO accounts VALUES (1, 100, 0)');

function deposit(...args) {
  const script = fileURLToPath(new URL('deposit.js', import.meta.url));
  const child = spawn(process.execPath, [script, folder, ...args], { stdio: ['ignore', 'pipe', 'inherit'] });
  child.stdout.pipe(process.stdout);
  // A frozen process would otherwise outlive this one.
  process.on('exit', () => child.kill('SIGKILL'));
  return { child, spoke: once(child.stdout, 'data'), ended: once(child, 'close') };
}

process.on('exit', () => rmSync(folder, { recursive: true }));
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));

const stale = deposit('1', '--freeze');
await stale.spoke;
await deposit('50').ended;
stale.child.kill('SIGCONT');
await stale.ended;
console.log(`the balance is ${bank.prepare('SELECT balance FROM accounts').get().balance}`);
