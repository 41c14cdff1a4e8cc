# Passes if the node can start a pod, and write to its disk and read that back. Add checks for your own hardware.
# Use it as `verify: {cronJob: verify}`. It holds no privilege.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: verify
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
          nodeSelector: {kubernetes.io/os: linux}
          containers:
            - name: verify
              image: busybox:1.37
              command:
                - sh
                - -ec
                - |
                  echo "Checking $NODE_NAME"
                  dd if=/dev/urandom of=/scratch/first bs=1M count=16 conv=fsync
                  cp /scratch/first /scratch/second
                  cmp /scratch/first /scratch/second
              volumeMounts:
                - {name: scratch, mountPath: /scratch}
              securityContext:
                runAsUser: 65534
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
          volumes:
            - {name: scratch, emptyDir: {}}
