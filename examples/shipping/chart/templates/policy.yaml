apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-policy
  labels:
    offramp.dev/policy: "true"
data:
  policy.yaml: |
    module: bundled:steps
    selector:
      matchLabels:
        app: {{ .Release.Name | quote }}
    allow:
      ports: [admin]
    settings:
      prepare:
        - http: {port: admin, path: /drained, statuses: [200, 404, 503]}
          until: response.status == 200
          reason: /drained still answers ${response.status}
