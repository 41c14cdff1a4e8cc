"""The k8s-spot-rescheduler process, on the operator's drain, events, leadership and health code."""
