# Such as [ReadonlyFilesystem, "Ready=Unknown,10m"]. With no conditions, policies or rolls, it watches the
# conditions of a stock node-problem-detector, as a dry run unless dryRun is false.
conditions: []
dryRun:

# A weekly roll that installs each node's updates by apt or dnf, and reboots it. The first run begins at once.
updates:
  enabled: false
  roll: {}  # Fields in place of the shipped roll's, such as windows.
# A roll that reboots each node that asks for it, as kured does.
reboots:
  enabled: false
  roll: {}
# node-problem-detector. By default it comes with `reboots`. Set false if the cluster runs one already.
detector:
  enabled:

# Flags, without their dashes. For example:
#   evict-emptydir-pods:
#   drain-buffer: 5m
#   protected-namespace: [vault, storage]
# Or a list, such as [--evict-emptydir-pods, --drain-buffer=5m]. A default of {} would make Helm warn of one.
extraArgs:

# By name, the spec of each DrainPolicy and each NodeRoll. Their flags, roles and namespaces follow.
policies: {}
rolls: {}
# By name, the CronJobs of steps and checks: a pod's spec, or `true` for the shipped `reboot` and `verify`.
cronJobs: {}

# For the operator, such as a Secret for --prometheus-token-file.
extraVolumes: []
extraVolumeMounts: []

# For both programs, as in a container's env. For example: [{name: HTTPS_PROXY, value: "http://proxy:3128"}]
extraEnv: []

# A Secret in the release's namespace that holds the webhook's URL.
webhook:
  secretName: ""
  secretKey: url

# One leads and one stands by, to finish the drain of the leader's own node.
replicaCount: 2

# Such as registry.example.com/mirror. Every image of the chart then comes from there.
imageRegistry: ""
image:
  repository: draino-py
  tag: ""  # The chart's appVersion.
  digest: ""  # Such as sha256:..., which then replaces the tag. A released chart has one.
  pullPolicy: IfNotPresent
imagePullSecrets: []

resources:
  requests: {cpu: 150m, memory: 128Mi}
  limits: {memory: 512Mi}  # The capacity check keeps a view of every pod.

rbac:
  create: true
  serviceAccountName: ""  # Read only when create is false.
  # `notice`; and for policies and rolls from elsewhere, any of surge, capacity, reserve, hand-over and repair.
  extraRoles: []

# The groups of people who may use `kubectl draino`. On call needs Kubernetes 1.30.
people:
  viewerGroups: []
  onCallGroups: []

# Admission policies that confine the operator. By default they are on from Kubernetes 1.30, unless
# rbac.create is false or rbac.extraRoles says that there are Jobs or labels that the chart does not know.
admission:
  enabled:
  cronJobs: []  # It may run these, besides those that the policies and rolls name.
  nodeLabels: []  # It may set these too. After you change a drained label, list the old one for a while.
  nodeAnnotations: []  # Likewise.

# With false, an upgrade leaves the CRDs as they are. They always stay after an uninstall.
crds:
  install: true

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}  # When empty, the replicas prefer different nodes.
# nameOverride, fullnameOverride: as in other charts.
# priorityClassName: system-cluster-critical in kube-system, and none elsewhere.

securityContext:
  runAsNonRoot: true
  runAsUser: 100
  runAsGroup: 101
  seccompProfile: {type: RuntimeDefault}
containerSecurityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

podDisruptionBudget:
  enabled: true

networkPolicy:
  enabled: false
  from: []  # Who may read the metrics. When empty, anyone.
  egress: []  # Rules in place of the default, which allows DNS and the ports 443, 6443 and 8443.

# These two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  scrapeTimeout: ""  # Prometheus's own.
  labels: {}
  annotations: {}
prometheusRule:
  enabled: false
  labels: {}
  rules: []  # Your own, beside the chart's.
  runbookUrl: ""  # Where docs/runbooks.md can be read.

rescheduler:
  enabled: false
  dryRun: true
  # For example:
  #   on-demand-node-label: kubernetes.io/role=worker
  #   spot-node-label: kubernetes.io/role=spot-worker
  extraArgs:
  serviceAccountName: ""  # Read only when rbac.create is false.
  resources:
    requests: {cpu: 100m, memory: 192Mi}
    limits: {memory: 512Mi}
