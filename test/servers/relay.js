// A TCP relay on loopback, to break the link between a client and its server.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';

export async function startRelay(targetPort) {
  const sockets = new Set();
  const state = { up: 'pass', down: 'pass', delayMs: 0 };
  const held = [];

  function forward(from, to, direction) {
    let queue = Promise.resolve();
    const send = (deliver) => {
      // Once bytes are dropped the stream is broken for good, as a real one would be.
      if (state[direction] === 'drop') from.broken = true;
      if (from.broken) return;
      const due = performance.now() + state.delayMs;
      const gate = state[direction] === 'hold' && new Promise((resolve) => held.push(resolve));
      queue = queue.then(async () => {
        await gate;
        if (due > performance.now()) await new Promise((resolve) => setTimeout(resolve, due - performance.now()));
        deliver();
      });
    };
    sockets.add(from);
    from.setNoDelay(true).on('error', () => {});
    from.on('data', (bytes) => send(() => to.write(bytes)));
    from.on('close', () => {
      sockets.delete(from);
      if (from.broken) to.destroy();
      else send(() => to.end());
    });
  }

  const server = createServer((client) => {
    const upstream = connect(targetPort, '127.0.0.1');
    forward(client, upstream, 'up');
    forward(upstream, client, 'down');
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');

  const reset = () => {
    for (const socket of sockets) socket.destroy();
  };
  return {
    port: server.address().port,
    /** Silence both ways, with no reset. */
    cut: () => Object.assign(state, { up: 'drop', down: 'drop' }),
    /** Requests land, and their replies are lost. */
    dropReplies: () => Object.assign(state, { down: 'drop' }),
    /** Requests wait, and land at `heal`. */
    holdRequests: () => Object.assign(state, { up: 'hold' }),
    slow: (delayMs) => Object.assign(state, { delayMs }),
    heal() {
      Object.assign(state, { up: 'pass', down: 'pass', delayMs: 0 });
      for (const release of held.splice(0)) release();
    },
    /** Closes every connection. */
    reset,
    async stop() {
      reset();
      await new Promise((resolve) => server.close(resolve));
    },
  };
}
