# An example: upgrades k3s, the servers first. Set the version in all three places, and apply the file.
# It needs manifests/repair/. Go one minor version at a time.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: upgrade-k3s
  namespace: draino-repair
spec:
  suspend: true
  schedule: "@yearly"  # Required, and never used.
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          hostNetwork: true
          hostPID: true
          containers:
            # It replaces the node's k3s program with its own, and stops the old one, which systemd restarts.
            - name: upgrade
              image: rancher/k3s-upgrade:v1.35.2-k3s1
              securityContext: {privileged: true}
              volumeMounts: [{name: host, mountPath: /host}]
          volumes: [{name: host, hostPath: {path: /}}]
---
apiVersion: draino.dev/v1alpha1
kind: NodeRoll
metadata:
  name: k3s
spec:
  nodeSelector: {}
  revision: v1.35.2+k3s1
  expect: {kubeletVersion: v1.35.2+k3s1}
  until: Repaired
  steps: [{name: upgrade, cronJob: upgrade-k3s, runOn: Node}]
  stages:
    - name: first-server
      nodeSelector: &servers {matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]}
      count: 1
      soak: 15m
      drain: false  # Containers keep running while k3s restarts.
    - {name: servers, nodeSelector: *servers, drain: false}
    - {name: agents, maxUnavailable: 10%}
