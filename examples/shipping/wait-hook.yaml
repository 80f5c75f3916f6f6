# A template for an app's chart. It makes `helm upgrade` wait until no pod of the workload is held.
apiVersion: v1
kind: ServiceAccount
metadata: {name: "{{ .Release.Name }}-wait"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "{{ .Release.Name }}-wait"}
rules:
  - {apiGroups: [apps], resources: [statefulsets, deployments, daemonsets], verbs: [get]}
  - {apiGroups: [argoproj.io], resources: [rollouts], verbs: [get]}
  - {apiGroups: [offramp.dev], resources: [guards], verbs: [get, list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "{{ .Release.Name }}-wait"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "{{ .Release.Name }}-wait"}
subjects: [{kind: ServiceAccount, name: "{{ .Release.Name }}-wait"}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: "{{ .Release.Name }}-wait"
  annotations: {helm.sh/hook: "post-upgrade,post-rollback"}
spec:
  template:
    spec:
      serviceAccountName: "{{ .Release.Name }}-wait"
      restartPolicy: OnFailure
      containers:
        - name: wait
          image: "{{ .Values.offramp.image }}"
          args: [wait, "{{ .Values.offramp.workload }}"]
