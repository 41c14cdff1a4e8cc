# GKE labels a GPU or TPU node with the time of the work on its host, days ahead, and taints it just before.
# From 1.34.1 it may not set that taint, so keep the trigger on the label.
# Until an hour before that time, the node only gets a PreferNoSchedule taint. Once drained, it stays out
# until the label goes.
apiVersion: draino.dev/v1alpha1
kind: DrainPolicy
metadata:
  name: gke
spec:
  nodeSelector: {}
  triggers:  # These replace the operator's conditions, so add the faults that you watch for.
    - {name: scheduled, dueAt: {label: cloud.google.com/scheduled-maintenance-time}, lead: 1h}
    - {name: imminent, taint: cloud.google.com/impending-node-termination, urgent: true}
  maxCordoned: 10%
