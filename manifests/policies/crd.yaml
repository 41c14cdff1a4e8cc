# Written by `make generate`, from the declarations in draino_py/core/policy/.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: drainpolicies.draino.dev
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
    draino.dev/schema: cf1b8f72dcc0107f
spec:
  group: draino.dev
  scope: Cluster
  names:
    kind: DrainPolicy
    plural: drainpolicies
    singular: drainpolicy
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Selected
      type: integer
      jsonPath: .status.selected
    - name: Unhealthy
      type: integer
      jsonPath: .status.unhealthy
    - name: Out of service
      type: integer
      jsonPath: .status.outOfService
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Paused
      type: boolean
      jsonPath: .status.paused
    - name: Dry run
      type: boolean
      jsonPath: .spec.dryRun
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Priority
      type: integer
      jsonPath: .spec.priority
      priority: 1
    - name: Problem
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    schema:
      openAPIV3Schema:
        description: When and how draino takes the nodes of one pool out of service.
        type: object
        properties:
          spec:
            description: A field that is left out takes its flag's value.
            type: object
            properties:
              nodeSelector:
                description: The policy's nodes. {} is every node.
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
              triggers:
                description: 'What takes a node out. Default: the command line''s conditions.'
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
                    lead:
                      description: 'With dueAt, how long before that time the trigger fires. Default: 1h.'
                      type: string
                      maxLength: 100
                      x-kubernetes-validations:
                      - rule: self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|ms|s|m|h))+)$')
                        message: write a duration such as 90s, 10m or 1h30m; the largest unit is h
                    urgent:
                      description: It goes first, and ignores windows, the delay and the buffer.
                      type: boolean
                    maxBlockingTime:
                      description: In place of the policy's, for this fault.
                      type: string
                      maxLength: 100
                      x-kubernetes-validations:
                      - rule: self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|ms|s|m|h))+)$')
                        message: write a duration such as 90s, 10m or 1h30m; the largest unit is h
                    clearedBy:
                      description: With Reboot, it lasts until a new bootID. If left out, it does so only when node-problem-detector
                        resets it.
                      type: string
                      enum:
                      - Status
                      - Reboot
                    dueAt:
                      description: Where the node says when work on it is due.
                      type: object
                      properties:
                        label:
                          description: A label that holds the time, in Unix seconds.
                          type: string
                          maxLength: 320
                          x-kubernetes-validations:
                          - rule: self.matches('^([a-z0-9][-a-z0-9.]*/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$')
                            message: write a label's key, such as topology.kubernetes.io/zone
                        annotation:
                          description: An annotation, in RFC 3339 or Unix seconds.
                          type: string
                          maxLength: 320
                          x-kubernetes-validations:
                          - rule: self.matches('^([a-z0-9][-a-z0-9.]*/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$')
                            message: write a label's key, such as topology.kubernetes.io/zone
                      x-kubernetes-validations:
                      - rule: has(self.label) != has(self.annotation)
                        message: set either label or annotation
                      - rule: 'size(dyn(self)) == ((has(self.label) ? 1 : 0) + (has(self.annotation) ? 1 : 0))'
                        message: it has an unknown field; `kubectl draino plan -f FILE` names it, and the fields
                          here are label, annotation
                      x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-validations:
                  - rule: '[has(self.condition), has(self.taint), has(self.label), has(self.dueAt)].exists_one(each,
                      each)'
                    message: set exactly one of condition, taint, label, dueAt.label and dueAt.annotation
                  - rule: 'has(self.dueAt) ? !has(self.__for__) : !has(self.lead)'
                    message: write lead with dueAt, and `for` with any other trigger
                  - rule: has(self.condition) || !(has(self.status) || has(self.reason) || has(self.message))
                    message: status, reason and message go only with a condition
                  - rule: 'size(dyn(self)) == ((((has(self.name) ? 1 : 0) + ((has(self.condition) ? 1 : 0) + (has(self.status)
                      ? 1 : 0))) + ((has(self.reason) ? 1 : 0) + ((has(self.message) ? 1 : 0) + (has(self.taint)
                      ? 1 : 0)))) + (((has(self.label) ? 1 : 0) + ((has(self.__for__) ? 1 : 0) + (has(self.lead)
                      ? 1 : 0))) + (((has(self.urgent) ? 1 : 0) + (has(self.maxBlockingTime) ? 1 : 0)) + ((has(self.clearedBy)
                      ? 1 : 0) + (has(self.dueAt) ? 1 : 0)))))'
                    message: it has an unknown field; `kubectl draino plan -f FILE` names it
                  x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - rule: self.all(a, !has(a.name) || self.exists_one(b, has(b.name) && b.name == a.name))
                  message: give each trigger a name of its own
              priority:
                description: 'A node takes the highest, and then the first by name. Default: 0.'
                type: integer
                format: int32
              dryRun:
                description: Emit the events, and take no node out. --dry-run cannot be switched off.
                type: boolean
              blockingPodSelector:
                description: One more for blockingPodSelectors. Either field replaces the flag's.
                type: string
                maxLength: 1024
              drainBuffer:
                description: 'Least time between the starts of two drains. It applies to a roll only if you set
                  it. Default: --drain-buffer.'
                type: string
                maxLength: 100
                x-kubernetes-validations:
                - rule: self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|ms|s|m|h))+)$')
                  message: write a duration such as 90s, 10m or 1h30m; the largest unit is h
              skipDrain:
                description: 'Cordon, and evict nothing. Default: --skip-drain.'
                type: boolean
              minNodeAge:
                description: 'Leave younger nodes alone. Default: --min-node-age.'
                type: string
                maxLength: 100
                x-kubernetes-validations:
                - rule: self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|ms|s|m|h))+)$')
                  message: write a duration such as 90s, 10m or 1h30m; the largest unit is h
              drainDelay:
                description: 'Least time from a node''s cordon to its drain. Default: --drain-delay.'
                type: string
                maxLength: 100
                x-kubernetes-validations:
                - rule: self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|ms|s|m|h))+)$')
                  message: write a duration such as 90s, 10m or 1h30m; the largest unit is h
              drainWindows:
                description: 'Start drains and repair steps only inside one, such as Mon-Fri 22:00-06:00 Europe/Berlin.
                  Default: --drain-window.'
                type: array
                maxItems: 32
                items:
                  type: string
                  maxLength: 1024
              urgentConditions:
                description: 'It goes first, and ignores windows, the delay and the buffer. Default: --urgent-condition.'
                type: array
                maxItems: 32
                items:
                  type: string
                  maxLength: 316
                  x-kubernetes-validations:
                  - rule: self.matches('^[^=:,;]+$')
                    message: write the condition type alone, such as KernelDeadlock
              requireCapacity:
                description: 'Start a drain only once its pods fit on other nodes. Default: --require-capacity.'
                type: boolean
              reserveCapacity:
                description: 'The same, and if they do not fit, make placeholder pods so that an autoscaler adds
                  room. Default: --reserve-capacity.'
                type: boolean
              reserveTimeout:
                description: 'How long placeholders wait for room, and rest after that. Default: --reserve-timeout.'
                type: string
                maxLength: 100
                x-kubernetes-validations:
                - rule: self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|ms|s|m|h))+)$')
                  message: write a duration such as 90s, 10m or 1h30m; the largest unit is h
              avoidWaitingNodes:
                description: 'Taint a faulty node PreferNoSchedule while it waits for a limit. Default: --avoid-waiting-nodes.'
                type: boolean
              podEvents:
                description: 'Put an event on each pod that is evicted, or that blocks a drain. Default: --pod-events.'
                type: boolean
              drainRetries:
                description: 'How often to queue a failed drain again. Default: --drain-retries.'
                type: integer
                minimum: 0
                maximum: 999999999
              healDelay:
                description: 'Least time that a node''s conditions must be clear. Default: --heal-delay.'
                type: string
                maxLength: 100
                x-kubernetes-validations:
                - rule: self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|ms|s|m|h))+)$')
                  message: write a duration such as 90s, 10m or 1h30m; the largest unit is h
              healAfterReboot:
                description: 'It counts as clear only once the node has a new bootID. Default: --heal-after-reboot.'
                type: array
                maxItems: 32
                items:
                  type: string
                  maxLength: 316
                  x-kubernetes-validations:
                  - rule: self.matches('^[^=:,;]+$')
                    message: write the condition type alone, such as KernelDeadlock
              skipUncordon:
                description: 'Only a person puts a node back in service. Default: --skip-uncordon.'
                type: boolean
              excludeFromLoadBalancers:
                description: 'Take the node out of load balancers with the cordon. Default: --exclude-from-load-balancers.'
                type: boolean
              drainedLabels:
                description: 'Set this label once the node is really empty. Default: --drained-label.'
                type: array
                maxItems: 32
                items:
                  type: string
                  maxLength: 1024
                  x-kubernetes-validations:
                  - rule: self.matches('^([a-z0-9][-a-z0-9.]*/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?=')
                    message: write KEY=VALUE, such as example.com/drained=true
              drainedAnnotations:
                description: 'The same as a drained label, as an annotation. Default: --drained-annotation.'
                type: array
                maxItems: 32
                items:
                  type: string
                  maxLength: 1024
                  x-kubernetes-validations:
                  - rule: self.matches('^([a-z0-9][-a-z0-9.]*/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?=')
                    message: write KEY=VALUE, such as example.com/drained=true
              quarantineAfter:
                description: 'Keep a node out for a person the Nth time that a fault takes it out. 0 is never. Default:
                  --quarantine-after.'
                type: integer
                minimum: 0
                maximum: 999999999
              quarantineWithin:
                description: 'How long a node''s earlier faults and repairs count. Default: --quarantine-within.'
                type: string
                maxLength: 100
                x-kubernetes-validations:
                - rule: self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|ms|s|m|h))+)$')
                  message: write a duration such as 90s, 10m or 1h30m; the largest unit is h
              maxGracePeriod:
                description: 'A pod gets the smaller of this and its own grace period. Unless you set it, planned
                  work cuts no grace period short. Default: --max-grace-period.'
                type: string
                maxLength: 100
                x-kubernetes-validations:
                - rule: self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|ms|s|m|h))+)$')
                  message: write a duration such as 90s, 10m or 1h30m; the largest unit is h
              evictionHeadroom:
                description: 'A wave of evictions fails after the max grace period plus this. Default: --eviction-headroom.'
                type: string
                maxLength: 100
                x-kubernetes-validations:
                - rule: self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|ms|s|m|h))+)$')
                  message: write a duration such as 90s, 10m or 1h30m; the largest unit is h
              evictDaemonsetPods:
                description: 'Also evict pods of a DaemonSet that still exists. Default: --evict-daemonset-pods.'
                type: boolean
              evictStatefulsetPods:
                description: 'Also evict pods of a StatefulSet that still exists. Unless you set it, planned work
                  and repairs evict them, and a plain fault does not. Default: --evict-statefulset-pods.'
                type: boolean
              evictEmptydirPods:
                description: 'Also evict pods with an emptyDir volume, whose data is lost. Default: --evict-emptydir-pods.'
                type: boolean
              evictUnreplicatedPods:
                description: 'Also evict pods that have no controller. Default: --evict-unreplicated-pods.'
                type: boolean
              honorSafeToEvict:
                description: 'Also evict pods that are safe by cluster-autoscaler''s rules. Default: --honor-safe-to-evict.'
                type: boolean
              protectedPodAnnotations:
                description: 'Never evict pods with this annotation. Default: --protected-pod-annotation.'
                type: array
                maxItems: 32
                items:
                  type: string
                  maxLength: 1024
                  x-kubernetes-validations:
                  - rule: self.matches('^([a-z0-9][-a-z0-9.]*/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?(=|$)')
                    message: write KEY or KEY=VALUE, such as example.com/retire=true
              protectedNamespaces:
                description: 'Never evict pods in this namespace. Default: --protected-namespace.'
                type: array
                maxItems: 32
                items:
                  type: string
                  maxLength: 63
                  x-kubernetes-validations:
                  - rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                    message: write a name of a-z, 0-9 and -
              podSelector:
                description: 'Evict only pods that match this. Default: --pod-selector.'
                type: string
                maxLength: 1024
              blockingPodSelectors:
                description: 'Wait for such pods to finish before the drain. Default: --blocking-pod-selector.'
                type: array
                maxItems: 32
                items:
                  type: string
                  maxLength: 1024
              maxBlockingTime:
                description: 'Evict blocking pods after all, this long after the cordon. Default: --max-blocking-time.'
                type: string
                maxLength: 100
                x-kubernetes-validations:
                - rule: self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|ms|s|m|h))+)$')
                  message: write a duration such as 90s, 10m or 1h30m; the largest unit is h
              maxPodDelay:
                description: 'The longest that a fault''s drain waits for pods that ask for time. Default: --max-pod-delay.'
                type: string
                maxLength: 100
                x-kubernetes-validations:
                - rule: self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|ms|s|m|h))+)$')
                  message: write a duration such as 90s, 10m or 1h30m; the largest unit is h
              surgeDeployments:
                description: 'Move a lone replica by a rollout, if its budget can never allow an eviction. Planned
                  work does so for any lone replica. Default: --surge-deployments.'
                type: boolean
              maxCordoned:
                description: Most nodes taken out at once, until they heal or are deleted. It counts this policy's
                  nodes, and --max-cordoned stays a ceiling.
                x-kubernetes-int-or-string: true
                minimum: 0
                pattern: ^([0-9]{1,9}|(100([.]0+)?|[0-9]{1,2}([.][0-9]{1,6})?) ?%)$
              maxCordonedPer:
                description: Most nodes taken out for each value of a label. It counts this policy's nodes, and
                  --max-cordoned-per stays a ceiling.
                type: array
                maxItems: 32
                items:
                  type: string
                  maxLength: 320
                  x-kubernetes-validations:
                  - rule: self.matches('^([a-z0-9][-a-z0-9.]*/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?=([0-9]{1,9}|(100([.]0+)?|[0-9]{1,2}([.][0-9]{1,6})?)
                      ?%)$')
                    message: write LABEL=AMOUNT, such as topology.kubernetes.io/zone=1
              maxUnhealthy:
                description: Start no cordon or drain while more nodes than this are unhealthy. It counts this policy's
                  nodes, and --max-unhealthy stays a ceiling.
                x-kubernetes-int-or-string: true
                minimum: 0
                pattern: ^([0-9]{1,9}|(100([.]0+)?|[0-9]{1,2}([.][0-9]{1,6})?) ?%)$
              maxConcurrentDrains:
                description: Most drains under way at once. It counts this policy's nodes, and --max-concurrent-drains
                  stays a ceiling.
                type: integer
                minimum: 0
                maximum: 999999999
              maxPendingPods:
                description: Start no drain while more pods than this are unschedulable. It counts this policy's
                  nodes, and --max-pending-pods stays a ceiling.
                type: integer
                minimum: 0
                maximum: 999999999
              maxRepaired:
                description: Once faults have sent this many nodes into repair, start no other until kubectl draino
                  resume --repairs. A percentage comes to at least 3. It counts this policy's nodes, and --max-repaired
                  stays a ceiling.
                x-kubernetes-int-or-string: true
                minimum: 0
                pattern: ^([0-9]{1,9}|(100([.]0+)?|[0-9]{1,2}([.][0-9]{1,6})?) ?%)$
              maxRepairedWithin:
                description: How long a repair counts for that limit. It counts this policy's nodes, and --max-repaired-within
                  stays a ceiling.
                type: string
                maxLength: 100
                x-kubernetes-validations:
                - rule: self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|ms|s|m|h))+)$')
                  message: write a duration such as 90s, 10m or 1h30m; the largest unit is h
              repair:
                description: What to do with a drained node.
                type: object
                properties:
                  steps:
                    description: Tried in order.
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
                          - rule: 'size(dyn(self)) == (((has(self.apiVersion) ? 1 : 0) + (has(self.kind) ? 1 : 0))
                              + ((has(self.__namespace__) ? 1 : 0) + (has(self.name) ? 1 : 0)))'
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
                        message: it has an unknown field; `kubectl draino plan -f FILE` names it, and the fields
                          here are name, cronJob, runOn, reboots, fences, timeout, template
                      x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-validations:
                    - rule: self.all(a, !has(a.name) || self.exists_one(b, has(b.name) && b.name == a.name))
                      message: give each step a name of its own
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - rule: 'size(dyn(self)) == (has(self.steps) ? 1 : 0)'
                  message: it has an unknown field; `kubectl draino plan -f FILE` names it, and the fields here
                    are steps
              verify:
                description: A Job that must pass on a healed node before it returns.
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
            required:
            - nodeSelector
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - rule: 'size(dyn(self)) == ((((((has(self.nodeSelector) ? 1 : 0) + ((has(self.triggers) ? 1 : 0) +
                (has(self.priority) ? 1 : 0))) + ((has(self.dryRun) ? 1 : 0) + ((has(self.blockingPodSelector) ?
                1 : 0) + (has(self.drainBuffer) ? 1 : 0)))) + (((has(self.skipDrain) ? 1 : 0) + ((has(self.minNodeAge)
                ? 1 : 0) + (has(self.drainDelay) ? 1 : 0))) + ((has(self.drainWindows) ? 1 : 0) + ((has(self.urgentConditions)
                ? 1 : 0) + (has(self.requireCapacity) ? 1 : 0))))) + ((((has(self.reserveCapacity) ? 1 : 0) + ((has(self.reserveTimeout)
                ? 1 : 0) + (has(self.avoidWaitingNodes) ? 1 : 0))) + ((has(self.podEvents) ? 1 : 0) + ((has(self.drainRetries)
                ? 1 : 0) + (has(self.healDelay) ? 1 : 0)))) + (((has(self.healAfterReboot) ? 1 : 0) + ((has(self.skipUncordon)
                ? 1 : 0) + (has(self.excludeFromLoadBalancers) ? 1 : 0))) + ((has(self.drainedLabels) ? 1 : 0) +
                ((has(self.drainedAnnotations) ? 1 : 0) + (has(self.quarantineAfter) ? 1 : 0)))))) + (((((has(self.quarantineWithin)
                ? 1 : 0) + ((has(self.maxGracePeriod) ? 1 : 0) + (has(self.evictionHeadroom) ? 1 : 0))) + ((has(self.evictDaemonsetPods)
                ? 1 : 0) + ((has(self.evictStatefulsetPods) ? 1 : 0) + (has(self.evictEmptydirPods) ? 1 : 0))))
                + (((has(self.evictUnreplicatedPods) ? 1 : 0) + ((has(self.honorSafeToEvict) ? 1 : 0) + (has(self.protectedPodAnnotations)
                ? 1 : 0))) + ((has(self.protectedNamespaces) ? 1 : 0) + ((has(self.podSelector) ? 1 : 0) + (has(self.blockingPodSelectors)
                ? 1 : 0))))) + ((((has(self.maxBlockingTime) ? 1 : 0) + ((has(self.maxPodDelay) ? 1 : 0) + (has(self.surgeDeployments)
                ? 1 : 0))) + ((has(self.maxCordoned) ? 1 : 0) + ((has(self.maxCordonedPer) ? 1 : 0) + (has(self.maxUnhealthy)
                ? 1 : 0)))) + (((has(self.maxConcurrentDrains) ? 1 : 0) + ((has(self.maxPendingPods) ? 1 : 0) +
                (has(self.maxRepaired) ? 1 : 0))) + ((has(self.maxRepairedWithin) ? 1 : 0) + ((has(self.repair)
                ? 1 : 0) + (has(self.verify) ? 1 : 0)))))))'
              message: it has an unknown field; `kubectl draino plan -f FILE` names it
          status:
            description: What the operator makes of the policy.
            type: object
            properties:
              instance:
                description: The Lease of the operator that wrote this.
                type: string
              observedGeneration:
                description: The generation that is in force.
                type: integer
              selected:
                description: The nodes whose policy this is.
                type: integer
              unhealthy:
                description: Those that have a fault.
                type: integer
              outOfService:
                description: Those that are taken out.
                type: integer
              pause:
                description: The words of that pause, so that it outlasts a replacement.
                type: string
              paused:
                description: Whether the operator obeys the annotation draino/pause.
                type: boolean
              conditions:
                description: Whether the policy can be used.
                type: array
                maxItems: 2
                items:
                  type: object
                  properties:
                    type:
                      description: Ready, or RepairReady.
                      type: string
                    status:
                      description: False while its nodes, or their repairs, wait for a fix.
                      type: string
                    reason:
                      description: InForce or Unusable.
                      type: string
                    message:
                      description: The cause and the fix.
                      type: string
                    observedGeneration:
                      description: The generation that it is about.
                      type: integer
                    lastTransitionTime:
                      description: When the status last changed.
                      type: string
                      format: date-time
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
