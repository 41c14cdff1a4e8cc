# Written by `make generate`, from tests/manifests/admission.py. It needs Kubernetes 1.30.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: <name>-operator-nodes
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
      - nodes/status
      operations:
      - UPDATE
  matchConditions:
  - name: who
    expression: >-
      request.userInfo.username == "<account>"
  validations:
  - expression: >-
      object.metadata.?labels.orValue({}).all(k, k in ["draino.dev/in-repair", "node.kubernetes.io/exclude-from-external-load-balancers"]
      || k in <labels> || k in oldObject.metadata.?labels.orValue({}) && object.metadata.?labels.orValue({})[k]
      == oldObject.metadata.?labels.orValue({})[k]) && oldObject.metadata.?labels.orValue({}).all(k, k in ["draino.dev/in-repair",
      "node.kubernetes.io/exclude-from-external-load-balancers"] || k in <labels> || k in object.metadata.?labels.orValue({}))
    message: >-
      the operator may not change this label; list it in admission.nodeLabels
  - expression: >-
      object.metadata.?annotations.orValue({}).all(k, k.startsWith("draino/") || k in ["draino.planet.com/conditions",
      "cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"] || k in <annotations>
      || k in oldObject.metadata.?annotations.orValue({}) && object.metadata.?annotations.orValue({})[k] == oldObject.metadata.?annotations.orValue({})[k])
      && oldObject.metadata.?annotations.orValue({}).all(k, k.startsWith("draino/") || k in ["draino.planet.com/conditions",
      "cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"] || k in <annotations>
      || k in object.metadata.?annotations.orValue({}))
    message: >-
      the operator may not change this annotation; list it in admission.nodeAnnotations
  - expression: >-
      object.spec.?taints.orValue([]).filter(e, !(e.key in ["draino/waiting", "node.kubernetes.io/out-of-service"]))
      == oldObject.spec.?taints.orValue([]).filter(e, !(e.key in ["draino/waiting", "node.kubernetes.io/out-of-service"]))
    message: >-
      the operator may change only its own taints
  - expression: >-
      dyn(object.status).all(k, k in ["conditions"] || k in dyn(oldObject.status) && dyn(object.status)[k] == dyn(oldObject.status)[k])
      && dyn(oldObject.status).all(k, k in ["conditions"] || k in dyn(object.status)) && object.status.?conditions.orValue([]).filter(e,
      !(e.type == "DrainScheduled")) == oldObject.status.?conditions.orValue([]).filter(e, !(e.type == "DrainScheduled"))
    message: >-
      the operator may change only its own condition
  - expression: >-
      object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences && object.metadata.?finalizers ==
      oldObject.metadata.?finalizers && object.spec.?podCIDR == oldObject.spec.?podCIDR && object.spec.?podCIDRs
      == oldObject.spec.?podCIDRs && object.spec.?providerID == oldObject.spec.?providerID && object.spec.?configSource
      == oldObject.spec.?configSource
    message: >-
      the operator may not change this field of a node
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: <name>-operator-nodes
  labels:
    component: draino
spec:
  policyName: <name>-operator-nodes
  validationActions:
  - Deny
