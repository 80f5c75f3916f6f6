# compliance-operator #820: the pods of finished scans stayed for ever.
name: scanner and aggregator pods go once their scan is done, and the result server stays
objects:
  # kubectl get compliancescans,pods -o yaml, shortened.
  - apiVersion: v1
    kind: List
    items:
      - apiVersion: compliance.openshift.io/v1alpha1
        kind: ComplianceScan
        metadata: {name: cis, namespace: openshift-compliance}
        spec: {scanType: Node}
        status: {phase: AGGREGATING, result: NOT-AVAILABLE}
      - apiVersion: v1
        kind: Pod
        metadata:
          creationTimestamp: "2026-03-02T01:00:00Z"
          labels: {compliance.openshift.io/scan-name: cis, workload: scanner}
          name: cis-node-a-pod
          namespace: openshift-compliance
        status: {phase: Succeeded}
      - apiVersion: v1
        kind: Pod
        metadata:
          creationTimestamp: "2026-03-02T01:04:00Z"
          labels: {compliance.openshift.io/scan-name: cis, workload: aggregator}
          name: aggregator-pod-cis
          namespace: openshift-compliance
        status: {phase: Succeeded}
      - apiVersion: v1
        kind: Pod
        metadata:
          creationTimestamp: "2026-03-02T01:00:00Z"
          labels: {compliance.openshift.io/scan-name: cis, workload: resultserver}
          name: cis-rs-6d5f7c9b8-x2x4k
          namespace: openshift-compliance
        status: {phase: Running}
steps:
  - wait: 10m
  - expect: {deleted: []}
  - apply:
      - apiVersion: compliance.openshift.io/v1alpha1
        kind: ComplianceScan
        metadata: {name: cis}
        status: {phase: DONE, result: COMPLIANT, endTimestamp: "2026-03-02T01:14:00Z"}
  - expect:
      pods: [cis-rs-6d5f7c9b8-x2x4k]
      reasons: {cis-node-a-pod: the ComplianceScan cis is DONE}
---
# The other half of compliance-operator #820.
name: debug keeps the pods until it is turned off
objects:
  - apiVersion: compliance.openshift.io/v1alpha1
    kind: ComplianceScan
    metadata: {name: cis}
    spec: {debug: true}
    status: {phase: DONE}
  - kind: Pod
    metadata: {name: scanner, labels: {compliance.openshift.io/scan-name: cis, workload: scanner}}
    status: {phase: Succeeded}
steps:
  - wait: 2h
  - expect: {deleted: []}
  - apply:
      - apiVersion: compliance.openshift.io/v1alpha1
        kind: ComplianceScan
        metadata: {name: cis}
        spec: {debug: false}
        status: {phase: DONE}
  - expect: {deleted: [scanner]}
---
name: a rescan's pod outlives the last run's DONE, and a pod whose scan is not found stays
objects:
  - apiVersion: compliance.openshift.io/v1alpha1
    kind: ComplianceScan
    metadata: {name: cis}
    status: {phase: DONE, endTimestamp: "2026-03-01T01:14:00Z"}
  - kind: Pod
    metadata:
      name: rescan
      creationTimestamp: "2026-03-02T01:00:00Z"
      labels: {compliance.openshift.io/scan-name: cis, workload: scanner}
    status: {phase: Succeeded}
  - kind: Pod
    metadata: {name: stranger, labels: {compliance.openshift.io/scan-name: elsewhere, workload: scanner}}
    status: {phase: Succeeded}
steps:
  - wait: 1h
  - expect:
      pods: [rescan, stranger]
      calls: [elsewhere]
