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
