# Reboots each node that has the file /var/run/reboot-required, as kured does, but a canary first.
apiVersion: draino.dev/v1alpha1
kind: NodeRoll
metadata:
  name: reboots
spec:
  nodeSelector: {matchLabels: {kubernetes.io/os: linux}}
  onlyIf: [{condition: RebootRequired}]
  until: Repaired
  steps:
    - {name: reboot, cronJob: reboot, runOn: Node, reboots: true, timeout: 20m}
  stages:
    # With a selector, a control-plane node can be the canary where no worker can.
    - {name: canary, nodeSelector: {matchLabels: {kubernetes.io/os: linux}}, count: 1, soak: 30m}
    - {name: workers, allowUnfinished: 100%}
