// Ties a node to the life cycle of a Nest application.
import { type DynamicModule, type FactoryProvider, Inject, Logger, Module, Scope } from '@nestjs/common';
import { MetadataScanner, ModulesContainer } from '@nestjs/core';
import { configError, hasCode, messageOf, quote } from '../../base/errors.js';
import { checkFunction, checkOptions } from '../../base/input.js';
import type { Cluster } from '../../cluster/cluster.js';
import { connect } from '../../cluster/connect.js';
import type { ConnectOptions } from '../../cluster/options.js';
import type { Role } from '../../roles/role.js';
import { type Mark, marksOf } from './declarations.js';
import { SOLOIST_CLUSTER } from './injection.js';

export interface SoloistAsyncOptions
  extends Pick<DynamicModule, 'imports'>,
    Pick<FactoryProvider<ConnectOptions>, 'inject' | 'useFactory'> {}

interface Marked {
  /** `Class.method`. */
  where: string;
  mark: Mark;
  call(argument: unknown): unknown;
}

const log = new Logger('Soloist');

function line({ err, ...fields }: { err?: unknown }, message: string): string {
  return `${message} ${JSON.stringify({ ...fields, error: err === undefined ? err : messageOf(err) })}`;
}

/** Nest shows every level by default, so a line for each good run would drown the rest. */
const faultsOnly = {
  debug() {},
  info() {},
  warn: (fields: object, message: string) => log.warn(line(fields, message)),
  error: (fields: { err?: unknown }, message: string) =>
    log.error(line(fields, message), fields.err instanceof Error ? fields.err.stack : undefined),
};

function* findMarked(modules: ModulesContainer): Generator<Marked> {
  const scanner = new MetadataScanner();
  const seen = new Set<object>();
  for (const { providers, controllers } of modules.values()) {
    for (const wrapper of [...providers.values(), ...controllers.values()]) {
      const instance = wrapper.instance as Record<string, (argument: unknown) => unknown> | undefined;
      if (typeof instance !== 'object' || instance === null || seen.has(instance)) continue;
      seen.add(instance);
      const prototype = Object.getPrototypeOf(instance);
      for (const key of scanner.getAllMethodNames(prototype)) {
        for (const mark of marksOf(prototype[key])) {
          const where = `${prototype.constructor.name}.${key}`;
          if (wrapper.scope === Scope.TRANSIENT || !wrapper.isDependencyTreeStatic()) {
            throw configError(`${where} has no single instance to run on.`, 'Move it to a provider of default scope.');
          }
          yield { where, mark, call: (argument) => instance[key]?.(argument) };
        }
      }
    }
  }
}

/** Import it once, in the root module. It is global. */
export class SoloistModule {
  readonly #cluster: Cluster;
  readonly #modules: ModulesContainer;

  static forRoot(options: ConnectOptions = {}): DynamicModule {
    return SoloistModule.forRootAsync({ useFactory: () => options });
  }

  static forRootAsync(options: SoloistAsyncOptions): DynamicModule {
    checkOptions(options, ['imports', 'inject', 'useFactory'], 'forRootAsync');
    const { imports = [], inject = [], useFactory } = options;
    checkFunction(useFactory, 'useFactory');
    const join = async (...injected: unknown[]) => connect({ logger: faultsOnly, ...(await useFactory(...injected)) });
    const providers = [{ provide: SOLOIST_CLUSTER, inject, useFactory: join }];
    return { module: SoloistModule, global: true, imports, providers, exports: [SOLOIST_CLUSTER] };
  }

  constructor(cluster: Cluster, modules: ModulesContainer) {
    this.#cluster = cluster;
    this.#modules = modules;
    // Nest starts a global module first and stops it last, so runs would meet providers that are not ready, or are
    // closed. It orders hooks by distance from the root module, which is at 1: this starts last and stops first.
    for (const module of modules.values()) if (module.metatype === SoloistModule) module.distance = 0;
  }

  /** @internal */
  async onApplicationBootstrap(): Promise<void> {
    try {
      const marked = [...findMarked(this.#modules)];
      const roles = new Map<string, Role>();
      for (const method of marked) this.#declare(method, marked, roles);
    } catch (error) {
      await this.onModuleDestroy();
      throw error;
    }
  }

  /** @internal Never rejects: that would keep Nest from calling the other modules' hooks. */
  async onModuleDestroy(): Promise<void> {
    await this.#cluster.close().catch((error) => log.error(messageOf(error)));
  }

  #declare({ where, mark, call }: Marked, all: Marked[], roles: Map<string, Role>): void {
    try {
      if (mark.kind === 'job') {
        const options = mark.options();
        if (!options) return;
        this.#cluster.schedule(mark.name ?? where, options, call);
        if (options.cron && !options.timezone && !hostKeepsUtc()) {
          log.warn(`${where} is scheduled in UTC, not in this host's zone. Give it a timeZone.`);
        }
        return;
      }
      const role = roles.get(mark.role) ?? this.#cluster.role(mark.role, placement(mark.role, all));
      roles.set(mark.role, role.on(mark.kind, call));
    } catch (error) {
      if (!hasCode(error, 'SOLOIST_CONFIG')) throw error;
      throw configError(`${where}: ${error.message.replace(error.remedy, '').trim()}`, error.remedy, { cause: error });
    }
  }
}

function placement(role: string, all: Marked[]) {
  const given = all.flatMap(({ mark }) => (mark.kind !== 'job' && mark.role === role && mark.options) || []);
  if (given.length > 1) throw configError(`The role ${quote(role)} is given options twice.`, 'Give them once.');
  return given[0];
}

const hostKeepsUtc = () => [0, 6].every((month) => new Date(2030, month).getTimezoneOffset() === 0);

// Called by hand, as the package is compiled without experimentalDecorators.
Inject(SOLOIST_CLUSTER)(SoloistModule, undefined, 0);
Inject(ModulesContainer)(SoloistModule, undefined, 1);
Module({})(SoloistModule);
