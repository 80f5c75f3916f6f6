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
          description: The pods of one workload that are leaving, and why they wait, or a held list, which the gates read. Written by the Offramp host.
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
                deployments: {type: array, items: {type: string}, description: "Only in a stored deployments.held, until the host has replaced it."}
                host: {type: string, description: "In a held list: the user that the host runs as."}
                policies:
                  description: "In a held list: the policies that hold pods, with their selectors."
                  type: array
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                sets: {type: object, additionalProperties: {type: boolean}, description: "In a held list: the StatefulSets that are held."}
                prefixes: {type: object, additionalProperties: {type: boolean}, description: "How the names of the pods begin whose evictions need a host."}
                freed: {type: array, items: {type: string}, description: "In a held list: the UIDs of the controllers that a person has freed until a host is back."}
                pods: {type: array, default: [], items: {type: string}, description: The pods whose names no prefix leads to.}
            # Not a subresource, so that one write moves the gates and the ledger together.
            status:
              description: The pods that are leaving, and why each waits.
              properties:
                conditions:
                  description: Ready, Reconciling and Stalled, of which one is true.
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                expected:
                  description: >-
                    Policies whose ConfigMaps are being written, and until when the pods are held
                    for each.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                history:
                  description: The latest departures that are over, oldest first.
                  items:
                    description: How a departure came about.
                    properties:
                      by:
                        description: Who or what asked for it.
                        type: string
                      cause:
                        description: One of scale-down, shutdown, rollout, eviction, deletion, repair.
                        type: string
                      heldFrom:
                        description: Since when the pod was held, in the queue too.
                        type: string
                      heldUntil:
                        description: When it was seen to go, or its departure was called off.
                        type: string
                      outcome:
                        description: >-
                          Replaced or left if it was drained, and released, overruled, unasked or lost if
                          it was not. Passed if no policy had a say, and called-off if it stayed.
                          Would-go, would-hold or cannot-tell if it was only observed.
                        type: string
                      pod:
                        type: string
                      policies:
                        description: The policies that were in force then, each as name=digest.
                        items:
                          type: string
                        type: array
                      uid:
                        type: string
                      waitedFor:
                        description: What it waited for longest, if anything.
                        type: string
                      why:
                        description: On whose word it went, and what its policies last said.
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                holdsSurplus:
                  description: Whether a Deployment's scale-downs and rollouts are held.
                  type: boolean
                inFlight:
                  description: How many procedures take budget.
                  type: integer
                joined:
                  description: >-
                    The ordinals that need not join, or have begun to. It is here only while a
                    policy has pods join.
                  type: string
                known:
                  description: The later pods that are not new either.
                  items:
                    type: string
                  type: array
                knownBefore:
                  description: >-
                    No pod that was made before this is new. A StatefulSet's pods need no such
                    telling apart.
                  type: string
                lastId:
                  description: The id of the latest procedure.
                  type: integer
                maxEvictionHold:
                  description: >-
                    How many milliseconds the host lets policies hold an eviction. It is here only
                    while there is one.
                  type: integer
                maxUnavailable:
                  description: "The budget: how many pods may be down at once."
                  type: integer
                memberRanges:
                  description: The ordinals that have run and have not left with a scale-down "go".
                  type: string
                newcomers:
                  description: New pods that may be the replacements of pods that have yet to leave.
                  items:
                    type: string
                  type: array
                next:
                  description: The UID of the pod that is next in a rollout, and is marked ahead of its turn.
                  type: string
                observedGeneration:
                  description: The generation that the conditions describe.
                  type: integer
                policies:
                  description: The policies that have a say, or something left to finish.
                  items:
                    type: string
                  type: array
                policyNames:
                  description: The policies, joined by commas.
                  type: string
                problems:
                  description: Troubles that belong to no one procedure.
                  items:
                    type: string
                  type: array
                procedures:
                  description: >-
                    Oldest first. If a pod name has several, the earlier ones wait until the last
                    is over.
                  items:
                    description: One pod leaving for one cause.
                    properties:
                      account:
                        description: How a departure came about.
                        properties:
                          by:
                            description: Who or what asked for it.
                            type: string
                          heldFrom:
                            description: Since when the pod was held, in the queue too.
                            type: string
                          heldUntil:
                            description: When it was seen to go, or its departure was called off.
                            type: string
                          policies:
                            description: The policies that were in force then, each as name=digest.
                            items:
                              type: string
                            type: array
                          waitedFor:
                            description: What it waited for longest, if anything.
                            type: string
                          why:
                            description: On whose word it went, and what its policies last said.
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      admittedAt:
                        description: >-
                          When a delete or an eviction was last let through. It may land for a while
                          after.
                        type: string
                      agreed:
                        description: It went with every policy's "go".
                        type: boolean
                      cause:
                        description: >-
                          Why it leaves, or else scale-up for a new pod that is joining. One of
                          scale-down, shutdown, rollout, eviction, deletion, repair.
                        type: string
                      empties:
                        description: >-
                          The hashes of the ReplicaSets whose other pods must follow this one, under the
                          strategy `Recreate`.
                        items:
                          type: string
                        type: array
                      fault:
                        description: What a repair check found.
                        properties:
                          ofSet:
                            description: Found by the set's check and not by the pod's own.
                            type: boolean
                          policy:
                            type: string
                          reason:
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      forced:
                        description: A deadline or a person let it go in a policy's stead.
                        type: boolean
                      goGeneration:
                        description: The workload's generation when every policy last said "go".
                        type: integer
                      goUntil:
                        description: Until when the last "go" of every policy may be acted on.
                        type: string
                      goneAt:
                        description: When it was first seen to have gone, if its owner may not replace it.
                        type: string
                      id:
                        description: Unique within its Guard.
                        type: integer
                      labels:
                        description: The `whileLeaving` labels that it sets.
                        items:
                          description: A `whileLeaving` label, and what it replaced.
                          properties:
                            before:
                              type: string
                            during:
                              type: string
                            key:
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      neverRan:
                        description: Nothing had ever run as its ordinal.
                        type: boolean
                      ordinal:
                        type: integer
                      overdue:
                        description: The deadline's warning has been given for this phase.
                        type: boolean
                      passUntil:
                        description: Until when a webhook may repeat that "yes", which it reached too late to give.
                        type: string
                      paused:
                        description: A policy is paused, and that time does not count towards a deadline.
                        type: boolean
                      phase:
                        description: >-
                          How far it has come. One of Preparing, Cleared, Leaving, Finishing, Lost,
                          Paused.
                        type: string
                      phaseSince:
                        description: Milliseconds since 1970, written as RFC 3339.
                        type: string
                      pod:
                        description: The pod's name.
                        type: string
                      since:
                        description: When the procedure began.
                        type: string
                      status:
                        description: Why it waits, for people.
                        type: string
                      successor:
                        description: >-
                          The UID of the pod that took its place, where names do not tell. It is empty
                          until there is one.
                        type: string
                      toldLost:
                        description: Its policies have been told that the pod is lost.
                        type: boolean
                      uid:
                        type: string
                      unconfirmed:
                        description: >-
                          It takes a shared budget, and nothing is done until a later read shows that no
                          other workload took the same.
                        type: boolean
                      votes:
                        description: What each policy last said.
                        items:
                          description: One policy's part in a procedure.
                          properties:
                            failing:
                              description: Its calls have kept failing for a while.
                              type: boolean
                            policy:
                              type: string
                            progress:
                              properties:
                                done:
                                  type: integer
                                total:
                                  type: integer
                                unit:
                                  type: string
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            reason:
                              type: string
                            state:
                              description: The plugin's own state, as base64.
                              type: string
                            verdict:
                              description: >-
                                One of go, wait, blocked, failed, done, cannot-return, next, keep, delete,
                                healthy, replace, asking.
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      wantedAt:
                        description: >-
                          In a scale-down that detaches the pod, the size at which its ReplicaSet would
                          want it again.
                        type: integer
                      wasDown:
                        description: The pod was already down, so it did not need the budget.
                        type: boolean
                      withheld:
                        description: The keys of the labels that it withholds, to take the pod out of its Services.
                        items:
                          type: string
                        type: array
                      zones:
                        description: The pod's values of the labels by which budgets are shared.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                queue:
                  description: Pods that are due to leave and whose turn has not come.
                  items:
                    properties:
                      cause:
                        description: One of scale-down, shutdown, rollout, eviction, deletion, repair.
                        type: string
                      pod:
                        type: string
                      since:
                        description: Since when it has been due.
                        type: string
                      status:
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                queued:
                  description: How many pods the queue lists.
                  type: integer
                refused:
                  description: >-
                    Why admission refused those of them that it did. Each is expected for as long
                    as it holds a departure.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                released:
                  description: >-
                    What is to be added to the history when each released pod that has no procedure
                    goes.
                  items:
                    description: How a departure came about.
                    properties:
                      by:
                        description: Who or what asked for it.
                        type: string
                      cause:
                        description: One of scale-down, shutdown, rollout, eviction, deletion, repair.
                        type: string
                      heldFrom:
                        description: Since when the pod was held, in the queue too.
                        type: string
                      heldUntil:
                        description: When it was seen to go, or its departure was called off.
                        type: string
                      outcome:
                        description: >-
                          Replaced or left if it was drained, and released, overruled, unasked or lost if
                          it was not. Passed if no policy had a say, and called-off if it stayed.
                          Would-go, would-hold or cannot-tell if it was only observed.
                        type: string
                      pod:
                        type: string
                      policies:
                        description: The policies that were in force then, each as name=digest.
                        items:
                          type: string
                        type: array
                      uid:
                        type: string
                      waitedFor:
                        description: What it waited for longest, if anything.
                        type: string
                      why:
                        description: On whose word it went, and what its policies last said.
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                repairs:
                  description: Recent repairs, for backing off.
                  properties:
                    count:
                      type: integer
                    lastAt:
                      description: Milliseconds since 1970, written as RFC 3339.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                replacesFirst:
                  description: Whether a pod that someone wants gone stays until it has been replaced.
                  type: boolean
                requests:
                  description: Evictions and deletions that the webhooks have seen.
                  items:
                    properties:
                      by:
                        description: Who asked.
                        type: string
                      cause:
                        description: One of scale-down, shutdown, rollout, eviction, deletion, repair.
                        type: string
                      cordoned:
                        description: The pod's node has been seen cordoned, so an uncordon ends the request.
                        type: boolean
                      lapses:
                        description: It ends unless it is repeated. A person's delete does not.
                        type: boolean
                      lastCall:
                        description: The pod's node is about to die.
                        properties:
                          hurriedFrom:
                            description: From then on it waits for no budget and no window.
                            type: string
                          letGoAt:
                            description: Then it goes whatever its policies say, in time for its grace period.
                            type: string
                          nodeDiesAt:
                            description: Milliseconds since 1970, written as RFC 3339.
                            type: string
                          notice:
                            description: >-
                              The milliseconds of notice that a taint gave, if the times are reckoned from
                              one.
                            type: integer
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      leftToHost:
                        description: The host finishes this eviction itself, however long its evictor stays silent.
                        type: boolean
                      options:
                        description: How the host is to delete the pod in their stead.
                        properties:
                          gracePeriodSeconds:
                            type: integer
                          propagationPolicy:
                            description: One of Orphan, Background, Foreground.
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      overdue:
                        description: The warning has been given that it is held for too long.
                        type: boolean
                      pdbRefusesSince:
                        description: >-
                          Since when that PodDisruptionBudget has had no room for the drain that is under
                          way.
                        type: string
                      pod:
                        type: string
                      seenAt:
                        description: When it was last recorded.
                        type: string
                      since:
                        description: When it was first recorded.
                        type: string
                      uid:
                        type: string
                      waitingUntil:
                        description: >-
                          Until when the delete is left to the one who asked. After that the host deletes
                          the pod.
                        type: string
                      wasReady:
                        description: >-
                          The pod was ready when its drain began, and its PodDisruptionBudget is asked as
                          if it still were.
                        type: boolean
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                retired:
                  description: Since when each policy has been gone that still has something to finish.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                rollsOnDelete:
                  description: Whether the host replaces the outdated pods of an `OnDelete` set.
                  type: boolean
                selectors:
                  description: >-
                    The pods whose evictions and deletes are held. If there are none, that is all
                    of the workload's.
                  items:
                    description: A Kubernetes label selector.
                    properties:
                      matchExpressions:
                        description: Requirements that a pod must all meet.
                        items:
                          properties:
                            key:
                              type: string
                            operator:
                              description: One of In, NotIn, Exists, DoesNotExist.
                              type: string
                            values:
                              items:
                                type: string
                              type: array
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      matchLabels:
                        description: Labels that a pod must all have.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                setGeneration:
                  description: >-
                    The set's generation when those fates were last settled. A gap shows changes
                    that the host missed.
                  type: integer
                shared:
                  description: The budgets that it shares with other workloads.
                  items:
                    properties:
                      byLabel:
                        description: The pods that are down must have one value of this label.
                        type: string
                      maxUnavailable:
                        description: How many of all their pods may be down at once.
                        type: integer
                      policy:
                        description: The workloads that this policy selects share it.
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                skipsReplaced:
                  description: >-
                    Whether a Deployment's budget counts only how far the pods that serve fall
                    short, however many are drained.
                  type: boolean
                summary:
                  description: One line on what is going on.
                  type: string
                surplus:
                  description: >-
                    For each ordinal that is being scaled down, whether its claims are to be kept
                    or deleted.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                turn:
                  description: A workload's place in the line for its shared budgets.
                  properties:
                    heldBy:
                      description: The policy whose budget has no room for it.
                      type: string
                    since:
                      description: The earliest goes first.
                      type: string
                    taken:
                      description: How many procedures it has begun in this turn.
                      type: integer
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                unusedReleases:
                  description: Since when each released pod, by UID, has had no cause to leave.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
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
              description: What the host made of the policy.
              properties:
                conditions:
                  description: Ready, Reconciling and Stalled, of which one is true.
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                digest:
                  description: The digest of the version in force.
                  type: string
                interfaces:
                  description: The interfaces that its plugin exports.
                  items:
                    type: string
                  type: array
                matchedPods:
                  description: How many pods its selector matches.
                  type: integer
                message:
                  description: Why the latest version is refused, or else the warnings.
                  type: string
                observed:
                  description: In observe mode, the latest things that it would have done.
                  items:
                    description: What a policy in observe mode would have done.
                    properties:
                      at:
                        description: Milliseconds since 1970, written as RFC 3339.
                        type: string
                      message:
                        type: string
                      outcome:
                        description: WouldHold, WouldAllow, CannotTell or WouldReplace.
                        type: string
                      pod:
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                observedGeneration:
                  description: The generation that the conditions describe.
                  type: integer
                observedVersion:
                  description: The `resourceVersion` of the ConfigMap that this describes.
                  type: string
                state:
                  description: >-
                    Whether the policy is in force. One of Loading, Enforcing, Observing, Paused,
                    LastGood, Failed.
                  type: string
                warnings:
                  description: >-
                    What it selects and does not hold, and any flaw in its settings or in the
                    install.
                  items:
                    type: string
                  type: array
              type: object
              x-kubernetes-preserve-unknown-fields: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: histories.offramp.dev
spec:
  group: offramp.dev
  scope: Namespaced
  names: {kind: History, plural: histories, singular: history, categories: [offramp]}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: Past departures of one workload, which `offramp history` and `offramp report` read. Written by the Offramp host.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [target]
              properties:
                target: {description: The workload., type: object, x-kubernetes-preserve-unknown-fields: true}
            status:
              properties:
                departures:
                  description: Oldest first.
                  items:
                    description: How a departure came about.
                    properties:
                      by:
                        description: Who or what asked for it.
                        type: string
                      cause:
                        description: One of scale-down, shutdown, rollout, eviction, deletion, repair.
                        type: string
                      heldFrom:
                        description: Since when the pod was held, in the queue too.
                        type: string
                      heldUntil:
                        description: When it was seen to go, or its departure was called off.
                        type: string
                      outcome:
                        description: >-
                          Replaced or left if it was drained, and released, overruled, unasked or lost if
                          it was not. Passed if no policy had a say, and called-off if it stayed.
                          Would-go, would-hold or cannot-tell if it was only observed.
                        type: string
                      pod:
                        type: string
                      policies:
                        description: The policies that were in force then, each as name=digest.
                        items:
                          type: string
                        type: array
                      uid:
                        type: string
                      waitedFor:
                        description: What it waited for longest, if anything.
                        type: string
                      why:
                        description: On whose word it went, and what its policies last said.
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                droppedUntil:
                  description: Departures up to this time have been dropped to make room.
                  type: string
              type: object
              x-kubernetes-preserve-unknown-fields: true
---
apiVersion: v1
kind: Namespace
metadata:
  name: "offramp-system"
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: offramp, namespace: "offramp-system"}
---
# What the host does in the namespaces that it serves: no Secrets, no exec and no pod creation.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: offramp}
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
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch, patch]}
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
metadata: {name: offramp-install}
rules:
  - {apiGroups: [""], resources: [nodes, namespaces], verbs: [get, list, watch]}
  # Karpenter notes a node's deadline on its claim.
  - {apiGroups: [karpenter.sh], resources: [nodeclaims], verbs: [list, watch]}
  # The host changes no label by which one of these knows a pod, in whichever namespace it is.
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, list, watch]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [offramp]
    verbs: [get, list, watch, patch]
  # The host finishes someone's delete only if no other webhook could have refused it.
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [list, watch]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicybindings]
    resourceNames: [offramp-pods]
    verbs: [list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicybindings]
    resourceNames: [offramp-pods, offramp-pods-cluster, offramp-claims, offramp-evictions, offramp-pods-strict, offramp-claims-strict]
    verbs: [get, patch, delete]
  # Kubernetes asks this of whoever changes a binding whose parameters are Guards.
  - {apiGroups: [offramp.dev], resources: [guards], verbs: [list]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [guards.offramp.dev], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: offramp-install}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: offramp-install}
subjects: [{kind: ServiceAccount, name: offramp, namespace: "offramp-system"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: offramp-own, namespace: "offramp-system"}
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
metadata: {name: offramp-own, namespace: "offramp-system"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: offramp-own}
subjects: [{kind: ServiceAccount, name: offramp, namespace: "offramp-system"}]
---
# Nodes' events are in this namespace. The host reads spot notices there, and says that it holds a drain.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: offramp-node-events, namespace: default}
rules:
  - {apiGroups: [""], resources: [events], verbs: [list, watch, create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: offramp-node-events, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: offramp-node-events}
subjects: [{kind: ServiceAccount, name: offramp, namespace: "offramp-system"}]
---
# Whoever can view a namespace can see why its pods wait.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: offramp-view
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
  - {apiGroups: [offramp.dev], resources: [guards, histories, policystatuses], verbs: [get, list, watch]}
---
# A namespace lends any of the next four by binding it to the host's ServiceAccount.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: offramp-secrets}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: offramp-exec}
rules:
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: offramp-revive}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: offramp-reads}
aggregationRule:
  clusterRoleSelectors: [{matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}}]
---
# A role grants the whole of an object. This keeps the host to the parts that it needs.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: offramp-host}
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
      expression: request.userInfo.username == 'system:serviceaccount:offramp-system:offramp'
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
metadata: {name: offramp-host}
spec:
  policyName: offramp-host
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: offramp}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: offramp}
subjects: [{kind: ServiceAccount, name: offramp, namespace: "offramp-system"}]
---
apiVersion: v1
kind: Service
metadata:
  name: offramp
  namespace: "offramp-system"
  labels: {app.kubernetes.io/name: offramp}
spec:
  selector: {app.kubernetes.io/name: offramp}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: metrics, port: 9090, targetPort: 9090}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: offramp, namespace: "offramp-system"}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchLabels: {app.kubernetes.io/name: offramp}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: offramp, namespace: "offramp-system"}
spec:
  replicas: 2
  strategy: {rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  selector: {matchLabels: {app.kubernetes.io/name: offramp}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: offramp}
    spec:
      serviceAccountName: offramp
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app.kubernetes.io/name: offramp}}
      containers:
        - name: offramp
          image: "offramp:0.1.0"
          args: ["run","--cache-dir=/cache","--log-format=json","--shutdown-delay=5s"]
          env:
            - {name: OFFRAMP_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          ports:
            - {name: webhook, containerPort: 9443}
            - {name: metrics, containerPort: 9090}
          readinessProbe: {httpGet: {path: /readyz, port: 9090}, periodSeconds: 2}
          livenessProbe: {httpGet: {path: /healthz, port: 9090}, timeoutSeconds: 5, failureThreshold: 6}
          # The limit covers --total-call-memory-mib, --compile-memory-mib and the host itself.
          resources: {requests: {cpu: 50m, memory: 64Mi}, limits: {memory: 1Gi}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /cache}
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - {name: cache, emptyDir: {}}
        # Only cert-manager makes this Secret.
        - {name: tls, secret: {secretName: offramp-tls, optional: true}}
---
# Each gate here is installed twice. An API server that cannot read Guards yet skips the first, and refuses all that
# the strict one matches, which is only what the host has labelled as guarded. Match rules spell out their defaults,
# or else a server-side apply would conflict with an earlier client-side one.
#
# Holds scale-downs and rollouts. It runs in the API server, so it holds while the host is down. Its parameter is a held
# list, or a workload's Guard that no list covers yet.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: offramp-pods}
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: offramp.dev/v1, kind: Guard}
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {"matchExpressions":[{"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["offramp-system"]}]}
    objectSelector: {matchExpressions: [{key: offramp.dev/guarded, operator: DoesNotExist}]}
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
        'system:serviceaccount:kube-system:replicaset-controller'] || true && !request.userInfo.username.startsWith('system:node:') && !(request.userInfo.username in ['system:kube-scheduler', 'system:kube-controller-manager', 'system:serviceaccount:offramp-system:offramp']) && !['statefulset-controller', 'replicaset-controller', 'replication-controller', 'daemon-set-controller', 'job-controller', 'cronjob-controller', 'node-controller', 'device-taint-eviction-controller', 'namespace-controller', 'generic-garbage-collector', 'pod-garbage-collector', 'persistent-volume-binder'].exists(name, request.userInfo.username == 'system:serviceaccount:kube-system:' + name) && !(request.userInfo.username.startsWith('system:serviceaccount:') && request.userInfo.username.endsWith(':karpenter')) && (!has(request.options.gracePeriodSeconds) || request.options.gracePeriodSeconds != 0 || has(oldObject.spec.nodeName) && oldObject.spec.?terminationGracePeriodSeconds.orValue(30) == 0) && oldObject.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false) && o.kind != 'Node') && !oldObject.?status.?conditions.orValue([]).exists(c, c.type == 'DisruptionTarget' && c.status == 'True' && c.?reason.orValue('') == 'PreemptionByScheduler')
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
metadata: {name: offramp-claims}
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: offramp.dev/v1, kind: Guard}
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {"matchExpressions":[{"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["offramp-system"]}]}
    objectSelector: {}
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
---
# Each gate here is installed twice. An API server that cannot read Guards yet skips the first, and refuses all that
# the strict one matches, which is only what the host has labelled as guarded. Match rules spell out their defaults,
# or else a server-side apply would conflict with an earlier client-side one.
#
# Holds scale-downs and rollouts. It runs in the API server, so it holds while the host is down. Its parameter is a held
# list, or a workload's Guard that no list covers yet.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: offramp-pods-strict}
spec:
  failurePolicy: Fail
  paramKind: {apiVersion: offramp.dev/v1, kind: Guard}
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {"matchExpressions":[{"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["offramp-system"]}]}
    objectSelector: {matchExpressions: [{key: offramp.dev/guarded, operator: Exists}]}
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
        'system:serviceaccount:kube-system:replicaset-controller'] || true && !request.userInfo.username.startsWith('system:node:') && !(request.userInfo.username in ['system:kube-scheduler', 'system:kube-controller-manager', 'system:serviceaccount:offramp-system:offramp']) && !['statefulset-controller', 'replicaset-controller', 'replication-controller', 'daemon-set-controller', 'job-controller', 'cronjob-controller', 'node-controller', 'device-taint-eviction-controller', 'namespace-controller', 'generic-garbage-collector', 'pod-garbage-collector', 'persistent-volume-binder'].exists(name, request.userInfo.username == 'system:serviceaccount:kube-system:' + name) && !(request.userInfo.username.startsWith('system:serviceaccount:') && request.userInfo.username.endsWith(':karpenter')) && (!has(request.options.gracePeriodSeconds) || request.options.gracePeriodSeconds != 0 || has(oldObject.spec.nodeName) && oldObject.spec.?terminationGracePeriodSeconds.orValue(30) == 0) && oldObject.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false) && o.kind != 'Node') && !oldObject.?status.?conditions.orValue([]).exists(c, c.type == 'DisruptionTarget' && c.status == 'True' && c.?reason.orValue('') == 'PreemptionByScheduler')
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
metadata: {name: offramp-claims-strict}
spec:
  failurePolicy: Fail
  paramKind: {apiVersion: offramp.dev/v1, kind: Guard}
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {"matchExpressions":[{"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["offramp-system"]}]}
    objectSelector: {"matchExpressions":[{"key":"offramp.dev/guarded","operator":"Exists"}]}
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
---
# The host labels each workload's Guard once the namespace's held list covers it, so a delete is judged only once.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: offramp-pods}
spec:
  policyName: offramp-pods
  validationActions: [Deny]
  paramRef:
    selector: {matchExpressions: [{key: offramp.dev/listed, operator: DoesNotExist}]}
    parameterNotFoundAction: Allow
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: offramp-pods-strict}
spec:
  policyName: offramp-pods-strict
  validationActions: [Deny]
  paramRef:
    selector: {matchExpressions: [{key: offramp.dev/listed, operator: DoesNotExist}]}
    parameterNotFoundAction: Allow
---
# The list of cluster policies holds pods in namespaces that no host has seen yet.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: offramp-pods-cluster}
spec:
  policyName: offramp-pods
  validationActions: [Deny]
  paramRef:
    namespace: "offramp-system"
    selector: {matchLabels: {offramp.dev/listed: cluster}}
    parameterNotFoundAction: Allow
---
# These two read each workload's Guard. That goes with its set, so a deleted set's claims need no host.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: offramp-claims}
spec:
  policyName: offramp-claims
  validationActions: [Deny]
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: offramp-claims-strict}
spec:
  policyName: offramp-claims-strict
  validationActions: [Deny]
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
---
# A replica that knows nothing of held lists would drop the label, and must not write a Guard that one covers.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: offramp-guards}
spec:
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {"matchExpressions":[{"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["offramp-system"]}]}
    objectSelector: {matchExpressions: [{key: offramp.dev/listed, operator: Exists}]}
    resourceRules: [{apiGroups: [offramp.dev], apiVersions: [v1], operations: [UPDATE], resources: [guards], scope: "*"}]
  validations:
    - expression: "'offramp.dev/listed' in object.metadata.?labels.orValue({})"
      message: a newer release of Offramp keeps this Guard; use that release's host and command
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: offramp-guards}
spec:
  policyName: offramp-guards
  validationActions: [Deny]
---
# A policy can delete, label and dial pods, so only someone who can do the same may write one.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: offramp-authors}
spec:
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {"matchExpressions":[{"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["offramp-system"]}]}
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
metadata: {name: offramp-authors}
spec:
  policyName: offramp-authors
  validationActions: [Deny]
---
# Fails open, so an outage touches nobody else. The gate below then refuses guarded pods' evictions.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: offramp
  annotations: {"admissions.enforcer/disabled":"true","offramp.dev/certificate":"self-managed"}
webhooks:
  - name: evictions.offramp.dev
    clientConfig: {"service":{"name":"offramp","namespace":"offramp-system"}}
    namespaceSelector: {"matchExpressions":[{"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["offramp-system"]}]}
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
  name: offramp
  annotations: {"admissions.enforcer/disabled":"true","offramp.dev/certificate":"self-managed"}
webhooks:
  - name: policies.offramp.dev
    clientConfig: {"service":{"name":"offramp","namespace":"offramp-system"}}
    namespaceSelector: {"matchExpressions":[{"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["offramp-system"]}]}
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
    clientConfig: {"service":{"name":"offramp","namespace":"offramp-system"}}
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: "offramp-system"}}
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
    clientConfig: {"service":{"name":"offramp","namespace":"offramp-system"}}
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: "offramp-system"}}
    objectSelector: {matchLabels: {offramp.dev/probe: "true"}}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps], scope: "*"}]
    admissionReviewVersions: [v1]
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 10
  - name: deletions.offramp.dev
    clientConfig: {"service":{"name":"offramp","namespace":"offramp-system"}}
    namespaceSelector: {"matchExpressions":[{"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["offramp-system"]}]}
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
          !request.userInfo.username.startsWith('system:node:') && !(request.userInfo.username in ['system:kube-scheduler', 'system:kube-controller-manager', 'system:serviceaccount:offramp-system:offramp']) && !['statefulset-controller', 'replicaset-controller', 'replication-controller', 'daemon-set-controller', 'job-controller', 'cronjob-controller', 'node-controller', 'device-taint-eviction-controller', 'namespace-controller', 'generic-garbage-collector', 'pod-garbage-collector', 'persistent-volume-binder'].exists(name, request.userInfo.username == 'system:serviceaccount:kube-system:' + name) && !(request.userInfo.username.startsWith('system:serviceaccount:') && request.userInfo.username.endsWith(':karpenter')) && (!has(request.options.gracePeriodSeconds) || request.options.gracePeriodSeconds != 0 || has(oldObject.spec.nodeName) && oldObject.spec.?terminationGracePeriodSeconds.orValue(30) == 0) && oldObject.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false) && o.kind != 'Node') && !oldObject.?status.?conditions.orValue([]).exists(c, c.type == 'DisruptionTarget' && c.status == 'True' && c.?reason.orValue('') == 'PreemptionByScheduler')
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    timeoutSeconds: 5
  # A webhook cannot stamp a delete as it does an eviction, so for the pods that opted in it fails closed.
  - name: guarded.deletions.offramp.dev
    clientConfig: {"service":{"name":"offramp","namespace":"offramp-system"}}
    namespaceSelector: {"matchExpressions":[{"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["offramp-system"]}]}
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
          !request.userInfo.username.startsWith('system:node:') && !(request.userInfo.username in ['system:kube-scheduler', 'system:kube-controller-manager', 'system:serviceaccount:offramp-system:offramp']) && !['statefulset-controller', 'replicaset-controller', 'replication-controller', 'daemon-set-controller', 'job-controller', 'cronjob-controller', 'node-controller', 'device-taint-eviction-controller', 'namespace-controller', 'generic-garbage-collector', 'pod-garbage-collector', 'persistent-volume-binder'].exists(name, request.userInfo.username == 'system:serviceaccount:kube-system:' + name) && !(request.userInfo.username.startsWith('system:serviceaccount:') && request.userInfo.username.endsWith(':karpenter')) && (!has(request.options.gracePeriodSeconds) || request.options.gracePeriodSeconds != 0 || has(oldObject.spec.nodeName) && oldObject.spec.?terminationGracePeriodSeconds.orValue(30) == 0) && oldObject.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false) && o.kind != 'Node') && !oldObject.?status.?conditions.orValue([]).exists(c, c.type == 'DisruptionTarget' && c.status == 'True' && c.?reason.orValue('') == 'PreemptionByScheduler')
    admissionReviewVersions: [v1]
    failurePolicy: Fail
    sideEffects: NoneOnDryRun
    timeoutSeconds: 5
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: offramp-evictions}
spec:
  # An Eviction carries none of its pod's labels, so this gate can have no strict twin.
  failurePolicy: Ignore
  paramKind: {apiVersion: offramp.dev/v1, kind: Guard}
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {"matchExpressions":[{"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["offramp-system"]}]}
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
metadata: {name: offramp-evictions}
spec:
  policyName: offramp-evictions
  validationActions: [Deny]
  paramRef:
    selector: {matchExpressions: [{key: offramp.dev/listed, operator: DoesNotExist}]}
    parameterNotFoundAction: Allow
