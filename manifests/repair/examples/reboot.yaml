# Asks the node's systemd for an orderly reboot. Use it as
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
          hostPID: true
          containers:
            - name: reboot
              image: busybox:1.37
              # Signal 39 is SIGRTMIN+5.
              command: [sh, -c, "kill -39 1 && sleep 600"]
              securityContext:
                runAsUser: 0
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL], add: [KILL]}
                appArmorProfile: {type: Unconfined}  # From Kubernetes 1.30. The default profile stops the signal.
