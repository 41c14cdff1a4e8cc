# A Prometheus rule file. manifests/helm/draino/files/alerts.yaml is a copy, written by `make generate`.
#
# To watch one installation of several, put its labels in place of each matcher on `job`.
# A standby's gauges are 0, hence `max`. The 2m ranges keep a change of leader from restarting `for`.
# The metrics name up to 100 nodes: for each kind of wait, those that have waited longest.
# A dry run counts what it would have done, so it is left out.
groups:
  - name: draino
    rules:
      - alert: DrainoNoLeader
        expr: |
          max by (cluster, namespace, job) (draino_leader{job!=""} unless draino_dry_run{job!=""} == 1) == 0
          or absent(draino_leader{job!=""})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of draino leads, so broken nodes stay in service.
          runbook_url: docs/runbooks.md#drainonoleader
      - alert: DrainoDrainFailed
        expr: |
          max by (cluster, namespace, job, node) (
            max_over_time(draino_node_wait_seconds{job!="", state="failed"}[2m])
            unless ignoring (node, state, reason, cause) max_over_time(draino_dry_run{job!=""}[2m]) == 1
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The drain of {{ $labels.node }} has failed, and pods remain there."
          runbook_url: docs/runbooks.md#drainodrainfailed
      - alert: DrainoBreakerOpen
        expr: |
          max by (cluster, namespace, job) (
            max_over_time(draino_held_nodes{job!="", reason="max-unhealthy"}[2m])
            unless ignoring (reason) max_over_time(draino_dry_run{job!=""}[2m]) == 1
          ) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "More nodes are broken than --max-unhealthy allows, so draino holds {{ $value }}."
          runbook_url: docs/runbooks.md#drainobreakeropen
      - alert: DrainoRepairBreakerOpen
        expr: |
          max by (cluster, namespace, job) (max_over_time(draino_repair_breakers_open{job!=""}[2m])) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Faults have sent too many nodes into repair, so no other is repaired until a person has looked.
          runbook_url: docs/runbooks.md#drainorepairbreakeropen
      - alert: DrainoNodeHeldTooLong
        # Without the reasons that end by the clock, and those that have an alert of their own.
        expr: |
          max by (cluster, namespace, job, node, reason) (
            max_over_time(draino_node_wait_seconds{job!=""}[2m])
            and ignoring (node, state, cause) max_over_time(
              draino_held_nodes{job!="", reason!~"booked|drain-window|drain-delay|min-node-age|max-unhealthy|max-repaired|pod-delay"}[2m]
            )
            unless ignoring (node, state, reason, cause) max_over_time(draino_dry_run{job!=""}[2m]) == 1
          )
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} has been held for two hours ({{ $labels.reason }})."
          runbook_url: docs/runbooks.md#drainonodeheldtoolong
      - alert: DrainoNodeStuck
        # Without the reasons that have an alert of their own.
        expr: |
          max by (cluster, namespace, job, node, reason) (
            draino_node_wait_seconds{job!=""}
            and ignoring (node, state, cause)
              draino_longest_wait_seconds{job!="", reason!~"fault|request|booking|pods-left|drain-failed|quarantined|roll-stopped"}
            unless ignoring (node, state, reason, cause) draino_dry_run{job!=""} == 1
          ) > 7200
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} has waited over two hours for one thing ({{ $labels.reason }})."
          runbook_url: docs/runbooks.md#drainonodestuck
      - alert: DrainoDrainedNodeNotReplaced
        expr: |
          max by (cluster, namespace, job, node) (
            max_over_time(draino_node_wait_seconds{job!="", state="drained", reason!="booking"}[2m])
            unless ignoring (node, state, reason, cause) max_over_time(draino_dry_run{job!=""}[2m]) == 1
          )
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} has been drained for six hours, and waits to be repaired or removed."
          runbook_url: docs/runbooks.md#drainodrainednodenotreplaced
      - alert: DrainoPodsLeftOnDrainedNode
        expr: |
          max by (cluster, namespace, job, node) (max_over_time(draino_node_pods_left{job!=""}[2m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} workload pod(s) are still on the drained node {{ $labels.node }}."
          runbook_url: docs/runbooks.md#drainopodsleftondrainednode
      - alert: DrainoPolicyNotReady
        expr: |
          min by (cluster, namespace, job, policy) (min_over_time(draino_policy_ready{job!=""}[2m])) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The DrainPolicy {{ $labels.policy }} has a mistake, so its nodes or their repairs wait."
          runbook_url: docs/runbooks.md#drainopolicynotready
      - alert: DrainoNodeQuarantined
        expr: |
          max by (cluster, namespace, job, node) (
            max_over_time(draino_node_wait_seconds{job!="", state="quarantined", cause!="canary"}[2m])
            unless ignoring (node, state, reason, cause) max_over_time(draino_dry_run{job!=""}[2m]) == 1
          )
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node }} is quarantined, and stays out until a person has looked."
          runbook_url: docs/runbooks.md#drainonodequarantined
      - alert: DrainoCanaryFailed
        expr: |
          max by (cluster, namespace, job, node) (
            max_over_time(draino_node_wait_seconds{job!="", state="quarantined", cause="canary"}[2m])
            unless ignoring (node, state, reason, cause) max_over_time(draino_dry_run{job!=""}[2m]) == 1
          )
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The canary {{ $labels.node }} has failed, so its roll has stopped there."
          runbook_url: docs/runbooks.md#drainocanaryfailed
      - alert: DrainoBookingLate
        expr: |
          max by (cluster, namespace, job, node) (
            max_over_time(draino_booking_late_seconds{job!="", what="drain"}[1m])
            unless ignoring (node, what) max_over_time(draino_dry_run{job!=""}[2m]) == 1
          ) > 240
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The booked drain of {{ $labels.node }} is over five minutes late."
          runbook_url: docs/runbooks.md#drainobookinglate
      - alert: DrainoBookingOverdue
        expr: |
          max by (cluster, namespace, job, node) (
            max_over_time(draino_booking_late_seconds{job!="", what="return"}[1m])
            unless ignoring (node, what) max_over_time(draino_dry_run{job!=""}[2m]) == 1
          ) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} is still out after the end of its booking."
          runbook_url: docs/runbooks.md#drainobookingoverdue
      - alert: DrainoRollStopped
        expr: |
          max by (cluster, namespace, job, roll) (max_over_time(draino_noderoll_failed{job!=""}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The NodeRoll {{ $labels.roll }} has stopped at a failed node, or cannot be used."
          runbook_url: docs/runbooks.md#drainorollstopped
      - alert: DrainoRollStuck
        # Without the waits that the roll's own spec asks for.
        expr: |
          max by (cluster, namespace, job, roll, reason) (
            draino_noderoll_wait_seconds{job!="", reason!~"drain-window|soak|pause-after-return|pod-delay|roll-stopped"}
          ) > 21600
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The NodeRoll {{ $labels.roll }} has finished no node for six hours ({{ $labels.reason }})."
          runbook_url: docs/runbooks.md#drainorollstuck
      - alert: DrainoPodHoldsNode
        expr: |
          max by (cluster, namespace, job, node, pod) (draino_holding_pods{job!=""}) > 86400
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The pod {{ $labels.pod }} has kept {{ $labels.node }} from its drain for over a day."
          runbook_url: docs/runbooks.md#drainopodholdsnode
