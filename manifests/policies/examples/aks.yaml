# AKS announces work on a node's VM some minutes ahead. A Freeze lasts seconds, and is not worth a drain.
apiVersion: draino.dev/v1alpha1
kind: DrainPolicy
metadata:
  name: aks
spec:
  nodeSelector: {}
  triggers:
    - name: maintenance
      condition: VMEventScheduled
      message: Reboot|Redeploy|Preempt|Terminate
      urgent: true
