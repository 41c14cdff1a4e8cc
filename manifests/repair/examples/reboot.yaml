# Asks the node's systemd for an orderly reboot. docs/reference/steps.md says which systems that suits. Use it as
#   {name: reboot, cronJob: reboot, runOn: Node, reboots: true}
# It runs as root among the node's processes, and can signal any of them. Treat it as root on the node.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: reboot
  namespace: draino-repair
spec:
  suspend: true
  schedule: "@yearly"  # Required, and never used.
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          # A kubelet under disk or PID pressure admits only critical pods.
          priorityClassName: system-node-critical
          # While the network plugin is broken, only a pod on the host's network starts.
          hostNetwork: true
          hostPID: true
          nodeSelector: {kubernetes.io/os: linux}
          containers:
            - name: reboot
              image: busybox:1.37
              command:
                - sh
                - -ec
                - |
                  # A kubelet may run this pod again after the boot.
                  boot=$(cat /host/proc/sys/kernel/random/boot_id)
                  [ "$boot" = "${BOOT_ID:-$boot}" ] || exit 0
                  if [ -d /host/run/systemd/seats ]; then
                    # Through logind, so that the kubelet can first stop its pods.
                    chroot /host busctl call org.freedesktop.login1 /org/freedesktop/login1 \
                      org.freedesktop.login1.Manager Reboot b false
                  else
                    kill -39 1  # SIGRTMIN+5
                  fi
                  sleep 600
              volumeMounts: [{name: host, mountPath: /host, readOnly: true}]
              securityContext:
                runAsUser: 0
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL], add: [KILL, SYS_CHROOT]}
                appArmorProfile: {type: Unconfined}  # From Kubernetes 1.30. The default profile stops the signal.
          volumes: [{name: host, hostPath: {path: /}}]
---
# GKE refuses a critical pod outside kube-system unless a quota covers it. This one is no real limit.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: critical-pods
  namespace: draino-repair
spec:
  hard: {pods: "5000"}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-node-critical]}
