# GPU nodes on EKS, one at a time. Training jobs may finish, unless the card is lost: Xid 79 says that it has
# fallen off the bus, and Xid 48 that its memory has an error that cannot be corrected.
apiVersion: draino.dev/v1alpha1
kind: DrainPolicy
metadata:
  name: gpu
spec:
  nodeSelector:
    matchLabels: {pool: gpu}
  priority: 10
  triggers:
    - name: xid
      condition: AcceleratedHardwareReady
      status: "False"
      reason: NvidiaXID(48|79)Error
      urgent: true
      maxBlockingTime: 0s
      clearedBy: Reboot
    - {name: degraded, condition: AcceleratedHardwareReady, status: "False", for: 10m}
    - {name: unreachable, condition: Ready, status: Unknown, for: 10m}
  maxCordoned: 1
  drainBuffer: 30m
  blockingPodSelector: kind=training
