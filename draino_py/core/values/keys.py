"""The names of the annotations, labels and conditions that we read and write on a node."""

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
INCIDENTS_ANNOTATION = "draino/incidents"
OUT_OF_SERVICE_TAINT = "node.kubernetes.io/out-of-service"
NO_REMEDIATION_LABEL = "remediation.medik8s.io/exclude-from-remediation"
LOAD_BALANCER_LABEL = "node.kubernetes.io/exclude-from-external-load-balancers"

# On a DrainPolicy. Its value says who paused it, and why.
PAUSE_ANNOTATION = "draino/pause"
