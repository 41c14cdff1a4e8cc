apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: draino
  namespace: kube-system
  labels: {component: draino}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {component: draino}
