# Holds scale-downs and rollouts. It runs in the API server, so it holds while the host is down.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: $PREFIX-pods}
spec:
  paramKind: {apiVersion: offramp.dev/v1, kind: Guard}
  matchConstraints:
    namespaceSelector: $SCOPE
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods]}]
  matchConditions:
    - name: statefulset-controller
      expression: request.userInfo.username == 'system:serviceaccount:kube-system:statefulset-controller'
    # By name, so that a set that is made again is held from the moment that it adopts its predecessor's pods.
    - name: guarded
      expression: >-
        params.spec.holds && params.spec.target.kind == 'StatefulSet' && params.spec.target.apiVersion == 'apps/v1'
        && oldObject.metadata.?ownerReferences.orValue([]).exists(o, o.kind == 'StatefulSet' && o.name == params.spec.target.name)
  validations:
    - expression: >-
        has(oldObject.metadata.deletionTimestamp)
        || oldObject.?status.?phase.orValue('') in ['Failed', 'Succeeded']
        || oldObject.metadata.?annotations[?'offramp.dev/released'].orValue('') == oldObject.metadata.uid
      messageExpression: >-
        'Offramp holds this pod until its policy agrees, and then deletes it; `kubectl get guard ' + params.metadata.name + '` says why'
      reason: Forbidden
---
# The API server tries each of a namespace's Guards on every pod that a binding matches. These two leave out the pods
# of Deployments, Jobs and DaemonSets, and this one still catches a StatefulSet's pod that has lost its labels.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: $PREFIX-strays}
spec:
  policyName: $PREFIX-pods
  validationActions: [Deny]
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  matchResources:
    objectSelector:
      matchExpressions:
        - {key: statefulset.kubernetes.io/pod-name, operator: DoesNotExist}
        - {key: pod-template-hash, operator: DoesNotExist}
        - {key: batch.kubernetes.io/job-name, operator: DoesNotExist}
        - {key: pod-template-generation, operator: DoesNotExist}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: $PREFIX-pods}
spec:
  policyName: $PREFIX-pods
  validationActions: [Deny]
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  matchResources:
    objectSelector:
      matchExpressions: [{key: statefulset.kubernetes.io/pod-name, operator: Exists}]
---
# Keeps the claims of an ordinal that left undrained from the garbage collector.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: $PREFIX-claims}
spec:
  paramKind: {apiVersion: offramp.dev/v1, kind: Guard}
  matchConstraints:
    namespaceSelector: $SCOPE
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [persistentvolumeclaims]}]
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
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: $PREFIX-claims}
spec:
  policyName: $PREFIX-claims
  validationActions: [Deny]
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
---
# A policy can delete, label and dial pods, so only someone who can do the same may write one.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: $PREFIX-authors}
spec:
  matchConstraints:
    namespaceSelector: $SCOPE
    objectSelector: {matchLabels: {offramp.dev/policy: "true"}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}]
  matchConditions:
    - name: changes-the-policy
      expression: >-
        oldObject == null
        || object.?data.orValue({}) != oldObject.?data.orValue({})
        || object.?binaryData.orValue({}) != oldObject.?binaryData.orValue({})
        || object.metadata.?labels[?'offramp.dev/policy'].orValue('') != oldObject.metadata.?labels[?'offramp.dev/policy'].orValue('')
  validations:
    - expression: authorizer.group('').resource('pods').namespace(request.namespace).check('delete').allowed()
      message: writing an Offramp policy takes the right to delete pods in this namespace
      reason: Forbidden
    - expression: authorizer.group('').resource('pods').namespace(request.namespace).check('patch').allowed()
      message: writing an Offramp policy takes the right to patch pods in this namespace
      reason: Forbidden
    - expression: authorizer.group('').resource('pods').subresource('portforward').namespace(request.namespace).check('create').allowed()
      message: writing an Offramp policy takes the right to port-forward to pods in this namespace
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: $PREFIX-authors}
spec:
  policyName: $PREFIX-authors
  validationActions: [Deny]
