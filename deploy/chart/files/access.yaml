apiVersion: v1
kind: ServiceAccount
metadata: {name: offramp, namespace: "$NAMESPACE"}
---
# What the host does in the namespaces that it serves: no Secrets, no exec and no pod creation.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: $PREFIX}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
  # For dry runs, which show what a PodDisruptionBudget would say.
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch]}
  # To take a pod out of its Services, and out of its autoscaler's count.
  - {apiGroups: [""], resources: [services], verbs: [get, list, watch]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch, patch$CLAIM_DELETE]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [apps], resources: [statefulsets, deployments, replicasets], verbs: [get, list, watch]}
  - {apiGroups: [argoproj.io], resources: [rollouts], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [controllerrevisions], verbs: [get]}
  - {apiGroups: [offramp.dev], resources: [guards, policystatuses], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [offramp.dev], resources: [histories], verbs: [get, create, update]}
---
# The host keeps its webhook's certificate, ties its gates' lives to the Guard CRD, and sees cordons and exclusions.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: $PREFIX-install}
rules:
  - {apiGroups: [""], resources: [nodes, namespaces], verbs: [get, list, watch]}
  # Karpenter notes a node's deadline on its claim.
  - {apiGroups: [karpenter.sh], resources: [nodeclaims], verbs: [list, watch]}
  # The host changes no label by which one of these knows a pod, in whichever namespace it is.
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, list, watch]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [$PREFIX]
    verbs: [get, list, watch, patch]
  # The host finishes someone's delete only if no other webhook could have refused it.
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [list, watch]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicybindings]
    resourceNames: [$PREFIX-pods]
    verbs: [list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicybindings]
    resourceNames: [$PREFIX-pods, $PREFIX-pods-cluster, $PREFIX-claims, $PREFIX-evictions, $PREFIX-pods-strict, $PREFIX-claims-strict]
    verbs: [get, patch, delete]
  # Kubernetes asks this of whoever changes a binding whose parameters are Guards.
  - {apiGroups: [offramp.dev], resources: [guards], verbs: [list]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [guards.offramp.dev], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: $PREFIX-install}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $PREFIX-install}
subjects: [{kind: ServiceAccount, name: offramp, namespace: "$NAMESPACE"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: offramp-own, namespace: "$NAMESPACE"}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, patch, delete]}
  # For the cluster policies.
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [offramp.dev], resources: [policystatuses], verbs: [get, list, create, patch, delete]}
  - {apiGroups: [offramp.dev], resources: [guards], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [offramp-webhook], verbs: [get, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: offramp-own, namespace: "$NAMESPACE"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: offramp-own}
subjects: [{kind: ServiceAccount, name: offramp, namespace: "$NAMESPACE"}]
---
# Nodes' events are in this namespace. The host reads spot notices there, and says that it holds a drain.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: $PREFIX-node-events, namespace: default}
rules:
  - {apiGroups: [""], resources: [events], verbs: [list, watch, create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: $PREFIX-node-events, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: $PREFIX-node-events}
subjects: [{kind: ServiceAccount, name: offramp, namespace: "$NAMESPACE"}]
---
# Whoever can view a namespace can see why its pods wait.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: $PREFIX-view
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
  - {apiGroups: [offramp.dev], resources: [guards, histories, policystatuses], verbs: [get, list, watch]}
---
# A namespace lends any of the next four by binding it to the host's ServiceAccount.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: $PREFIX-secrets}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: $PREFIX-exec}
rules:
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: $PREFIX-revive}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: $PREFIX-reads}
aggregationRule:
  clusterRoleSelectors: [{matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}}]
