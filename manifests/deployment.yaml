apiVersion: apps/v1
kind: Deployment
metadata:
  name: draino
  namespace: kube-system
  labels: {component: draino}
spec:
  # One leads and one stands by, to finish the drain of the leader's own node.
  replicas: 2
  selector:
    matchLabels: {component: draino}
  template:
    metadata:
      labels: {component: draino}
    spec:
      serviceAccountName: draino
      priorityClassName: system-cluster-critical
      # Preferred, not required: a replica must be able to move even when few nodes are left.
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {component: draino}
      securityContext:
        runAsNonRoot: true
        runAsUser: 100
        runAsGroup: 101
        seccompProfile: {type: RuntimeDefault}
      nodeSelector: {kubernetes.io/os: linux}
      containers:
        - name: draino
          image: draino-py:0.3.0
          command:
            - /draino
            # Remove this once the events show that it picks the right nodes.
            - --dry-run
            # What a stock node-problem-detector reports. manifests/detector/ has one.
            - ReadonlyFilesystem
            - XfsShutdown
            - CperHardwareErrorFatal
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
          ports:
            - {name: http, containerPort: 10002}
          startupProbe:
            httpGet: {path: /healthz, port: 10002}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: 10002}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: 10002}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 150m, memory: 128Mi}
            limits: {memory: 512Mi}  # The capacity check keeps a view of every pod.
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
