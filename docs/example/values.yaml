# Two pools that mend themselves, and a roll that reboots the nodes that ask. It is no dry run.
# In your copy, set the pools' labels and the power-cycle command.
conditions: [CperHardwareErrorFatal]    # For the nodes of no pool, which are drained and not repaired.
extraArgs:
  history:
rbac:
  extraRoles: [notice]

policies:
  web:
    nodeSelector: {matchLabels: {pool: web}}
    triggers:
      - {condition: CperHardwareErrorFatal}
    drainBuffer: 1m
    evictEmptydirPods: true    # Without this, a pod with an emptyDir stays and blocks the repair.
    repair:
      steps:
        - {name: reboot, cronJob: reboot, runOn: Node, reboots: true, timeout: 15m}
    verify: {cronJob: verify, timeout: 5m}
  database:
    nodeSelector: {matchLabels: {pool: database}}
    triggers:
      - {condition: CperHardwareErrorFatal}
      - {condition: Ready, status: Unknown, for: 10m}
    maxCordoned: 1
    evictEmptydirPods: true
    repair:    # If the reboot does not help, or the node is dead, the power is cycled.
      steps:
        - {name: reboot, cronJob: reboot, runOn: Node, reboots: true, timeout: 15m}
        - {name: power-cycle, cronJob: power-cycle, reboots: true, timeout: 20m}
    verify: {cronJob: verify, timeout: 5m}

rolls:
  reboots:
    nodeSelector: {}
    onlyIf: [{condition: RebootRequired}]
    until: Repaired
    steps:
      - {name: reboot, cronJob: reboot, runOn: Node, reboots: true, timeout: 15m}
    verify: {cronJob: verify, timeout: 5m}
    # windows: ["Sat 02:00-06:00 Europe/Berlin"]
    stages:
      - {name: canary, nodeSelector: {matchLabels: {pool: web}}, count: 1, soak: 30m}
      - {name: web, nodeSelector: {matchLabels: {pool: web}}, oneAtATime: topology.kubernetes.io/zone}
      - {name: database, nodeSelector: {matchLabels: {pool: database}}}

cronJobs:
  reboot: true
  verify: true
  power-cycle:
    containers:
      - name: power-cycle
        image: busybox:1.37
        # Replace this with a call to your cloud or to the machine's management controller.
        command: [sh, -c, 'echo "No command is set to power-cycle $NODE_NAME"; exit 1']
