// Publishes orders FIRST to LAST: node publish.js stomp://HOST:PORT FIRST LAST
import { stompClient, TOPIC } from './broker.js';

const [broker, first, last] = process.argv.slice(2);
process.exitCode = 1;
const client = stompClient(broker, {
  onConnect() {
    for (let n = Number(first); n <= Number(last); n++) {
      // The broker keeps only persistent messages for a subscriber that is away.
      client.publish({
        destination: TOPIC,
        headers: { persistent: 'true' },
        body: JSON.stringify({ id: `order-${n}` }),
      });
    }
    void client.deactivate();
  },
  onDisconnect() {
    process.exitCode = 0;
  },
  onWebSocketError: ({ message }) => console.error(String(message)),
});
client.activate();
