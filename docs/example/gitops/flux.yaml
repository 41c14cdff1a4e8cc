# Add this to the spec of a Flux Kustomization, with `wait: true`. It has not been run under Flux.
healthCheckExprs:
  - apiVersion: draino.dev/v1alpha1
    kind: NodeRoll
    inProgress: status.observedGeneration != metadata.generation
    failed: status.conditions.exists(c, c.type == 'Failed' && c.status == 'True')
    current: status.conditions.exists(c, c.type == 'Complete' && c.status == 'True')
