# offramp.yaml is what `offramp install` prints.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [offramp.yaml]
