# Written by `make generate`, from tests/manifests/admission.py. It needs Kubernetes 1.30.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: <name>-keep-watching-cronjobs
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - batch
      apiVersions:
      - '*'
      resources:
      - jobs
      operations:
      - CREATE
  matchConditions:
  - name: who
    expression: 'false'
  validations:
  - expression: 'true'
    message: >-
      it matches no request
  paramKind:
    apiVersion: batch/v1
    kind: CronJob
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: <name>-keep-watching-cronjobs
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  policyName: <name>-keep-watching-cronjobs
  validationActions:
  - Deny
  paramRef:
    name: none
    parameterNotFoundAction: Allow
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: <name>-operator-pods
  labels:
    component: draino
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ''
      apiVersions:
      - '*'
      resources:
      - pods
      operations:
      - CREATE
    - apiGroups:
      - batch
      apiVersions:
      - '*'
      resources:
      - jobs
      operations:
      - CREATE
  matchConditions:
  - name: who
    expression: >-
      request.userInfo.username == "<account>"
  validations:
  - expression: >-
      request.kind.kind != "Pod" || request.dryRun
    message: >-
      the operator may create a pod here only as a dry run
  - expression: >-
      request.kind.kind != "Job" || object.metadata.?labels.orValue({})[?"draino.dev/cron-job"].orValue("") in <cron-jobs>
    message: >-
      this Job's CronJob is not listed; add it to admission.cronJobs
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: <name>-operator-pods
  labels:
    component: draino
spec:
  policyName: <name>-operator-pods
  validationActions:
  - Deny
  matchResources:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: <repair-namespace>
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: <name>-operator-jobs
  labels:
    component: draino
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - batch
      apiVersions:
      - '*'
      resources:
      - jobs
      operations:
      - CREATE
  matchConditions:
  - name: who
    expression: >-
      request.userInfo.username == "<account>"
  variables:
  - name: pod
    expression: dyn(object.spec.template)
  - name: listed
    expression: dyn(params.spec.jobTemplate.spec.template)
  validations:
  - expression: >-
      variables.pod.spec.?containers.orValue([]).map(c, c.name) == variables.listed.spec.?containers.orValue([]).map(c,
      c.name) && variables.pod.spec.?containers.orValue([]).all(a, variables.listed.spec.?containers.orValue([]).exists(b,
      a.all(k, k in ["env", "terminationMessagePolicy"] || k in b && a[k] == b[k]) && b.all(k, k in ["env", "terminationMessagePolicy"]
      || k in a) && a.?env.orValue([]).filter(e, !(e.name in ["NODE_NAME", "BOOT_ID", "ROLL_REVISION"] && !has(e.valueFrom)))
      == b.?env.orValue([]).filter(e, !(e.name in ["NODE_NAME", "BOOT_ID", "ROLL_REVISION"] && !has(e.valueFrom)))))
      && variables.pod.spec.?initContainers.orValue([]).map(c, c.name) == variables.listed.spec.?initContainers.orValue([]).map(c,
      c.name) && variables.pod.spec.?initContainers.orValue([]).all(a, variables.listed.spec.?initContainers.orValue([]).exists(b,
      a.all(k, k in ["env", "terminationMessagePolicy"] || k in b && a[k] == b[k]) && b.all(k, k in ["env", "terminationMessagePolicy"]
      || k in a) && a.?env.orValue([]).filter(e, !(e.name in ["NODE_NAME", "BOOT_ID", "ROLL_REVISION"] && !has(e.valueFrom)))
      == b.?env.orValue([]).filter(e, !(e.name in ["NODE_NAME", "BOOT_ID", "ROLL_REVISION"] && !has(e.valueFrom)))))
    message: >-
      the Job's images, commands or containers differ from those of its CronJob
  - expression: >-
      variables.pod.spec.all(k, k in ["containers", "initContainers", "nodeName", "tolerations", "affinity", "restartPolicy",
      "activeDeadlineSeconds"] || k in variables.listed.spec && variables.pod.spec[k] == variables.listed.spec[k])
      && variables.listed.spec.all(k, k in ["containers", "initContainers", "nodeName", "tolerations", "affinity",
      "restartPolicy", "activeDeadlineSeconds"] || k in variables.pod.spec)
    message: >-
      the Job's volumes or privileges differ from those of its CronJob
  - expression: >-
      variables.pod.?metadata.?labels.orValue({}).all(k, k in ["draino.dev/step", "controller-uid", "job-name"]
      || k.startsWith("batch.kubernetes.io/") || k in variables.listed.?metadata.?labels.orValue({}) && variables.pod.?metadata.?labels.orValue({})[k]
      == variables.listed.?metadata.?labels.orValue({})[k]) && variables.listed.?metadata.?labels.orValue({}).all(k,
      k in ["draino.dev/step", "controller-uid", "job-name"] || k.startsWith("batch.kubernetes.io/") || k in variables.pod.?metadata.?labels.orValue({}))
      && variables.pod.?metadata.?annotations.orValue({}).all(k, k in ["draino/node"] || k in variables.listed.?metadata.?annotations.orValue({})
      && variables.pod.?metadata.?annotations.orValue({})[k] == variables.listed.?metadata.?annotations.orValue({})[k])
      && variables.listed.?metadata.?annotations.orValue({}).all(k, k in ["draino/node"] || k in variables.pod.?metadata.?annotations.orValue({}))
    message: >-
      the Job's pod's labels or annotations differ from those of its CronJob
  paramKind:
    apiVersion: batch/v1
    kind: CronJob
