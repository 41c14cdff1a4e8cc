# Written by `make generate`, from tests/manifests/admission.py. It needs Kubernetes 1.30.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: draino-on-call-nodes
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
      - nodes
      operations:
      - UPDATE
  matchConditions:
  - name: who
    expression: >-
      authorizer.group("draino.dev").resource("noderolls").check("confined").allowed() && !authorizer.group("draino.dev").resource("noderolls").check("unconfined").allowed()
  validations:
  - expression: >-
      object.metadata.?annotations.orValue({}).all(k, k in ["draino/hold", "draino/drain-request", "draino/drain-at",
      "draino/drain-for", "draino/drain-retry", "draino/retry-once", "draino/roll-requests"] || k in oldObject.metadata.?annotations.orValue({})
      && object.metadata.?annotations.orValue({})[k] == oldObject.metadata.?annotations.orValue({})[k]) && oldObject.metadata.?annotations.orValue({}).all(k,
      k in ["draino/hold", "draino/drain-request", "draino/drain-at", "draino/drain-for", "draino/drain-retry",
      "draino/retry-once", "draino/roll-requests"] || k in object.metadata.?annotations.orValue({})) && object.metadata.?labels.orValue({}).all(k,
      false || k in oldObject.metadata.?labels.orValue({}) && object.metadata.?labels.orValue({})[k] == oldObject.metadata.?labels.orValue({})[k])
      && oldObject.metadata.?labels.orValue({}).all(k, false || k in object.metadata.?labels.orValue({})) && object.metadata.?ownerReferences
      == oldObject.metadata.?ownerReferences && object.metadata.?finalizers == oldObject.metadata.?finalizers &&
      object.spec.?taints == oldObject.spec.?taints && object.spec.?podCIDR == oldObject.spec.?podCIDR && object.spec.?podCIDRs
      == oldObject.spec.?podCIDRs && object.spec.?providerID == oldObject.spec.?providerID && object.spec.?configSource
      == oldObject.spec.?configSource
    message: >-
      on call may only cordon, uncordon, hold, drain, retry and cancel a node
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: draino-on-call-nodes
  labels:
    component: draino
spec:
  policyName: draino-on-call-nodes
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: draino-on-call-rolls
  labels:
    component: draino
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - draino.dev
      apiVersions:
      - '*'
      resources:
      - noderolls
      - drainpolicies
      operations:
      - CREATE
      - UPDATE
  matchConditions:
  - name: who
    expression: >-
      authorizer.group("draino.dev").resource("noderolls").check("confined").allowed() && !authorizer.group("draino.dev").resource("noderolls").check("unconfined").allowed()
  validations:
  - expression: >-
      oldObject != null && object.spec == oldObject.spec || request.kind.kind == "NodeRoll" && dyn(object.spec).all(k,
      k in ["nodeSelector", "nodeNames", "revision", "until", "maxUnavailable"]) && (oldObject == null || "draino/selector"
      in oldObject.metadata.?annotations.orValue({}) && dyn(oldObject.spec).all(k, k in ["nodeSelector", "nodeNames",
      "revision", "until", "maxUnavailable"]))
    message: >-
      on call may write only the rolls of `kubectl draino drain`, which name no Job
  - expression: >-
      oldObject == null || object.metadata.?annotations.orValue({}).all(k, k in ["draino/pause", "draino/resumed",
      "draino/requested-by", "draino/retried-at", "draino/retried-by", "draino/retried-workloads"] || k in oldObject.metadata.?annotations.orValue({})
      && object.metadata.?annotations.orValue({})[k] == oldObject.metadata.?annotations.orValue({})[k]) && oldObject.metadata.?annotations.orValue({}).all(k,
      k in ["draino/pause", "draino/resumed", "draino/requested-by", "draino/retried-at", "draino/retried-by", "draino/retried-workloads"]
      || k in object.metadata.?annotations.orValue({})) && object.metadata.?labels.orValue({}).all(k, false || k
      in oldObject.metadata.?labels.orValue({}) && object.metadata.?labels.orValue({})[k] == oldObject.metadata.?labels.orValue({})[k])
      && oldObject.metadata.?labels.orValue({}).all(k, false || k in object.metadata.?labels.orValue({})) && object.metadata.?ownerReferences
      == oldObject.metadata.?ownerReferences && object.metadata.?finalizers == oldObject.metadata.?finalizers
    message: >-
      on call may only pause, resume and retry this
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: draino-on-call-rolls
  labels:
    component: draino
spec:
  policyName: draino-on-call-rolls
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: draino-on-call-pause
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
      - configmaps
      operations:
      - CREATE
    - apiGroups:
      - coordination.k8s.io
      apiVersions:
      - '*'
      resources:
      - leases
      operations:
      - UPDATE
  matchConditions:
  - name: who
    expression: >-
      authorizer.group("draino.dev").resource("noderolls").check("confined").allowed() && !authorizer.group("draino.dev").resource("noderolls").check("unconfined").allowed()
  validations:
  - expression: >-
      request.kind.kind != "ConfigMap" || object.metadata.name.endsWith("-pause") && !has(object.metadata.finalizers)
    message: >-
      on call may create only the pause
  - expression: >-
      request.kind.kind != "Lease" || object.metadata.?annotations.orValue({}).all(k, k in ["draino/resume-repairs"]
      || k in oldObject.metadata.?annotations.orValue({}) && object.metadata.?annotations.orValue({})[k] == oldObject.metadata.?annotations.orValue({})[k])
      && oldObject.metadata.?annotations.orValue({}).all(k, k in ["draino/resume-repairs"] || k in object.metadata.?annotations.orValue({}))
      && object.metadata.?labels.orValue({}).all(k, false || k in oldObject.metadata.?labels.orValue({}) && object.metadata.?labels.orValue({})[k]
      == oldObject.metadata.?labels.orValue({})[k]) && oldObject.metadata.?labels.orValue({}).all(k, false || k
      in object.metadata.?labels.orValue({})) && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
      && object.metadata.?finalizers == oldObject.metadata.?finalizers && dyn(object).spec == dyn(oldObject).spec
    message: >-
      on call may change the Lease only to resume repairs
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: draino-on-call-pause
  labels:
    component: draino
spec:
  policyName: draino-on-call-pause
  validationActions:
  - Deny
  matchResources:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: kube-system
