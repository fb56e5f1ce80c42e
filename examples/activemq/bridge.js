// One node. Whichever node leads `bridge` subscribes to the topic, and feeds a local queue that a worker empties.
import { EventEmitter, on } from 'node:events';
import { parseArgs } from 'node:util';
import Database from 'libsql';
import { connect } from 'soloist';
import { stompClient, TOPIC } from './broker.js';

const text = { type: 'string' };
const options = { broker: text, store: text, orders: text, node: text, ttl: text, 'crash-at': text };
const { broker, store, orders, node, ttl, 'crash-at': crashAt } = parseArgs({ options }).values;
if (!broker || !orders) throw new Error('Give --broker stomp://HOST:PORT and --orders FILE.');

const database = new Database(orders);
database.exec('PRAGMA busy_timeout = 10000; PRAGMA synchronous = NORMAL');
database.exec('CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, node TEXT, token INTEGER)');
const insert = database.prepare('INSERT INTO orders VALUES (?, ?, ?) ON CONFLICT (id) DO NOTHING');

const cluster = await connect({ store, node, ttl, cluster: 'orders' });
const say = (line) => console.log(`${cluster.node} ${line}`);
cluster.on('error', (error) => say(error.message));
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => cluster.close());

cluster.lead('bridge', { sticky: true }, async (term) => {
  const inbox = new EventEmitter();
  const queue = on(inbox, 'message', { signal: term.signal });
  const fail = (problem) => inbox.listenerCount('error') > 0 && inbox.emit('error', new Error(problem));
  const client = stompClient(broker, {
    // Every leader uses the same two names, so the broker keeps messages for them while no one leads.
    connectHeaders: { 'client-id': 'bridge' },
    onConnect() {
      client.watchForReceipt('subscribed', () => say(`subscribed with token ${term.token}`));
      const headers = { 'activemq.subscriptionName': 'bridge', ack: 'client-individual', receipt: 'subscribed' };
      client.subscribe(TOPIC, (message) => inbox.emit('message', message), headers);
    },
    onStompError: (frame) => fail(frame.headers.message),
    onWebSocketClose: () => fail('The broker closed the connection.'),
  });
  client.activate();

  try {
    // The loop throws when the term ends or the broker fails. After a failure another node gets its turn.
    for await (const [message] of queue) {
      if (!term.valid) break;
      const { id } = JSON.parse(message.body);
      // The work and the memory of it are one write, so a redelivered message changes nothing.
      const isNew = insert.run(id, cluster.node, term.token).changes === 1;
      say(isNew ? `stored ${id}` : `dropped ${id}, which was stored before`);
      if (isNew && id === crashAt) process.kill(process.pid, 'SIGKILL');
      // Only now: what is still in the local queue when this process dies is then sent again.
      message.ack();
    }
  } finally {
    // Never unsubscribe, which could discard what the broker is keeping for the next leader.
    await client.deactivate({ force: true });
  }
});
