conditions: {}
replicaCount: 1
image: {repository: planetlabs/draino, tag: old, pullPolicy: IfNotPresent}
rbac: {create: true}
