# Each gate here is installed twice. An API server that cannot read Guards yet skips the first, and refuses all that
# the strict one matches, which is only what the host has labelled as guarded. Match rules spell out their defaults,
# or else a server-side apply would conflict with an earlier client-side one.
#
# Holds scale-downs and rollouts. It runs in the API server, so it holds while the host is down. Its parameter is a held
# list, or a workload's Guard that no list covers yet.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: $PREFIX-pods$STRICT}
spec:
  failurePolicy: $FAILURE
  paramKind: {apiVersion: offramp.dev/v1, kind: Guard}
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: $SCOPE
    objectSelector: {matchExpressions: [{key: offramp.dev/guarded, operator: $GUARDED}]}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods], scope: "*"}]
  matchConditions:
    - name: staying
      expression: >-
        !has(oldObject.metadata.deletionTimestamp)
        && !(oldObject.?status.?phase.orValue('') in ['Failed', 'Succeeded'])
        && oldObject.metadata.?annotations[?'offramp.dev/released'].orValue('') != oldObject.metadata.uid
    - name: asked-to-wait
      expression: >-
        request.userInfo.username in ['system:serviceaccount:kube-system:statefulset-controller',
        'system:serviceaccount:kube-system:replicaset-controller'] || $HAS_WEBHOOK && $IS_HELD_DELETE
  variables:
    - {name: labels, expression: "oldObject.metadata.?labels.orValue({})"}
    - {name: owners, expression: "oldObject.metadata.?ownerReferences.orValue([])"}
    - {name: controller, expression: "request.userInfo.username.replace('system:serviceaccount:kube-system:', '')"}
    - name: policies
      expression: >-
        params.spec.?policies.orValue([]).filter(p,
        p.selector.all(r, (r.operator in ['In', 'Exists']) == (r.key in variables.labels
        && (size(r.values) == 0 || variables.labels[r.key] in r.values)))
        && p.namespaces.all(r, (r.operator in ['In', 'Exists']) == (r.key in namespaceObject.metadata.labels
        && (size(r.values) == 0 || namespaceObject.metadata.labels[r.key] in r.values))))
    # By the pod's name, and not its owner. The controller may still ask after `--cascade=orphan` has taken that off, and
    # a set that is made again is held from the moment that it adopts the pods.
    - name: set
      expression: "oldObject.metadata.name.contains('-') ? oldObject.metadata.name.substring(0, oldObject.metadata.name.lastIndexOf('-')) : ''"
    - name: isOfListedSet
      expression: >-
        variables.set in params.spec.?sets.orValue({})
        || params.spec.holds && params.spec.target.kind == 'StatefulSet' && params.spec.target.apiVersion == 'apps/v1'
        && params.spec.target.name == variables.set
    - {name: isLabelled, expression: "'offramp.dev/guarded' in variables.labels"}
    - {name: isFreed, expression: "variables.owners.exists(o, o.uid in params.spec.?freed.orValue([]))"}
  validations:
    - expression: >-
        variables.controller != 'statefulset-controller' || variables.isFreed
        || !(variables.isLabelled || variables.isOfListedSet || size(variables.policies) > 0)
      messageExpression: >-
        'Offramp holds this pod until its policy agrees, and then deletes it; `kubectl get guard ' + variables.set + '` says why'
      reason: Forbidden
    - expression: >-
        variables.controller != 'replicaset-controller' || variables.isFreed
        || !(variables.isLabelled || variables.policies.exists(p, p.holdsDeployments))
      message: Offramp holds this Deployment's pods. It chooses which go, and deletes each when its policy agrees; see `offramp status`
      reason: Forbidden
    # Only a pod with this label meets the webhook that fails closed. The host names the UID, and kubectl never does.
    - expression: >-
        variables.controller in ['statefulset-controller', 'replicaset-controller']
        || 'offramp.dev/needs-host' in variables.labels
        || request.userInfo.username == params.spec.?host.orValue('') && has(request.options.preconditions)
        || !(variables.policies.exists(p, p.needsHost)
        || variables.owners.exists(o, o.kind == 'StatefulSet' && o.name in params.spec.?sets.orValue({})
        && o.name + '-' in params.spec.?prefixes.orValue({})))
      messageExpression: >-
        'Offramp guards this pod, and no host has taken it up yet. Try again, or let it go undrained with `offramp release -n '
        + request.namespace + ' ' + oldObject.metadata.name + '` and then delete it'
      reason: Forbidden
---
# Keeps the claims of an ordinal that left undrained from the garbage collector.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: $PREFIX-claims$STRICT}
spec:
  failurePolicy: $FAILURE
  paramKind: {apiVersion: offramp.dev/v1, kind: Guard}
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: $SCOPE
    objectSelector: $OBJECTS
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [persistentvolumeclaims], scope: "*"}]
  matchConditions:
    - name: garbage-collector
      expression: request.userInfo.username == 'system:serviceaccount:kube-system:generic-garbage-collector'
    - name: of-a-template
      expression: >-
        params.spec.holds && oldObject.metadata.name.matches('-[0-9]+$') && params.spec.claimTemplates.exists(t,
        oldObject.metadata.name.substring(0, oldObject.metadata.name.lastIndexOf('-')) == t + '-' + params.spec.target.name)
  variables:
    - {name: owners, expression: "oldObject.metadata.?ownerReferences.orValue([])"}
    - {name: released, expression: "oldObject.metadata.?annotations[?'offramp.dev/released'].orValue('')"}
  validations:
    # With no owners, the collector decided before the host took the claim from its pod.
    - expression: >-
        size(variables.owners) > 0 && !variables.owners.exists(o,
        o.kind == 'Pod' && o.name.startsWith(params.spec.target.name + '-') && o.uid != variables.released)
      message: Offramp keeps this claim, because its pod left without being drained; see `offramp status`
      reason: Forbidden
