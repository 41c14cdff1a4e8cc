# Pods here may be privileged. Whoever can edit this namespace, or a DrainPolicy, can run code on your nodes.
apiVersion: v1
kind: Namespace
metadata:
  name: draino-repair
  labels:
    component: draino
    pod-security.kubernetes.io/enforce: privileged
