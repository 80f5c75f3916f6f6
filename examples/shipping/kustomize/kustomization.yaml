apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - workload.yaml
configMapGenerator:
  - name: worker-policy
    files:
      - policy.yaml
    options:
      disableNameSuffixHash: true
      labels:
        offramp.dev/policy: "true"
      annotations:
        kustomize.toolkit.fluxcd.io/substitute: disabled    # only Flux reads this
