# The host labels each workload's Guard once the namespace's held list covers it, so a delete is judged only once.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: $PREFIX-pods}
spec:
  policyName: $PREFIX-pods
  validationActions: [Deny]
  paramRef:
    selector: {matchExpressions: [{key: offramp.dev/listed, operator: DoesNotExist}]}
    parameterNotFoundAction: Allow
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: $PREFIX-pods-strict}
spec:
  policyName: $PREFIX-pods-strict
  validationActions: [Deny]
  paramRef:
    selector: {matchExpressions: [{key: offramp.dev/listed, operator: DoesNotExist}]}
    parameterNotFoundAction: Allow
---
# The list of cluster policies holds pods in namespaces that no host has seen yet.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: $PREFIX-pods-cluster}
spec:
  policyName: $PREFIX-pods
  validationActions: [Deny]
  paramRef:
    namespace: "$NAMESPACE"
    selector: {matchLabels: {offramp.dev/listed: cluster}}
    parameterNotFoundAction: Allow
---
# These two read each workload's Guard. That goes with its set, so a deleted set's claims need no host.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: $PREFIX-claims}
spec:
  policyName: $PREFIX-claims
  validationActions: [Deny]
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: $PREFIX-claims-strict}
spec:
  policyName: $PREFIX-claims-strict
  validationActions: [Deny]
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
---
# A replica that knows nothing of held lists would drop the label, and must not write a Guard that one covers.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: $PREFIX-guards}
spec:
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: $SCOPE
    objectSelector: {matchExpressions: [{key: offramp.dev/listed, operator: Exists}]}
    resourceRules: [{apiGroups: [offramp.dev], apiVersions: [v1], operations: [UPDATE], resources: [guards], scope: "*"}]
  validations:
    - expression: "'offramp.dev/listed' in object.metadata.?labels.orValue({})"
      message: a newer release of Offramp keeps this Guard; use that release's host and command
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: $PREFIX-guards}
spec:
  policyName: $PREFIX-guards
  validationActions: [Deny]
---
# A policy can delete, label and dial pods, so only someone who can do the same may write one.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: $PREFIX-authors}
spec:
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: $SCOPE
    objectSelector: {matchLabels: {offramp.dev/policy: "true"}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps], scope: "*"}]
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
