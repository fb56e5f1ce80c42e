// Adds to an account's balance under a lock: node deposit.js FOLDER AMOUNT [--freeze]
import { join } from 'node:path';
import Database from 'libsql';
import { connect } from 'soloist';

const [folder, amount, freeze] = process.argv.slice(2);
const bank = new Database(join(folder, 'bank.db'));
bank.exec('PRAGMA busy_timeout = 10000');
const cluster = await connect({ store: `sqlite:${join(folder, 'state.db')}`, ttl: freeze ? '2s' : '10s' });

try {
  await cluster.withLock('account:1', ({ token }) => {
    // The read raises the fence. Otherwise an old holder could still write between this read and the write below.
    const [account] = bank
      .prepare('UPDATE accounts SET fence = :token WHERE id = 1 AND fence <= :token RETURNING balance')
      .all({ token });
    if (!account) throw new Error('refused: a later holder has the account');
    console.log(`token ${token} read ${account.balance}`);

    // Stands for a long pause: swapping, garbage collection, a suspended machine. No check of `valid` can cover it,
    // since it may come straight after the check.
    if (freeze) process.kill(process.pid, 'SIGSTOP');

    const balance = account.balance + Number(amount);
    const { changes } = bank
      .prepare('UPDATE accounts SET balance = :balance WHERE id = 1 AND fence = :token')
      .run({ balance, token });
    console.log(changes === 1 ? `token ${token} wrote ${balance}` : `token ${token} was refused`);
  });
} catch (error) {
  console.log(`${error.code ?? 'failed'}: ${error.message}`);
  process.exitCode = 1;
} finally {
  await cluster.close();
}
