module: bundled:scan-cleanup
selector:
  matchExpressions:
    - {key: workload, operator: In, values: [scanner, aggregator]}
    - {key: compliance.openshift.io/scan-name, operator: Exists}
settings: {}
allow:
  reads: [compliancescans.compliance.openshift.io]
