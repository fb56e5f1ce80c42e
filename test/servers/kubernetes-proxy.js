// An HTTPS proxy on loopback before a real API server, to log single requests and to break chosen ones.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { Agent, createServer, request } from 'node:https';
import { pipeline } from 'node:stream';

/**
 * `intercept(call, response)` runs before each request is passed on. It may wait, change `call.query`, set
 * `call.headers` for the reply, or answer by itself. A watch is silent from the moment that `silent` is set.
 */
export async function startProxy({ port, certFile, keyFile }) {
  const cert = readFileSync(certFile);
  const agent = new Agent({ keepAlive: true, ca: cert });
  const proxy = { calls: [], intercept() {}, silent: false };
  const server = createServer({ cert, key: readFileSync(keyFile) }, async (incoming, response) => {
    const { pathname: path, searchParams: query } = new URL(incoming.url, 'https://127.0.0.1');
    const { method, headers } = incoming;
    const reading = query.has('watch') ? 'watch' : query.has('labelSelector') ? 'list' : 'get';
    const verb = { GET: reading, POST: 'create' }[method] ?? method.toLowerCase();
    const call = { verb, path, query, authorization: headers.authorization, atMs: performance.now(), text: '' };
    proxy.calls.push(call);
    await proxy.intercept(call, response);
    if (response.headersSent) return;
    const options = { host: '127.0.0.1', port, agent, method, headers, path: `${path}?${query}` };
    const outgoing = request(options, (answer) => {
      call.status = answer.statusCode;
      call.retryAfter = answer.headers['retry-after'];
      response.writeHead(answer.statusCode, { ...answer.headers, ...call.headers }).flushHeaders();
      let muted = false;
      const passes = () => {
        muted ||= verb === 'watch' && proxy.silent;
        return !muted;
      };
      answer.on('data', (bytes) => {
        if (verb === 'watch') call.text += bytes;
        if (passes()) response.write(bytes);
      });
      answer.on('end', () => passes() && response.end()).on('error', () => response.destroy());
      response.on('close', () => answer.complete || answer.destroy());
    });
    outgoing.on('error', () => response.destroy());
    pipeline(incoming, outgoing, () => {});
  }).listen(0, '127.0.0.1');
  server.keepAliveTimeout = 90_000;
  await once(server, 'listening');
  return Object.assign(proxy, {
    port: server.address().port,
    /** The calls so far with one verb. */
    sent: (verb) => proxy.calls.filter((call) => call.verb === verb),
    async stop() {
      server.closeAllConnections();
      agent.destroy();
      await new Promise((resolve) => server.close(resolve));
    },
  });
}
