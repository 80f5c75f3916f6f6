# Health checks for Argo CD. Merge them into its ConfigMap:
#   kubectl -n argocd patch configmap argocd-cm --patch-file health.yaml
data:
  # Unlike Argo CD's own check, this counts the pods that a scale-down is holding.
  resource.customizations.health.apps_StatefulSet: |
    local function progressing(message) return {status = "Progressing", message = message} end
    local status, wanted = obj.status or {}, obj.spec.replicas or 1
    if (status.observedGeneration or 0) < obj.metadata.generation then
      return progressing("Its controller has not seen the latest change")
    end
    if (status.replicas or 0) > wanted then
      return progressing("Pods are yet to leave; `offramp status` says what they wait for")
    end
    if (status.readyReplicas or 0) < wanted then
      return progressing("Waiting for pods to be ready")
    end
    local strategy = obj.spec.updateStrategy or {}
    local partition = (strategy.rollingUpdate or {}).partition or 0
    -- A check sees only its own object, so a set says itself that its policy has `onDelete: roll`.
    local rolls = strategy.type ~= "OnDelete" or (obj.metadata.annotations or {})["offramp.dev/on-delete"] == "roll"
    if rolls and (status.updatedReplicas or 0) < wanted - partition then
      return progressing("Pods are yet to be updated; `offramp status` says what they wait for")
    end
    return {status = "Healthy"}
  resource.customizations.health.offramp.dev_Guard: |
    local health = {Ready = "Healthy", Reconciling = "Progressing", Stalled = "Degraded"}
    for _, condition in ipairs((obj.status or {}).conditions or {}) do
      if condition.status == "True" and health[condition.type] then
        return {status = health[condition.type], message = condition.message}
      end
    end
    return {status = "Progressing", message = "No Offramp host has reported yet"}
  resource.customizations.health.offramp.dev_PolicyStatus: |
    local health = {Ready = "Healthy", Reconciling = "Progressing", Stalled = "Degraded"}
    for _, condition in ipairs((obj.status or {}).conditions or {}) do
      if condition.status == "True" and health[condition.type] then
        return {status = health[condition.type], message = condition.message}
      end
    end
    return {status = "Progressing", message = "No Offramp host has reported yet"}
