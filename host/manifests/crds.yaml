apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: guards.offramp.dev
spec:
  group: offramp.dev
  scope: Namespaced
  names: {kind: Guard, plural: guards, singular: guard, categories: [offramp]}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Policies, type: string, jsonPath: .status.policyNames}
        - {name: Budget, type: integer, jsonPath: .status.maxUnavailable}
        - {name: Leaving, type: integer, jsonPath: .status.inFlight}
        - {name: Queued, type: integer, jsonPath: .status.queued}
        - {name: Status, type: string, jsonPath: .status.summary}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: The pods of one workload that are leaving, and why they wait. Written by the Offramp host.
          type: object
          required: [spec]
          properties:
            spec:
              description: What the gates enforce.
              type: object
              required: [target]
              properties:
                target:
                  description: The owner of the pods.
                  type: object
                  required: [apiVersion, kind, name, uid]
                  properties:
                    apiVersion: {type: string}
                    kind: {type: string}
                    name: {type: string}
                    uid: {type: string}
                holds: {type: boolean, default: true, description: Whether its pods and claims are held.}
                holdsEvictions: {type: boolean, default: true, description: Whether evictions are refused while no host answers.}
                claimTemplates: {type: array, default: [], items: {type: string}, description: The names of its volumeClaimTemplates.}
                pods: {type: array, default: [], items: {type: string}, description: The pods of an owner that is not a StatefulSet.}
            # Not a subresource, so that one write moves the gates and the ledger together.
            status:
              description: The ledger of procedures in flight.
              type: object
              x-kubernetes-preserve-unknown-fields: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: policystatuses.offramp.dev
spec:
  group: offramp.dev
  scope: Namespaced
  names: {kind: PolicyStatus, plural: policystatuses, singular: policystatus, categories: [offramp]}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: State, type: string, jsonPath: .status.state}
        - {name: Pods, type: integer, jsonPath: .status.matchedPods}
        - {name: Message, type: string, jsonPath: .status.message}
        - {name: Digest, type: string, jsonPath: .status.digest, priority: 1}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: What the Offramp host made of the ConfigMap of the same name.
          type: object
          properties:
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
