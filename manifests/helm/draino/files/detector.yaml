# Makes node-problem-detector report RebootRequired while /var/run/reboot-required exists on the node.
# In the detector's DaemonSet:
#   - mount this ConfigMap at /reboot-required, and the host's /run at /host/run, read-only;
#   - add --config.custom-plugin-monitor=/reboot-required/config.json.
apiVersion: v1
kind: ConfigMap
metadata:
  name: reboot-required
  namespace: kube-system
data:
  config.json: |
    {
      "plugin": "custom",
      "pluginConfig": {"invoke_interval": "30s", "timeout": "5s", "max_output_length": 80, "concurrency": 1},
      "source": "reboot-required",
      "conditions": [{"type": "RebootRequired", "reason": "NoRebootRequired", "message": "No reboot is required"}],
      "rules": [
        {
          "type": "permanent",
          "condition": "RebootRequired",
          "reason": "RebootRequired",
          "path": "/bin/sh",
          "args": ["/reboot-required/check.sh", "/host/run"]
        }
      ]
    }
  # To the detector, 0 is False, 1 is True, and any other status is Unknown.
  check.sh: |
    [ -d "$1" ] || { echo "$1 is not mounted"; exit 2; }
    [ -e "$1/reboot-required" ] || exit 0
    echo "/var/run/reboot-required exists"
    exit 1
---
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
