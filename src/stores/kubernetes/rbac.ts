import { checkNamespace, checkObjectName, checkResource, RESOURCES, VERBS } from './resources.js';

export interface RbacOptions {
  /** `default` unless given. */
  readonly namespace?: string | undefined;
  /** `default` unless given. */
  readonly serviceAccount?: string | undefined;
  /** `lease` (the default) or `configmap`. */
  readonly resource?: string | undefined;
}

/** The least Role that a node needs, and its RoleBinding. */
export function rbacManifest(options: RbacOptions = {}): [role: object, binding: object] {
  const namespace = checkNamespace(options.namespace ?? 'default');
  const account = checkObjectName(options.serviceAccount ?? 'default', 'ServiceAccount');
  const { group, plural } = RESOURCES[checkResource(options.resource)];
  const apiGroup = 'rbac.authorization.k8s.io';
  const apiVersion = `${apiGroup}/v1`;
  // Named for the account, so that applying a second account's manifest does not unbind the first.
  const name = `soloist-${plural}-${account}`;
  return [
    {
      apiVersion,
      kind: 'Role',
      metadata: { name, namespace },
      rules: [{ apiGroups: [group], resources: [plural], verbs: [...VERBS] }],
    },
    {
      apiVersion,
      kind: 'RoleBinding',
      metadata: { name, namespace },
      roleRef: { apiGroup, kind: 'Role', name },
      subjects: [{ kind: 'ServiceAccount', name: account, namespace }],
    },
  ];
}
