apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: worker
  namespace: flux-system
spec:
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./examples/shipping/kustomize
  targetNamespace: shop
  interval: 10m
  prune: true
  wait: true
  timeout: 30m    # longer than all the drains of one change together
  postBuild:
    substituteFrom:
      - {kind: ConfigMap, name: cluster-variables, optional: true}
