# Written by `make generate`, from the declarations in draino_py/core/policy/.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: drainreports.draino.dev
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
    draino.dev/schema: 3a102f73da9cbc22
spec:
  group: draino.dev
  scope: Cluster
  names:
    kind: DrainReport
    plural: drainreports
    singular: drainreport
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Node
      type: string
      jsonPath: .spec.node
    - name: State
      type: string
      jsonPath: .spec.state
    - name: Fault
      type: string
      jsonPath: .spec.faults[0]
    - name: Cause
      type: string
      jsonPath: .spec.cause
      priority: 1
    - name: Age
      type: date
      jsonPath: .spec.cordonedAt
    schema:
      openAPIV3Schema:
        description: One incident of one node, as draino saw it.
        type: object
        properties:
          spec:
            description: What happened.
            type: object
            properties:
              node:
                description: The node's name.
                type: string
              instance:
                description: The operator that took it out.
                type: string
              policy:
                description: Its DrainPolicy.
                type: string
              cause:
                description: The trigger, with its message.
                type: string
              requested:
                description: Who asked for the drain, and why.
                type: string
              state:
                description: The node's state; at the end returned, released or deleted.
                type: string
              failure:
                description: Why the drain failed or was skipped.
                type: string
              quarantine:
                description: Why it was quarantined.
                type: string
              faultAt:
                description: When the trigger fired.
                type: string
                format: date-time
              cordonedAt:
                description: When the node was taken out.
                type: string
                format: date-time
              drainStartedAt:
                description: When its last drain started.
                type: string
                format: date-time
              drainEndedAt:
                description: When that ended.
                type: string
                format: date-time
              endedAt:
                description: When the node returned, or was released or deleted.
                type: string
                format: date-time
              faults:
                description: The conditions, taints and labels.
                type: array
                maxItems: 256
                items:
                  type: string
              triggers:
                description: The policy's triggers that fired.
                type: array
                maxItems: 256
                items:
                  type: string
              podsEvicted:
                description: How many pods were evicted.
                type: integer
              evicted:
                description: Their names.
                type: array
                maxItems: 250
                items:
                  type: string
              left:
                description: The pods that stayed.
                type: array
                maxItems: 250
                items:
                  type: object
                  properties:
                    pod:
                      description: Its name.
                      type: string
                    reason:
                      description: Why.
                      type: string
              steps:
                description: Each step and check.
                type: array
                maxItems: 256
                items:
                  type: object
                  properties:
                    name:
                      description: The step, verify or retry.
                      type: string
                    startedAt:
                      description: When it started.
                      type: string
                      format: date-time
                    endedAt:
                      description: When it ended.
                      type: string
                      format: date-time
                    result:
                      description: succeeded, failed, timed-out or outdated; empty while it runs.
                      type: string
                    note:
                      description: Why it failed.
                      type: string
                    output:
                      description: The last lines of the container that failed.
                      type: string
            required:
            - node
            - state
            - cordonedAt
        required:
        - spec
