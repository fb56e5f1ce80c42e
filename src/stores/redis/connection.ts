// One socket to one server, behind one shape for both client libraries. It never reconnects, queues or resends:
// a write that is sent again after its reply was lost could take a lock a second time.

export interface Address {
  readonly host: string;
  readonly port: number;
}

export interface Connection {
  /** `onEnd` is called, perhaps more than once, when the socket has gone. */
  connect(onEnd: () => void): Promise<void>;
  send(command: string, args: string[]): Promise<unknown>;
  /** Every subscription of a connection has the same listener. */
  subscribe(channel: string, listener: (message: string, channel: string) => void): Promise<unknown>;
  unsubscribe(channel: string): Promise<unknown>;
  close(): void;
}

/** A way to reach one deployment. */
export interface Dialer {
  /** With no secret in it. */
  readonly description: string;
  /** How many hosts are worth trying in turn. */
  readonly hosts: number;
  readonly database: number;
  /** A connection, not yet connected, to the next host or else to the node that a Cluster named. */
  dial(timeoutMs: number, moved?: Address): Connection | Promise<Connection>;
  /** Runs on each new connection, before anything else. */
  greet?(connection: Connection): Promise<void>;
}

export interface IoredisClient {
  readonly options: { host?: string; port?: number; path?: string; name?: string; db?: number; keyPrefix?: string };
  duplicate(options: object): IoredisClient;
  connect(): Promise<void>;
  disconnect(): void;
  call(command: string, args: string[]): Promise<unknown>;
  on(event: string, listener: (...args: never[]) => void): unknown;
}

/** What makes an ioredis client a plain connection. Its own ready check prints, and waits without a limit. */
export const plainIoredis = (timeoutMs: number) => ({
  lazyConnect: true,
  retryStrategy: null,
  reconnectOnError: null,
  enableOfflineQueue: false,
  autoResendUnfulfilledCommands: false,
  enableAutoPipelining: false,
  enableReadyCheck: false,
  disableClientInfo: true,
  maintNotifications: 'disabled' as const,
  protocol: 2 as const,
  replyMapping: 'legacy' as const,
  readOnly: false,
  keyPrefix: '',
  // It would carry on in database 0 after a SELECT that failed, so the link selects.
  db: 0,
  connectTimeout: timeoutMs,
  disconnectTimeout: 0,
  sentinelRetryStrategy: () => null,
  sentinelCommandTimeout: timeoutMs / 2,
  // After a planned failover the old primary takes writes for some seconds more, and loses them.
  failoverDetector: true,
});

export function fromIoredis(client: IoredisClient): Connection {
  // `connect` only says that the connection closed. The reason comes as an event.
  let reason: Error | undefined;
  let listening = false;
  client.on('error', (error: Error) => {
    reason ??= error;
  });
  return {
    connect(onEnd) {
      client.on('end', onEnd);
      return client.connect().catch((error) => Promise.reject(reason ?? error));
    },
    send: (command, args) => client.call(command, args),
    subscribe(channel, listener) {
      if (!listening) client.on('message', (from: string, message: string) => listener(message, from));
      listening = true;
      return client.call('subscribe', [channel]);
    },
    unsubscribe: (channel) => client.call('unsubscribe', [channel]),
    close: () => client.disconnect(),
  };
}

export interface NodeRedisClient {
  readonly options: { socket?: Partial<Address> & { path?: string }; database?: number; keyPrefix?: unknown };
  readonly isOpen: boolean;
  duplicate(options: object): NodeRedisClient;
  connect(): Promise<unknown>;
  destroy(): void;
  sendCommand(args: string[]): Promise<unknown>;
  subscribe(channel: string, listener: (message: string, channel: string) => void): Promise<void>;
  unsubscribe(channel: string): Promise<void>;
  on(event: string, listener: () => void): unknown;
}

export function fromNodeRedis(template: NodeRedisClient, timeoutMs: number, moved?: Address): Connection {
  const client = template.duplicate({
    ...(moved && { url: undefined }),
    socket: { ...template.options.socket, ...moved, connectTimeout: timeoutMs, reconnectStrategy: false },
    disableOfflineQueue: true,
    maintNotifications: 'disabled',
    commandOptions: undefined,
    clientSideCache: undefined,
    readonly: false,
  });
  return {
    async connect(onEnd) {
      client.on('error', onEnd);
      await client.connect();
    },
    send: (command, args) => client.sendCommand([command, ...args]),
    subscribe: (channel, listener) => client.subscribe(channel, listener),
    unsubscribe: (channel) => client.unsubscribe(channel),
    close: () => void (client.isOpen && client.destroy()),
  };
}
