# Written by `make generate`, from tests/manifests/admission.py. It needs Kubernetes 1.30.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: <name>-operator-jobs-<binding>
  labels:
    component: draino
spec:
  policyName: <name>-operator-jobs
  validationActions:
  - Deny
  paramRef:
    name: <cron-job>
    namespace: <repair-namespace>
    parameterNotFoundAction: Deny
  matchResources:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: <repair-namespace>
    objectSelector:
      matchLabels:
        draino.dev/cron-job: <cron-job>
