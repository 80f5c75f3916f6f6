# Fails open, so an outage touches nobody else. The gate below then refuses guarded pods' evictions.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: $PREFIX
  annotations: $WEBHOOK_ANNOTATIONS
webhooks:
  - name: evictions.offramp.dev
    clientConfig: $CLIENT
    namespaceSelector: $SCOPE
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/eviction], scope: "*"}]
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    timeoutSeconds: 5
---
# These come after every admission policy, so a request that one of those refuses starts nothing.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: $PREFIX
  annotations: $WEBHOOK_ANNOTATIONS
webhooks:
  - name: policies.offramp.dev
    clientConfig: $CLIENT
    namespaceSelector: $SCOPE
    objectSelector: {matchLabels: {offramp.dev/policy: "true"}}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps], scope: "*"}]
    matchConditions:
      - name: changes-the-policy
        expression: >-
          oldObject == null
          || object.?data.orValue({}) != oldObject.?data.orValue({})
          || object.?binaryData.orValue({}) != oldObject.?binaryData.orValue({})
          || oldObject.metadata.?labels[?'offramp.dev/policy'].orValue('') != 'true'
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
  - name: cluster-policies.offramp.dev
    clientConfig: $CLIENT
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: "$NAMESPACE"}}
    objectSelector: {matchLabels: {offramp.dev/cluster-policy: "true"}}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps], scope: "*"}]
    matchConditions:
      - name: changes-the-policy
        expression: >-
          oldObject == null
          || object.?data.orValue({}) != oldObject.?data.orValue({})
          || object.?binaryData.orValue({}) != oldObject.?binaryData.orValue({})
          || oldObject.metadata.?labels[?'offramp.dev/cluster-policy'].orValue('') != 'true'
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
  # Only a dry run in the host's own namespace matches. It fails closed, so that the API server says what is wrong.
  - name: probe.offramp.dev
    clientConfig: $CLIENT
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: "$NAMESPACE"}}
    objectSelector: {matchLabels: {offramp.dev/probe: "true"}}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps], scope: "*"}]
    admissionReviewVersions: [v1]
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 10
  - name: deletions.offramp.dev
    clientConfig: $CLIENT
    namespaceSelector: $SCOPE
    objectSelector: {matchExpressions: [{key: offramp.dev/needs-host, operator: DoesNotExist}]}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods], scope: "*"}]
    matchConditions:
      - name: staying
        expression: >-
          !has(oldObject.metadata.deletionTimestamp)
          && !(oldObject.?status.?phase.orValue('') in ['Failed', 'Succeeded'])
          && oldObject.metadata.?annotations[?'offramp.dev/released'].orValue('') != oldObject.metadata.uid
      - name: asked-to-wait
        expression: >-
          $IS_HELD_DELETE
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    timeoutSeconds: 5
  # A webhook cannot stamp a delete as it does an eviction, so for the pods that opted in it fails closed.
  - name: guarded.deletions.offramp.dev
    clientConfig: $CLIENT
    namespaceSelector: $SCOPE
    objectSelector: {matchExpressions: [{key: offramp.dev/needs-host, operator: Exists}]}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods], scope: "*"}]
    matchConditions:
      - name: staying
        expression: >-
          !has(oldObject.metadata.deletionTimestamp)
          && !(oldObject.?status.?phase.orValue('') in ['Failed', 'Succeeded'])
          && oldObject.metadata.?annotations[?'offramp.dev/released'].orValue('') != oldObject.metadata.uid
      - name: asked-to-wait
        expression: >-
          $IS_HELD_DELETE
    admissionReviewVersions: [v1]
    failurePolicy: Fail
    sideEffects: NoneOnDryRun
    timeoutSeconds: 5
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: $PREFIX-evictions}
spec:
  # An Eviction carries none of its pod's labels, so this gate can have no strict twin.
  failurePolicy: Ignore
  paramKind: {apiVersion: offramp.dev/v1, kind: Guard}
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: $SCOPE
    objectSelector: {}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/eviction], scope: "*"}]
  matchConditions:
    # After a prefix comes an ordinal, or what Kubernetes makes up: a ReplicaSet's hash, which may be cut, and five letters.
    # So a prefix ends at one of the last two dashes, or where Kubernetes cuts it.
    - name: guarded
      expression: >-
        [request.name.lastIndexOf('-') + 1, size(request.name) > 7 ? request.name.lastIndexOf('-', size(request.name) - 7) + 1 : 0, 58]
        .exists(end, end <= size(request.name) && request.name.substring(0, end) in params.spec.?prefixes.orValue({})
        && request.name.substring(end)
        .matches('^([0-9]+|([4-9bcdf]{4,10}-|[4-9bcdf]{0,10})[bcdfghjklmnpqrstvwxz24-9]{5})$'))
        || params.spec.holdsEvictions && (request.name in params.spec.pods
        || params.spec.target.kind == 'StatefulSet' && params.spec.target.apiVersion == 'apps/v1'
        && request.name.matches('-[0-9]+$')
        && request.name.substring(0, request.name.lastIndexOf('-')) == params.spec.target.name)
  validations:
    - expression: "'offramp.dev/admitted' in object.metadata.?annotations.orValue({})"
      messageExpression: >-
        'Offramp guards this pod and its host is not answering. Start the host, or let the pod go undrained with `offramp release -n '
        + request.namespace + ' ' + request.name + '` and then delete it'
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: $PREFIX-evictions}
spec:
  policyName: $PREFIX-evictions
  validationActions: [Deny]
  paramRef:
    selector: {matchExpressions: [{key: offramp.dev/listed, operator: DoesNotExist}]}
    parameterNotFoundAction: Allow
