"""Events, metrics and the webhook."""
