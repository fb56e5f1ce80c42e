// The cluster as a provider, and the decorators that need it injected.
import { Inject } from '@nestjs/common';
import { configError } from '../../base/errors.js';
import type { Cluster } from '../../cluster/cluster.js';
import type { WithLockOptions } from '../../locks/locks.js';

/** The injection token of this application's `Cluster`. */
export const SOLOIST_CLUSTER = Symbol('SOLOIST_CLUSTER');

export function InjectCluster(): PropertyDecorator & ParameterDecorator {
  return Inject(SOLOIST_CLUSTER);
}

/** Runs a method inside `withLock`. A function makes the lock's name from the method's arguments. */
export function Locked<Args extends unknown[]>(name: string | ((...args: Args) => string), options?: WithLockOptions) {
  return <Method extends (...args: never[]) => Promise<unknown>>(
    target: object,
    key: string | symbol,
    descriptor: TypedPropertyDescriptor<Method>,
  ): void => {
    const method = descriptor?.value;
    if (typeof method !== 'function') {
      throw configError('@Locked is not on a method.', 'Put it on one, and turn experimentalDecorators on.');
    }
    // As a property, the cluster is there in every scope and before any life-cycle hook, and is each application's own.
    InjectCluster()(target, SOLOIST_CLUSTER);
    async function locked(this: { [SOLOIST_CLUSTER]?: Cluster } | undefined, ...args: Args) {
      const cluster = this?.[SOLOIST_CLUSTER];
      if (!cluster) {
        throw configError(
          `${target.constructor.name}.${String(key)} has no cluster to lock in.`,
          'Call it on an instance that Nest has constructed, after the constructor.',
        );
      }
      const work = () => Reflect.apply(method as Method, this, args);
      return cluster.withLock(typeof name === 'function' ? name(...args) : name, options ?? {}, work);
    }
    // Routes, guards and our own marks are kept on the function.
    for (const entry of Reflect.getOwnMetadataKeys(method)) {
      Reflect.defineMetadata(entry, Reflect.getOwnMetadata(entry, method), locked);
    }
    descriptor.value = Object.defineProperty(locked, 'name', { value: method.name }) as unknown as Method;
  };
}
