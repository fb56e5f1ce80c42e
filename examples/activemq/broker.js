import { Client } from '@stomp/stompjs';
import { TCPWrapper } from '@stomp/tcp-wrapper';

export const TOPIC = '/topic/orders';

/** A STOMP client that does not reconnect by itself. `url` is `stomp://HOST:PORT`. */
export function stompClient(url, options) {
  const { hostname, port } = new URL(url);
  return new Client({ webSocketFactory: () => new TCPWrapper(hostname, Number(port)), reconnectDelay: 0, ...options });
}
