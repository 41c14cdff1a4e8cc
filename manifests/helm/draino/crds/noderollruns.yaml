# Written by `make generate`, from the declarations in draino_py/core/policy/.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: noderollruns.draino.dev
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
    draino.dev/schema: 224bf2351be29097
spec:
  group: draino.dev
  scope: Cluster
  names:
    kind: NodeRollRun
    plural: noderollruns
    singular: noderollrun
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Roll
      type: string
      jsonPath: .spec.roll
    - name: Revision
      type: string
      jsonPath: .spec.revision
    - name: Nodes
      type: string
      jsonPath: .spec.summary
    - name: Age
      type: date
      jsonPath: .spec.startedAt
    schema:
      openAPIV3Schema:
        description: The record of one run of a NodeRoll. Only the operator writes it.
        type: object
        properties:
          spec:
            description: What happened.
            type: object
            properties:
              roll:
                description: The name of its NodeRoll.
                type: string
              number:
                description: The runs of one roll count up from 1.
                type: integer
              startedAt:
                description: When it began.
                type: string
                format: date-time
              instance:
                description: The operator that began it.
                type: string
              revision:
                description: The roll's revision.
                type: string
              standing:
                description: Whether the roll had onlyIf.
                type: boolean
              rollUid:
                description: The UID of the roll that it was last judged against.
                type: string
              generation:
                description: The generation of the roll that it was last judged against.
                type: integer
              selector:
                description: The nodeSelector of that roll.
                type: string
              templates:
                description: By step, the digest of what its Jobs are made from.
                type: array
                items:
                  type: string
              jobSelectors:
                description: The nodes on which its Jobs can run.
                type: array
                items:
                  type: object
                  properties:
                    cronJob:
                      type: string
                    selectors:
                      type: array
                      items:
                        type: string
              listed:
                description: Every step and check that the roll has had in this run.
                type: array
                items:
                  type: string
              expect:
                description: The digest of the expect that it began with.
                type: string
              newestUids:
                description: The short UIDs of the youngest nodes, as it began.
                type: array
                items:
                  type: string
              trustedAt:
                description: When the latest turn began that is done and was no canary's.
                type: string
                format: date-time
              canaries:
                description: How its first canaries were before their steps.
                type: array
                items:
                  type: object
                  properties:
                    name:
                      type: string
                    before:
                      type: object
                      properties:
                        since:
                          type: string
                          format: date-time
                        flaws:
                          type: array
                          items:
                            type: string
                        pods:
                          type: array
                          items:
                            type: object
                            properties:
                              namespace:
                                type: string
                              name:
                                type: string
                              group:
                                type: string
                              bootId:
                                type: string
                              containers:
                                type: string
                              unreadySince:
                                type: string
                                format: date-time
                              wasBroken:
                                type: boolean
                        watched:
                          type: array
                          items:
                            type: string
                    isReplaced:
                      type: boolean
              owed:
                description: How many new nodes the runs before it still awaited.
                type: integer
              completedAt:
                description: When its last node was done.
                type: string
                format: date-time
              closed:
                description: A later run has begun, and this one never changes again.
                type: boolean
              pause:
                description: The words of kubectl draino pause, until kubectl draino resume.
                type: string
              failure:
                description: Why it has stopped, if no node is the cause.
                type: string
              failedAt:
                description: When it stopped for that.
                type: string
                format: date-time
              term:
                description: The leader's term that wrote it.
                type: string
              changes:
                description: Counts its changes.
                type: integer
              summary:
                description: How many nodes have each result.
                type: string
              nodes:
                description: Each node's result, as JSON, gzip and base64. kubectl draino report shows it.
                type: string
            required:
            - roll
            - number
            - startedAt
            - instance
        required:
        - spec
