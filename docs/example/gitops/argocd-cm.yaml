# Add this to the ConfigMap argocd-cm. Argo CD 3.4.3's evaluator has run it.
data:
  resource.customizations.health.draino.dev_NodeRoll: |
    local health = {status = "Progressing", message = "The operator has not seen this change"}
    local names = {Complete = "Healthy", Failed = "Degraded", Progressing = "Progressing"}
    if obj.status and obj.status.observedGeneration == obj.metadata.generation then
      for _, condition in ipairs(obj.status.conditions or {}) do
        if condition.status == "True" and names[condition.type] then
          health = {status = names[condition.type], message = condition.message}
        end
      end
    end
    return health
