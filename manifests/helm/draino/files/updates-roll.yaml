# Installs each node's updates once a week: on one canary, then on the workers, and last on the control plane.
apiVersion: draino.dev/v1alpha1
kind: NodeRoll
metadata:
  name: updates
spec:
  nodeSelector: {matchLabels: {kubernetes.io/os: linux}}
  every: 168h
  until: Repaired
  maxUnavailable: 10%
  prepare: {cronJob: download-updates, timeout: 30m}
  steps:
    - {name: install, cronJob: install-updates, runOn: Node, timeout: 1h}
    - {name: reboot, cronJob: reboot-after-updates, runOn: Node, reboots: true, timeout: 20m}
  verify: {cronJob: check-updates}
  stages:
    # With a selector, a control-plane node can be the canary where no worker can.
    - {name: canary, nodeSelector: {matchLabels: {kubernetes.io/os: linux}}, count: 1, soak: 2h}
    - {name: workers, allowUnfinished: 100%}
