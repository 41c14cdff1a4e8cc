"""The names of the annotations, labels and conditions that we read and write."""

# planetlabs/draino's, which alerts and runbooks rely on.
CONDITIONS_ANNOTATION = "draino.planet.com/conditions"
RETRY_ANNOTATION = "draino/drain-retry"
DRAIN_CONDITION = "DrainScheduled"
FIELD_MANAGER = "draino"

RECORD_ANNOTATION = "draino/record"
HOLD_ANNOTATION = "draino/hold"
# Its value is the `queuedAt` of the failed drain, so that it works once.
RETRY_ONCE_ANNOTATION = "draino/retry-once"
REQUEST_ANNOTATION = "draino/drain-request"
# A booking: when the drain is to start, and for how long the node is needed.
DRAIN_AT_ANNOTATION = "draino/drain-at"
DRAIN_FOR_ANNOTATION = "draino/drain-for"
# That time again, and when the node's pods were given notice of it.
NOTICED_ANNOTATION = "draino/noticed-at"
BOOKING_ANNOTATIONS = (DRAIN_AT_ANNOTATION, DRAIN_FOR_ANNOTATION)
# A person's `cancel` or `retry`, until the roll has answered it.
ROLL_REQUESTS_ANNOTATION = "draino/roll-requests"
# How the node's last turn in each NodeRoll ended, and the same as 0.1.0 wrote it.
ROLLS_ANNOTATION = "draino/rolls"
OLD_ROLL_ANNOTATION = "draino/roll"
INCIDENTS_ANNOTATION = "draino/incidents"
# The faults of a node that waits for its cordon, as far as its conditions may stop showing them.
FAULTS_ANNOTATION = "draino/faults"
# On the other members, while a control-plane or etcd node is out: how many there were.
QUORUM_ANNOTATION = "draino/quorum-size"
# The records of past incidents whose DrainReports are not written yet, one a line.
UNREPORTED_ANNOTATION = "draino/unreported"
# With "true", cluster-autoscaler and Karpenter do not remove the node.
KEEP_ANNOTATIONS = ("cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt")
# On a node that has had a repair step since its cordon.
REPAIR_LABEL = "draino.dev/in-repair"
# The nodes that keep a quorum: the API servers, and etcd.
QUORUM_LABELS = tuple(
    f"node-role.kubernetes.io/{role}" for role in ("control-plane", "master", "etcd", "arbiter")
)
ETCD_LABEL = "node-role.kubernetes.io/etcd"
OS_LABEL = "kubernetes.io/os"
OUT_OF_SERVICE_TAINT = "node.kubernetes.io/out-of-service"
# Its value names the instance.
WAITING_TAINT = "draino/waiting"
NO_REMEDIATION_LABEL = "remediation.medik8s.io/exclude-from-remediation"
LOAD_BALANCER_LABEL = "node.kubernetes.io/exclude-from-external-load-balancers"

# On a DrainPolicy or a NodeRoll. Its value says who paused it, and why.
PAUSE_ANNOTATION = "draino/pause"

# On a NodeRoll: who asked for it, their selector, and the last `retry` of its deleted nodes.
REQUESTED_BY_ANNOTATION = "draino/requested-by"
SELECTOR_ANNOTATION = "draino/selector"
RETRIED_ANNOTATION = "draino/retried-at"
RETRIED_BY_ANNOTATION = "draino/retried-by"
# The words of the pause that `kubectl draino resume` has ended.
RESUMED_ANNOTATION = "draino/resumed"
# A new value ends the roll's present waits for workloads.
RETRIED_WORKLOADS_ANNOTATION = "draino/retried-workloads"

# On a pod, beside HOLD_ANNOTATION: what its owner asks for, and our answer to a notice.
WINDOW_ANNOTATION = "draino/drain-window"
NOTICE_ANNOTATION = "draino/notice"
EVICT_AFTER_ANNOTATION = "draino/evict-after"

# On a repair Job and its pod: the name of the step.
STEP_LABEL = "draino.dev/step"
# On the Job alone: the CronJob that it is made from, with which an admission policy compares it.
CRON_JOB_LABEL = "draino.dev/cron-job"

# On a placeholder pod: whose it is, and the UIDs of the node and the pod that it makes room for.
INSTANCE_LABEL = "draino.dev/instance"
NODE_UID_LABEL = "draino.dev/node-uid"
POD_UID_LABEL = "draino.dev/pod-uid"


def instance_mark(owner: str) -> str:
    """The instance's name, as the value of a label or a taint."""
    return owner[:63].rstrip(".-")


REMOVAL_TAINTS = ("ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption")
