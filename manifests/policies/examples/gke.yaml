# GKE labels a GPU or TPU node days before work on its host, and taints it just before.
# From 1.34.1 it may not set that taint, so keep the trigger on the label.
# A drained node stays out until the label goes.
apiVersion: draino.dev/v1alpha1
kind: DrainPolicy
metadata:
  name: gke
spec:
  nodeSelector: {}
  triggers:
    - {name: scheduled, label: cloud.google.com/scheduled-maintenance-time}
    - {name: imminent, taint: cloud.google.com/impending-node-termination, urgent: true}
  maxCordoned: 10%
