# A role grants the whole of an object. This keeps the host to the parts that it needs.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: $PREFIX-host}
spec:
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods, persistentvolumeclaims], scope: "*"}
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
        scope: "*"
  matchConditions:
    - name: the-host
      expression: request.userInfo.username == 'system:serviceaccount:$NAMESPACE:offramp'
  validations:
    - expression: >-
        object.?spec == oldObject.?spec && object.metadata.?finalizers == oldObject.metadata.?finalizers
      message: Offramp's host may change only the labels, annotations and owners of a pod or a claim
      reason: Forbidden
    - expression: >-
        size(object.?webhooks.orValue([])) == size(oldObject.?webhooks.orValue([]))
        && object.?webhooks.orValue([]).all(new, oldObject.webhooks.exists(old, new.name == old.name
        && new.?rules == old.?rules && new.?matchConditions == old.?matchConditions
        && new.?namespaceSelector == old.?namespaceSelector && new.?objectSelector == old.?objectSelector
        && new.?matchPolicy == old.?matchPolicy && new.?failurePolicy == old.?failurePolicy
        && new.?sideEffects == old.?sideEffects && new.?timeoutSeconds == old.?timeoutSeconds
        && new.?reinvocationPolicy == old.?reinvocationPolicy && new.?admissionReviewVersions == old.?admissionReviewVersions
        && new.?clientConfig.?url == old.?clientConfig.?url && new.?clientConfig.?service.?namespace == old.?clientConfig.?service.?namespace
        && new.?clientConfig.?service.?name == old.?clientConfig.?service.?name && new.?clientConfig.?service.?port == old.?clientConfig.?service.?port))
      message: Offramp's host may change only the certificate and the path of its webhooks
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: $PREFIX-host}
spec:
  policyName: $PREFIX-host
  validationActions: [Deny]
