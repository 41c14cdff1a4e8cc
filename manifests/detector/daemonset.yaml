# node-problem-detector, with its own kernel and file-system rules, and the plugin in ../node-problem-detector/.
# Leave it out if your cluster runs one already, as GKE and AKS do: two would overwrite each other's conditions.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: draino-detector
  namespace: kube-system
  labels: {component: draino-detector}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: draino-detector
  labels: {component: draino-detector}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:node-problem-detector"}
subjects:
  - {kind: ServiceAccount, name: draino-detector, namespace: kube-system}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: draino-detector
  namespace: kube-system
  labels: {component: draino-detector}
spec:
  selector:
    matchLabels: {component: draino-detector}
  template:
    metadata:
      labels: {component: draino-detector}
    spec:
      serviceAccountName: draino-detector
      priorityClassName: system-node-critical
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      containers:
        - name: node-problem-detector
          image: registry.k8s.io/node-problem-detector/node-problem-detector:v1.36.0
          command:
            - /node-problem-detector
            - --config.system-log-monitor=/config/kernel-monitor.json,/config/readonly-monitor.json
            - --config.custom-plugin-monitor=/reboot-required/config.json
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          resources:
            requests: {cpu: 10m, memory: 48Mi}
            limits: {memory: 128Mi}
          securityContext:
            privileged: true  # No other container may open /dev/kmsg.
          volumeMounts:
            - {name: kernel-log, mountPath: /dev/kmsg, readOnly: true}
            - {name: run, mountPath: /host/run, readOnly: true}
            - {name: plugin, mountPath: /reboot-required, readOnly: true}
      volumes:
        - {name: kernel-log, hostPath: {path: /dev/kmsg}}
        - {name: run, hostPath: {path: /run}}
        - {name: plugin, configMap: {name: reboot-required}}
