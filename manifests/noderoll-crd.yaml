# Written by `make generate`, from the declarations in draino_py/core/policy/.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: noderolls.draino.dev
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
    draino.dev/schema: 050c986acd6249d5
spec:
  group: draino.dev
  scope: Cluster
  names:
    kind: NodeRoll
    plural: noderolls
    singular: noderoll
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Revision
      type: string
      jsonPath: .spec.revision
    - name: State
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Stage
      type: string
      jsonPath: .status.stage
    - name: Done
      type: string
      jsonPath: .status.progress
    - name: Ends
      type: string
      jsonPath: .status.expectedEnd
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Waits for
      type: string
      jsonPath: .status.summary
    schema:
      openAPIV3Schema:
        description: Drains nodes in turn, and patches, reboots or replaces them.
        type: object
        properties:
          spec:
            description: What to roll, and how.
            type: object
            properties:
              nodeSelector:
                description: The roll's nodes. {} is every node.
                type: object
                properties:
                  matchLabels:
                    description: Labels that a node must have.
                    type: object
                    maxProperties: 32
                    additionalProperties:
                      type: string
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                  matchExpressions:
                    description: Requirements that must all hold.
                    type: array
                    maxItems: 32
                    items:
                      type: object
                      properties:
                        key:
                          description: A label's key.
                          type: string
                          maxLength: 320
                          x-kubernetes-validations:
                          - rule: self.matches('^([a-z0-9][-a-z0-9.]*/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$')
                            message: write a label key
                        operator:
                          description: How the label is compared.
                          type: string
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                        values:
                          description: For In and NotIn.
                          type: array
                          maxItems: 256
                          items:
                            type: string
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      required:
                      - key
                      - operator
                      x-kubernetes-validations:
                      - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                        message: In and NotIn need values, and the other operators take none
                      - rule: 'size(dyn(self)) == ((has(self.key) ? 1 : 0) + ((has(self.operator) ? 1 : 0) + (has(self.values)
                          ? 1 : 0)))'
                        message: it has an unknown field; `kubectl draino plan -f FILE` names it, and the fields
                          here are key, operator, values
                      x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - rule: 'size(dyn(self)) == ((has(self.matchLabels) ? 1 : 0) + (has(self.matchExpressions) ? 1 :
                    0))'
                  message: it has an unknown field; `kubectl draino plan -f FILE` names it, and the fields here
                    are matchLabels, matchExpressions
              revision:
                description: Change it to roll the nodes again.
                type: string
                maxLength: 128
              nodeNames:
                description: Narrows nodeSelector to these nodes.
                type: array
                maxItems: 32
                items:
                  type: string
                  maxLength: 253
                  x-kubernetes-validations:
                  - rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                    message: write the name of an object
                minItems: 1
              maxUnavailable:
                description: 'Most of the roll''s nodes that are out or not ready at once. Default: 1.'
                x-kubernetes-int-or-string: true
                minimum: 1
                pattern: ^[0.]*[1-9][0-9]{0,8}$|^(100|[1-9][0-9]?([.][0-9]{1,6})?|0[.][0-9]{1,6}) ?%$
              stopAfterFailures:
                description: 'Stop once this many nodes have failed. Default: 1.'
                type: integer
                minimum: 1
                maximum: 999999999
              every:
                description: A new run is due this long after the last began. At least 1h.
                type: string
                maxLength: 100
                x-kubernetes-validations:
                - rule: self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|ms|s|m|h))+)$')
                  message: write a duration such as 90s, 10m or 1h30m; the largest unit is h
                - rule: duration(self) >= duration('1h')
                  message: write 1h or more, such as 168h for a week
              paused:
                description: Start no cordon, eviction or step. Nodes still return.
                type: boolean
              onlyIf:
                description: Keep watching, and roll each node that reports one of these.
                type: array
                maxItems: 32
                items:
                  type: object
                  properties:
                    name:
                      description: Names it in the record and in kubectl draino status.
                      type: string
                      maxLength: 63
                      x-kubernetes-validations:
                      - rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                        message: write a name of a-z, 0-9 and -
                    condition:
                      description: The type of a node condition.
                      type: string
                      maxLength: 316
                      x-kubernetes-validations:
                      - rule: self.matches('^[^=:,;]+$')
                        message: write the condition type alone, such as KernelDeadlock
                    status:
                      description: 'The condition''s faulty status. Default: True.'
                      type: string
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                    reason:
                      description: RE2 that must match the whole reason.
                      type: string
                      maxLength: 256
                    message:
                      description: RE2 to search for in the message.
                      type: string
                      maxLength: 256
                    taint:
                      description: A taint of the node, of any effect.
                      type: string
                      maxLength: 1024
                      x-kubernetes-validations:
                      - rule: self.matches('^([a-z0-9][-a-z0-9.]*/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?(=|$)')
                        message: write KEY or KEY=VALUE, such as example.com/retire=true
                    label:
                      description: A label of the node.
                      type: string
                      maxLength: 1024
                      x-kubernetes-validations:
                      - rule: self.matches('^([a-z0-9][-a-z0-9.]*/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?(=|$)')
                        message: write KEY or KEY=VALUE, such as example.com/retire=true
                    for:
                      description: 'How long it must last. Default: 0s.'
                      type: string
                      maxLength: 100
                      x-kubernetes-validations:
                      - rule: self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|ms|s|m|h))+)$')
                        message: write a duration such as 90s, 10m or 1h30m; the largest unit is h
                  x-kubernetes-validations:
                  - rule: '[has(self.condition), has(self.taint), has(self.label)].exists_one(each, each)'
                    message: set exactly one of condition, taint and label
                  - rule: has(self.condition) || !(has(self.status) || has(self.reason) || has(self.message))
                    message: status, reason and message go only with a condition
                  - rule: 'size(dyn(self)) == ((((has(self.name) ? 1 : 0) + (has(self.condition) ? 1 : 0)) + ((has(self.status)
                      ? 1 : 0) + (has(self.reason) ? 1 : 0))) + (((has(self.message) ? 1 : 0) + (has(self.taint)
                      ? 1 : 0)) + ((has(self.label) ? 1 : 0) + (has(self.__for__) ? 1 : 0))))'
                    message: it has an unknown field; `kubectl draino plan -f FILE` names it, and the fields here
                      are name, condition, status, reason, message, taint, label, for
                  x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - rule: self.all(a, !has(a.name) || self.exists_one(b, has(b.name) && b.name == a.name))
                  message: give each trigger a name of its own
                minItems: 1
              until:
                description: What ends a node's turn.
                type: string
                enum:
                - Repaired
                - Rebooted
                - Replaced
                - Deleted
                - Cancelled
              windows:
                description: 'Cordon nodes and start steps only inside one of these. Default: the windows of the
                  node''s policy.'
                type: array
                maxItems: 32
                items:
                  type: string
                  maxLength: 1024
              pauseAfterReturn:
                description: 'How long a node keeps its slot after its other gates. Default: 0s.'
                type: string
                maxLength: 100
                x-kubernetes-validations:
                - rule: self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|ms|s|m|h))+)$')
                  message: write a duration such as 90s, 10m or 1h30m; the largest unit is h
              waitForWorkloads:
                description: 'A node that is back keeps its slot until the workloads that it evicted are ready.
                  After this long they hold the whole roll, and alert. With 0s nothing waits for them. Default:
                  10m.'
                type: string
                maxLength: 100
                x-kubernetes-validations:
                - rule: self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|ms|s|m|h))+)$')
                  message: write a duration such as 90s, 10m or 1h30m; the largest unit is h
              waitForSystemPods:
                description: 'After its last step, a node has failed if its static pods and DaemonSets are not ready
                  in this time. With 0s nothing waits for them. Default: 10m.'
                type: string
                maxLength: 100
                x-kubernetes-validations:
                - rule: self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|ms|s|m|h))+)$')
                  message: write a duration such as 90s, 10m or 1h30m; the largest unit is h
              maxPodDelay:
                description: 'The longest that a node waits for pods that ask for time. Default: no limit.'
                type: string
                maxLength: 100
                x-kubernetes-validations:
                - rule: self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|ms|s|m|h))+)$')
                  message: write a duration such as 90s, 10m or 1h30m; the largest unit is h
              drain:
                description: 'With false, a node is cordoned and keeps its pods. Default: true.'
                type: boolean
              expect:
                description: A node that reports these is done without a turn. One that lacks them afterwards has
                  failed.
                type: object
                properties:
                  kubeletVersion:
                    description: Such as v1.35.2. A newer one counts too.
                    type: string
                    maxLength: 100
                    x-kubernetes-validations:
                    - rule: self.matches('^v[0-9]{1,4}[.][0-9]{1,4}[.][0-9]{1,6}([-+][-+.0-9A-Za-z]+)?$')
                      message: write a version such as v1.35.2
                  kernelVersion:
                    description: Such as 6.8.0-52.
                    type: string
                    maxLength: 128
                  osImage:
                    description: Such as Ubuntu 24.04.2.
                    type: string
                    maxLength: 128
                  containerRuntimeVersion:
                    description: Such as containerd://2.1.4.
                    type: string
                    maxLength: 128
                minProperties: 1
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - rule: 'size(dyn(self)) == (((has(self.kubeletVersion) ? 1 : 0) + (has(self.kernelVersion) ? 1
                    : 0)) + ((has(self.osImage) ? 1 : 0) + (has(self.containerRuntimeVersion) ? 1 : 0)))'
                  message: it has an unknown field; `kubectl draino plan -f FILE` names it, and the fields here
                    are kubeletVersion, kernelVersion, osImage, containerRuntimeVersion
              prepare:
                description: A Job that runs on the node ahead of its turn, while it is in service. With the termination
                  message done, the node needs no turn.
                type: object
                properties:
                  cronJob:
                    description: A suspended CronJob in --repair-namespace.
                    type: string
                    maxLength: 253
                    x-kubernetes-validations:
                    - rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                      message: write the name of an object
                  timeout:
                    description: 'After this the check has failed. Default: 10m.'
                    type: string
                    maxLength: 100
                    x-kubernetes-validations:
                    - rule: self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|ms|s|m|h))+)$')
                      message: write a duration such as 90s, 10m or 1h30m; the largest unit is h
                required:
                - cronJob
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - rule: 'size(dyn(self)) == ((has(self.cronJob) ? 1 : 0) + (has(self.timeout) ? 1 : 0))'
                  message: it has an unknown field; `kubectl draino plan -f FILE` names it, and the fields here
                    are cronJob, timeout
              steps:
                description: Run in order, and all must work. A roll without canaries may leave them out, and then
                  runs the first step of the node's policy.
                type: array
                maxItems: 8
                items:
                  type: object
                  properties:
                    name:
                      description: Names it in events and reports.
                      type: string
                      maxLength: 63
                      x-kubernetes-validations:
                      - rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                        message: write a name of a-z, 0-9 and -
                    cronJob:
                      description: A suspended CronJob in --repair-namespace.
                      type: string
                      maxLength: 253
                      x-kubernetes-validations:
                      - rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                        message: write the name of an object
                    runOn:
                      description: 'Where its Job runs. Default: Elsewhere.'
                      type: string
                      enum:
                      - Node
                      - Elsewhere
                    reboots:
                      description: It has worked only once the node has a new bootID and is ready.
                      type: boolean
                    fences:
                      description: Its success proves that the machine was switched off.
                      type: boolean
                    timeout:
                      description: 'After this the step has failed. Default: 10m.'
                      type: string
                      maxLength: 100
                      x-kubernetes-validations:
                      - rule: self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|ms|s|m|h))+)$')
                        message: write a duration such as 90s, 10m or 1h30m; the largest unit is h
                    template:
                      description: Another operator's remediation template.
                      type: object
                      properties:
                        apiVersion:
                          description: The template's apiVersion.
                          type: string
                          maxLength: 320
                          x-kubernetes-validations:
                          - rule: self.matches('^[-a-z0-9.]+/[a-z0-9]+$')
                            message: write GROUP/VERSION, such as example.com/v1
                        kind:
                          description: Its kind, which ends in Template.
                          type: string
                          maxLength: 100
                          x-kubernetes-validations:
                          - rule: self.matches('^[A-Za-z0-9]+Template$')
                            message: write a kind that ends in Template
                        namespace:
                          description: Its namespace.
                          type: string
                          maxLength: 63
                          x-kubernetes-validations:
                          - rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                            message: write a name of a-z, 0-9 and -
                        name:
                          description: Its name.
                          type: string
                          maxLength: 253
                          x-kubernetes-validations:
                          - rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                            message: write the name of an object
                      required:
                      - apiVersion
                      - kind
                      - namespace
                      - name
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - rule: 'size(dyn(self)) == (((has(self.apiVersion) ? 1 : 0) + (has(self.kind) ? 1 : 0)) +
                          ((has(self.__namespace__) ? 1 : 0) + (has(self.name) ? 1 : 0)))'
                        message: it has an unknown field; `kubectl draino plan -f FILE` names it, and the fields
                          here are apiVersion, kind, namespace, name
                  required:
                  - name
                  x-kubernetes-validations:
                  - rule: has(self.cronJob) != has(self.template)
                    message: set exactly one of cronJob and template
                  - rule: '!has(self.runOn) || self.runOn != ''Node'' || !(has(self.template) || has(self.fences)
                      && self.fences)'
                    message: 'a template, and a step that fences, cannot have runOn: Node'
                  - rule: 'size(dyn(self)) == (((has(self.name) ? 1 : 0) + ((has(self.cronJob) ? 1 : 0) + (has(self.runOn)
                      ? 1 : 0))) + (((has(self.reboots) ? 1 : 0) + (has(self.fences) ? 1 : 0)) + ((has(self.timeout)
                      ? 1 : 0) + (has(self.template) ? 1 : 0))))'
                    message: it has an unknown field; `kubectl draino plan -f FILE` names it, and the fields here
                      are name, cronJob, runOn, reboots, fences, timeout, template
                  x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - rule: self.all(a, !has(a.name) || self.exists_one(b, has(b.name) && b.name == a.name))
                  message: give each step a name of its own
              verify:
                description: 'A Job that must pass on the node while it is still cordoned. Default: the policy''s.'
                type: object
                properties:
                  cronJob:
                    description: A suspended CronJob in --repair-namespace.
                    type: string
                    maxLength: 253
                    x-kubernetes-validations:
                    - rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                      message: write the name of an object
                  timeout:
                    description: 'After this the check has failed. Default: 10m.'
                    type: string
                    maxLength: 100
                    x-kubernetes-validations:
                    - rule: self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|ms|s|m|h))+)$')
                      message: write a duration such as 90s, 10m or 1h30m; the largest unit is h
                required:
                - cronJob
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - rule: 'size(dyn(self)) == ((has(self.cronJob) ? 1 : 0) + (has(self.timeout) ? 1 : 0))'
                  message: it has an unknown field; `kubectl draino plan -f FILE` names it, and the fields here
                    are cronJob, timeout
              beforeDrain:
                description: A Job that must pass before the node is cordoned. A failure means not yet.
                type: object
                properties:
                  cronJob:
                    description: A suspended CronJob in --repair-namespace.
                    type: string
                    maxLength: 253
                    x-kubernetes-validations:
                    - rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                      message: write the name of an object
                  timeout:
                    description: 'After this the check has failed. Default: 10m.'
                    type: string
                    maxLength: 100
                    x-kubernetes-validations:
                    - rule: self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|ms|s|m|h))+)$')
                      message: write a duration such as 90s, 10m or 1h30m; the largest unit is h
                required:
                - cronJob
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - rule: 'size(dyn(self)) == ((has(self.cronJob) ? 1 : 0) + (has(self.timeout) ? 1 : 0))'
                  message: it has an unknown field; `kubectl draino plan -f FILE` names it, and the fields here
                    are cronJob, timeout
              afterReturn:
                description: A Job that must pass after the node is uncordoned. A failure fails the node.
                type: object
                properties:
                  cronJob:
                    description: A suspended CronJob in --repair-namespace.
                    type: string
                    maxLength: 253
                    x-kubernetes-validations:
                    - rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                      message: write the name of an object
                  timeout:
                    description: 'After this the check has failed. Default: 10m.'
                    type: string
                    maxLength: 100
                    x-kubernetes-validations:
                    - rule: self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|ms|s|m|h))+)$')
                      message: write a duration such as 90s, 10m or 1h30m; the largest unit is h
                required:
                - cronJob
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - rule: 'size(dyn(self)) == ((has(self.cronJob) ? 1 : 0) + (has(self.timeout) ? 1 : 0))'
                  message: it has an unknown field; `kubectl draino plan -f FILE` names it, and the fields here
                    are cronJob, timeout
              waitForAlerts:
                description: No turn begins while a firing alert has all the labels of one item.
                type: array
                maxItems: 32
                items:
                  type: object
                  maxProperties: 32
                  additionalProperties:
                    type: string
                    maxLength: 1024
              stages:
                description: A node is in the first that selects it and is not full. The control plane goes last.
                type: array
                maxItems: 16
                items:
                  type: object
                  properties:
                    name:
                      description: Names the stage in the status and the report.
                      type: string
                      maxLength: 63
                      x-kubernetes-validations:
                      - rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                        message: write a name of a-z, 0-9 and -
                    count:
                      description: Take only this many of the nodes that it selects.
                      type: integer
                      minimum: 1
                      maximum: 999999999
                    maxUnavailable:
                      description: In place of the roll's. A percentage is of this stage's nodes.
                      x-kubernetes-int-or-string: true
                      minimum: 1
                      pattern: ^[0.]*[1-9][0-9]{0,8}$|^(100|[1-9][0-9]?([.][0-9]{1,6})?|0[.][0-9]{1,6}) ?%$
                    soak:
                      description: 'How long each of its nodes must stay healthy before the next stage. Default:
                        0s.'
                      type: string
                      maxLength: 100
                      x-kubernetes-validations:
                      - rule: self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|ms|s|m|h))+)$')
                        message: write a duration such as 90s, 10m or 1h30m; the largest unit is h
                    oneAtATime:
                      description: A label, such as the zone. Nodes with two values are never out together.
                      type: string
                      maxLength: 320
                      x-kubernetes-validations:
                      - rule: self.matches('^([a-z0-9][-a-z0-9.]*/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$')
                        message: write a label's key, such as topology.kubernetes.io/zone
                    allowUnfinished:
                      description: 'How many nodes that must wait the next stage may leave behind. Default: 0.'
                      x-kubernetes-int-or-string: true
                      minimum: 0
                      pattern: ^([0-9]{1,9}|(100([.]0+)?|[0-9]{1,2}([.][0-9]{1,6})?) ?%)$
                    nodeSelector:
                      description: 'Which of the roll''s nodes. Default: all but the control plane.'
                      type: object
                      properties:
                        matchLabels:
                          description: Labels that a node must have.
                          type: object
                          maxProperties: 32
                          additionalProperties:
                            type: string
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                        matchExpressions:
                          description: Requirements that must all hold.
                          type: array
                          maxItems: 32
                          items:
                            type: object
                            properties:
                              key:
                                description: A label's key.
                                type: string
                                maxLength: 320
                                x-kubernetes-validations:
                                - rule: self.matches('^([a-z0-9][-a-z0-9.]*/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$')
                                  message: write a label key
                              operator:
                                description: How the label is compared.
                                type: string
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                              values:
                                description: For In and NotIn.
                                type: array
                                maxItems: 256
                                items:
                                  type: string
                                  maxLength: 63
                                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                            required:
                            - key
                            - operator
                            x-kubernetes-validations:
                            - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values)
                                > 0)
                              message: In and NotIn need values, and the other operators take none
                            - rule: 'size(dyn(self)) == ((has(self.key) ? 1 : 0) + ((has(self.operator) ? 1 : 0)
                                + (has(self.values) ? 1 : 0)))'
                              message: it has an unknown field; `kubectl draino plan -f FILE` names it, and the
                                fields here are key, operator, values
                            x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - rule: 'size(dyn(self)) == ((has(self.matchLabels) ? 1 : 0) + (has(self.matchExpressions)
                          ? 1 : 0))'
                        message: it has an unknown field; `kubectl draino plan -f FILE` names it, and the fields
                          here are matchLabels, matchExpressions
                    pauseAfterReturn:
                      description: In place of the roll's.
                      type: string
                      maxLength: 100
                      x-kubernetes-validations:
                      - rule: self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|ms|s|m|h))+)$')
                        message: write a duration such as 90s, 10m or 1h30m; the largest unit is h
                    drain:
                      description: In place of the roll's.
                      type: boolean
                    steps:
                      description: In place of the roll's.
                      type: array
                      maxItems: 8
                      items:
                        type: object
                        properties:
                          name:
                            description: Names it in events and reports.
                            type: string
                            maxLength: 63
                            x-kubernetes-validations:
                            - rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                              message: write a name of a-z, 0-9 and -
                          cronJob:
                            description: A suspended CronJob in --repair-namespace.
                            type: string
                            maxLength: 253
                            x-kubernetes-validations:
                            - rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                              message: write the name of an object
                          runOn:
                            description: 'Where its Job runs. Default: Elsewhere.'
                            type: string
                            enum:
                            - Node
                            - Elsewhere
                          reboots:
                            description: It has worked only once the node has a new bootID and is ready.
                            type: boolean
                          fences:
                            description: Its success proves that the machine was switched off.
                            type: boolean
                          timeout:
                            description: 'After this the step has failed. Default: 10m.'
                            type: string
                            maxLength: 100
                            x-kubernetes-validations:
                            - rule: self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|ms|s|m|h))+)$')
                              message: write a duration such as 90s, 10m or 1h30m; the largest unit is h
                          template:
                            description: Another operator's remediation template.
                            type: object
                            properties:
                              apiVersion:
                                description: The template's apiVersion.
                                type: string
                                maxLength: 320
                                x-kubernetes-validations:
                                - rule: self.matches('^[-a-z0-9.]+/[a-z0-9]+$')
                                  message: write GROUP/VERSION, such as example.com/v1
                              kind:
                                description: Its kind, which ends in Template.
                                type: string
                                maxLength: 100
                                x-kubernetes-validations:
                                - rule: self.matches('^[A-Za-z0-9]+Template$')
                                  message: write a kind that ends in Template
                              namespace:
                                description: Its namespace.
                                type: string
                                maxLength: 63
                                x-kubernetes-validations:
                                - rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                                  message: write a name of a-z, 0-9 and -
                              name:
                                description: Its name.
                                type: string
                                maxLength: 253
                                x-kubernetes-validations:
                                - rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                                  message: write the name of an object
                            required:
                            - apiVersion
                            - kind
                            - namespace
                            - name
                            x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-validations:
                            - rule: 'size(dyn(self)) == (((has(self.apiVersion) ? 1 : 0) + (has(self.kind) ? 1 :
                                0)) + ((has(self.__namespace__) ? 1 : 0) + (has(self.name) ? 1 : 0)))'
                              message: it has an unknown field; `kubectl draino plan -f FILE` names it, and the
                                fields here are apiVersion, kind, namespace, name
                        required:
                        - name
                        x-kubernetes-validations:
                        - rule: has(self.cronJob) != has(self.template)
                          message: set exactly one of cronJob and template
                        - rule: '!has(self.runOn) || self.runOn != ''Node'' || !(has(self.template) || has(self.fences)
                            && self.fences)'
                          message: 'a template, and a step that fences, cannot have runOn: Node'
                        - rule: 'size(dyn(self)) == (((has(self.name) ? 1 : 0) + ((has(self.cronJob) ? 1 : 0) +
                            (has(self.runOn) ? 1 : 0))) + (((has(self.reboots) ? 1 : 0) + (has(self.fences) ? 1
                            : 0)) + ((has(self.timeout) ? 1 : 0) + (has(self.template) ? 1 : 0))))'
                          message: it has an unknown field; `kubectl draino plan -f FILE` names it, and the fields
                            here are name, cronJob, runOn, reboots, fences, timeout, template
                        x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - rule: self.all(a, !has(a.name) || self.exists_one(b, has(b.name) && b.name == a.name))
                        message: give each step a name of its own
                      minItems: 1
                    beforeDrain:
                      description: In place of the roll's.
                      type: object
                      properties:
                        cronJob:
                          description: A suspended CronJob in --repair-namespace.
                          type: string
                          maxLength: 253
                          x-kubernetes-validations:
                          - rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                            message: write the name of an object
                        timeout:
                          description: 'After this the check has failed. Default: 10m.'
                          type: string
                          maxLength: 100
                          x-kubernetes-validations:
                          - rule: self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|ms|s|m|h))+)$')
                            message: write a duration such as 90s, 10m or 1h30m; the largest unit is h
                      required:
                      - cronJob
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - rule: 'size(dyn(self)) == ((has(self.cronJob) ? 1 : 0) + (has(self.timeout) ? 1 : 0))'
                        message: it has an unknown field; `kubectl draino plan -f FILE` names it, and the fields
                          here are cronJob, timeout
                    afterReturn:
                      description: In place of the roll's.
                      type: object
                      properties:
                        cronJob:
                          description: A suspended CronJob in --repair-namespace.
                          type: string
                          maxLength: 253
                          x-kubernetes-validations:
                          - rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                            message: write the name of an object
                        timeout:
                          description: 'After this the check has failed. Default: 10m.'
                          type: string
                          maxLength: 100
                          x-kubernetes-validations:
                          - rule: self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|ms|s|m|h))+)$')
                            message: write a duration such as 90s, 10m or 1h30m; the largest unit is h
                      required:
                      - cronJob
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - rule: 'size(dyn(self)) == ((has(self.cronJob) ? 1 : 0) + (has(self.timeout) ? 1 : 0))'
                        message: it has an unknown field; `kubectl draino plan -f FILE` names it, and the fields
                          here are cronJob, timeout
                  required:
                  - name
                  x-kubernetes-validations:
                  - rule: '!has(self.allowUnfinished) || !(has(self.count) || has(self.soak))'
                    message: no canary is left behind, so drop allowUnfinished, or count and soak
                  - rule: 'size(dyn(self)) == ((((has(self.name) ? 1 : 0) + ((has(self.count) ? 1 : 0) + (has(self.maxUnavailable)
                      ? 1 : 0))) + ((has(self.soak) ? 1 : 0) + ((has(self.oneAtATime) ? 1 : 0) + (has(self.allowUnfinished)
                      ? 1 : 0)))) + (((has(self.nodeSelector) ? 1 : 0) + ((has(self.pauseAfterReturn) ? 1 : 0) +
                      (has(self.drain) ? 1 : 0))) + ((has(self.steps) ? 1 : 0) + ((has(self.beforeDrain) ? 1 : 0)
                      + (has(self.afterReturn) ? 1 : 0)))))'
                    message: it has an unknown field; `kubectl draino plan -f FILE` names it
                  x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - rule: self.all(a, !has(a.name) || self.exists_one(b, has(b.name) && b.name == a.name))
                  message: give each stage a name of its own
            required:
            - nodeSelector
            - until
            x-kubernetes-validations:
            - rule: (!has(self.steps) || size(self.steps) == 0 || !(self.until in ['Rebooted', 'Cancelled'])) &&
                (!has(self.stages) || self.stages.all(stage, !has(stage.steps) || size(stage.steps) == 0 || !(self.until
                in ['Rebooted', 'Cancelled'])))
              message: 'steps run only with until: Repaired, Replaced or Deleted'
            - rule: (!has(self.steps) || self.steps.all(each, !has(each.fences) || !each.fences)) && (!has(self.stages)
                || self.stages.all(stage, !has(stage.steps) || stage.steps.all(each, !has(each.fences) || !each.fences)))
              message: only a fault's step can fence
            - rule: '((!has(self.drain) || self.drain) || self.until == ''Repaired'' && has(self.steps) && size(self.steps)
                > 0 && self.steps.all(each, !has(each.reboots) || !each.reboots)) && (!has(self.stages) || self.stages.all(stage,
                (has(stage.drain) ? stage.drain : (!has(self.drain) || self.drain)) || self.until == ''Repaired''
                && (has(stage.steps) ? has(stage.steps) && size(stage.steps) > 0 && stage.steps.all(each, !has(each.reboots)
                || !each.reboots) : has(self.steps) && size(self.steps) > 0 && self.steps.all(each, !has(each.reboots)
                || !each.reboots))))'
              message: 'drain: false needs until: Repaired, and steps that do not reboot the node'
            - rule: '!has(self.prepare) || self.until in [''Repaired'', ''Rebooted'']'
              message: 'prepare needs until: Repaired or Rebooted'
            - rule: '!has(self.expect) || !(self.until in [''Deleted'', ''Cancelled''])'
              message: 'expect needs until: Repaired, Rebooted or Replaced'
            - rule: '!has(self.onlyIf) || !(has(self.every) || has(self.expect))'
              message: onlyIf already says when a node is due, so drop it, or drop every and expect
            - rule: self.until != 'Deleted' || (!has(self.stages) || self.stages.all(stage, !(has(stage.count) ||
                has(stage.soak))))
              message: 'with until: Deleted no canary is left to soak, so drop count and soak'
            - rule: 'size(dyn(self)) == (((((has(self.nodeSelector) ? 1 : 0) + (has(self.revision) ? 1 : 0)) + ((has(self.nodeNames)
                ? 1 : 0) + ((has(self.maxUnavailable) ? 1 : 0) + (has(self.stopAfterFailures) ? 1 : 0)))) + (((has(self.every)
                ? 1 : 0) + ((has(self.paused) ? 1 : 0) + (has(self.onlyIf) ? 1 : 0))) + ((has(self.until) ? 1 :
                0) + ((has(self.windows) ? 1 : 0) + (has(self.pauseAfterReturn) ? 1 : 0))))) + ((((has(self.waitForWorkloads)
                ? 1 : 0) + ((has(self.waitForSystemPods) ? 1 : 0) + (has(self.maxPodDelay) ? 1 : 0))) + ((has(self.drain)
                ? 1 : 0) + ((has(self.expect) ? 1 : 0) + (has(self.prepare) ? 1 : 0)))) + (((has(self.steps) ? 1
                : 0) + ((has(self.verify) ? 1 : 0) + (has(self.beforeDrain) ? 1 : 0))) + ((has(self.afterReturn)
                ? 1 : 0) + ((has(self.waitForAlerts) ? 1 : 0) + (has(self.stages) ? 1 : 0))))))'
              message: it has an unknown field; `kubectl draino plan -f FILE` names it
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: How far it is.
            type: object
            properties:
              observedGeneration:
                description: The generation that this is about.
                type: integer
              instance:
                description: The operator that carries the roll out.
                type: string
              revision:
                description: The revision that this is about.
                type: string
              run:
                description: The NodeRollRun that has the results.
                type: string
              startedAt:
                description: When that run began.
                type: string
                format: date-time
              completedAt:
                description: When it ended.
                type: string
                format: date-time
              expectedEnd:
                description: When it should end, by its turns so far, its soaks and its windows.
                type: string
                format: date-time
              stage:
                description: The stage that is under way.
                type: string
              pause:
                description: The words of kubectl draino pause, once the operator obeys it.
                type: string
              progress:
                description: Done, of the total.
                type: string
              size:
                description: The nodes that it began with.
                type: integer
              total:
                description: The nodes that it has now.
                type: integer
              done:
                description: Those that have had their turn.
                type: integer
              current:
                description: Those whose turn is under way.
                type: integer
              waiting:
                description: Those whose turn is still to come.
                type: integer
              failed:
                description: Those that wait for kubectl draino retry.
                type: integer
              withdrawn:
                description: Those that a person has taken out of the roll.
                type: integer
              waitsFor:
                description: What holds the roll now.
                type: string
              summary:
                description: The same in a few words, for a table.
                type: string
              waited:
                description: The seconds that it has waited, by reason.
                type: object
                properties:
                  seconds:
                    type: object
                    additionalProperties:
                      type: number
                  reason:
                    type: string
                  since:
                    type: string
                    format: date-time
              nodes:
                description: Up to 100 nodes that have failed, are under way, or were skipped.
                type: array
                items:
                  type: object
                  properties:
                    name:
                      type: string
                    state:
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
              lost:
                description: 'Only from release 0.2.0: the nodes that were deleted during their turn.'
                type: array
                items:
                  type: object
                  properties:
                    name:
                      type: string
                    uid:
                      type: string
                    roll:
                      type: string
                    stage:
                      type: string
                    startedAt:
                      type: string
                      format: date-time
                    before:
                      type: object
                      properties:
                        kernel:
                          type: string
                        kubelet:
                          type: string
                    group:
                      type: string
                    isReplaced:
                      type: boolean
                    lostAt:
                      type: string
                      format: date-time
              conditions:
                description: Progressing, Complete and Failed; and for Helm and Flux, Ready and Stalled.
                type: array
                items:
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    lastTransitionTime:
                      type: string
                      format: date-time
            default:
              observedGeneration: -1
        required:
        - spec
        x-kubernetes-preserve-unknown-fields: true
        x-kubernetes-validations:
        - rule: 'size(dyn(self)) == (((has(self.apiVersion) ? 1 : 0) + (has(self.kind) ? 1 : 0)) + ((has(self.metadata)
            ? 1 : 0) + ((has(self.spec) ? 1 : 0) + (has(self.status) ? 1 : 0))))'
          message: it has an unknown field; `kubectl draino plan -f FILE` names it, and the fields here are apiVersion,
            kind, metadata, spec, status
    subresources:
      status: {}
---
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
