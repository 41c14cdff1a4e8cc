apiVersion: apps/v1
kind: Deployment
metadata:
  name: k8s-spot-rescheduler
  namespace: kube-system
  labels: {app: k8s-spot-rescheduler}
spec:
  replicas: 1
  selector:
    matchLabels: {app: k8s-spot-rescheduler}
  template:
    metadata:
      labels: {app: k8s-spot-rescheduler}
    spec:
      serviceAccountName: k8s-spot-rescheduler
      securityContext:
        runAsNonRoot: true
        runAsUser: 100
        runAsGroup: 101
        seccompProfile: {type: RuntimeDefault}
      nodeSelector: {kubernetes.io/os: linux}
      containers:
        - name: k8s-spot-rescheduler
          image: draino-py:0.3.0
          command:
            - /rescheduler
            # Remove this once the events show the moves that you expect.
            - --dry-run
            - --listen-address=:9235
            - --on-demand-node-label=kubernetes.io/role=worker
            - --spot-node-label=kubernetes.io/role=spot-worker
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
          ports:
            - {name: http, containerPort: 9235}
          startupProbe:
            httpGet: {path: /healthz, port: 9235}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: 9235}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: 9235}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 192Mi}
            # It keeps a view of every pod.
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
