# As someone would have written them for planetlabs/draino's chart.
dryRun: false
conditions:
  - KernelDeadlock
  - Ready=Unknown,10m
extraArgs:
  evict-emptydir-pods:
  evict-unreplicated-pods: ""
  evict-daemonset-pods: true
  drain-buffer: 0
  node-label-expr: metadata.labels['pool'] == 'workers'
replicaCount: 1
podLabels:
  team: platform
podAnnotations:
  prometheus.io/port: "10002"
rbac:
  create: true
  serviceAccountName:
tolerations:
  - operator: Exists
securityContext:
  fsGroup: 101
  privileged: false
  readOnlyRootFilesystem: true
