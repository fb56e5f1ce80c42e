// A small process that starts every program of one node, each in a process group of its own, and ends that group at
// its deadline or when the node dies. It starts them itself so that no program runs unwatched, even for an instant.
// It never blocks and never prints. Plain JavaScript, because Node runs this very file. program.ts has the messages.
import { spawn } from 'node:child_process';
import { existsSync, readdirSync, readFileSync } from 'node:fs';

const LOOK_AGAIN_MS = 20;
/** How long to wait for killed processes to go, and for a pipe that some process outside the group keeps open. */
const LINGER_MS = 500;

const groups = new Map();
const now = () => Number(process.hrtime.bigint()) / 1e6;
const tell = (message, sent = () => {}) => process.send(message, sent);

function signalGroup(pid, signal) {
  try {
    return process.kill(-pid, signal);
  } catch {
    return false;
  }
}

/** A living member of a group, if any. Zombies take signals too, and a container may never reap them. */
function findMember(pid, lastFound) {
  if (!signalGroup(pid, 0)) return undefined;
  if (!existsSync('/proc/self/stat')) return pid;
  const isMember = (entry) => {
    try {
      const stat = /^\d+$/.test(entry) ? readFileSync(`/proc/${entry}/stat`, 'latin1') : '';
      const [state, , group] = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
      return Number(group) === pid && state !== 'Z';
    } catch {
      return false;
    }
  };
  return isMember(lastFound) ? lastFound : readdirSync('/proc').find(isMember);
}

class Group {
  expired = false;
  stopping = false;
  killedAt = Infinity;

  constructor({ id, argv: [file, ...args], cwd, env, input, capture, killAfterMs, deadline }) {
    this.id = id;
    this.killAfterMs = killAfterMs;
    const stdio = capture ? [input === undefined ? 'ignore' : 'pipe', 'pipe', 'pipe'] : 'inherit';
    const child = spawn(file, args, { cwd, env, stdio, detached: true });
    child.on('error', ({ code }) => tell({ id, type: 'failed', code }));
    this.pid = child.pid;
    if (this.pid === undefined) return;
    groups.set(id, this);
    this.extend(deadline);
    tell({ id, type: 'started', pid: this.pid });
    child.stdin?.on('error', () => {}).end(input);
    for (const stream of capture ? ['stdout', 'stderr'] : []) {
      const source = child[stream].setEncoding('utf8');
      source.on('data', (text) => {
        if (groups.has(id)) source.pause();
        tell({ id, type: 'output', stream, text }, () => source.resume());
      });
    }
    const closed = new Promise((resolve) => child.on('close', resolve));
    child.on('exit', async (code, signal) => {
      const { expired } = this;
      await this.emptied();
      groups.delete(id);
      clearTimeout(this.expiry);
      clearTimeout(this.grace);
      // The end of the output says most, so it is read however slowly the node takes it.
      child.stdout?.resume();
      child.stderr?.resume();
      await Promise.race([closed, sleep(LINGER_MS).then(() => sleep(LOOK_AGAIN_MS))]);
      child.stdout?.destroy();
      child.stderr?.destroy();
      tell({ id, type: 'ended', code, signal, expired });
    });
  }

  extend(deadline) {
    clearTimeout(this.expiry);
    const expire = () => {
      this.expired = true;
      this.kill();
    };
    this.expiry = setTimeout(expire, Math.min(Math.max(0, deadline - now()), 2 ** 31 - 1));
  }

  stop(signal) {
    if (this.stopping) return;
    this.stopping = true;
    signalGroup(this.pid, signal);
    signalGroup(this.pid, 'SIGCONT');
    this.grace = setTimeout(() => this.kill(), Math.min(this.killAfterMs, 2 ** 31 - 1));
  }

  kill() {
    this.killedAt = Math.min(this.killedAt, now());
    signalGroup(this.pid, 'SIGKILL');
  }

  /** What the program left running would outlive the hold. */
  async emptied() {
    let member = findMember(this.pid);
    for (; member && now() < this.killedAt + LINGER_MS; member = findMember(this.pid, member)) {
      this.stop('SIGTERM');
      await sleep(LOOK_AGAIN_MS);
    }
    // A member that was forked while /proc was being read.
    this.kill();
  }
}

function sleep(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

function start(order) {
  const { id, deadline } = order;
  if (now() >= deadline) return tell({ id, type: 'ended', code: null, signal: 'SIGKILL', expired: true });
  try {
    new Group(order);
  } catch ({ code }) {
    tell({ id, type: 'failed', code });
  }
}

// Starts take milliseconds each, so a burst of them goes one to a turn of the loop, between the timers.
const orders = [];
function obey() {
  const order = orders[0];
  const group = groups.get(order.id);
  if (order.type === 'start') start(order);
  else if (order.type === 'stop') group?.stop(order.signal);
  else if (group) signalGroup(group.pid, order.signal);
  orders.shift();
  if (orders.length > 0) setImmediate(obey);
}

process.on('message', (order) => {
  if (order.type === 'extend') groups.get(order.id)?.extend(order.deadline);
  else if (orders.push(order) === 1) obey();
});
process.on('disconnect', () => process.exit());
process.on('exit', () => {
  for (const group of groups.values()) group.kill();
});
// A service manager signals every process at once, and the node needs this one while it drains.
for (const signal of ['SIGTERM', 'SIGINT', 'SIGHUP']) process.on(signal, () => {});
