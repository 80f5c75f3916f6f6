apiVersion: v1
kind: Service
metadata:
  name: offramp
  namespace: {{ .Release.Namespace | quote }}
  labels: {app.kubernetes.io/name: offramp}
spec:
  selector: {app.kubernetes.io/name: offramp}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: metrics, port: 9090, targetPort: 9090}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: offramp, namespace: {{ .Release.Namespace | quote }}}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchLabels: {app.kubernetes.io/name: offramp}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: offramp, namespace: {{ .Release.Namespace | quote }}}
spec:
  replicas: {{ hasKey .Values "replicaCount" | ternary .Values.replicaCount 2 }}
  strategy: {rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  selector: {matchLabels: {app.kubernetes.io/name: offramp}}
  template:
    metadata:
      labels: {{ merge (dict "app.kubernetes.io/name" "offramp") (.Values.podLabels | default dict) | toJson }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: offramp
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- range .Values.topologySpreadConstraints }}
        - {{ toJson . }}
        {{- else }}
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app.kubernetes.io/name: offramp}}
        {{- end }}
      containers:
        - name: offramp
          image: {{ include "offramp.image" . | quote }}
          {{- with .Values.image.pullPolicy }}
          imagePullPolicy: {{ . }}
          {{- end }}
          args: {{ include "offramp.args" . }}
          env:
            - {name: OFFRAMP_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: webhook, containerPort: {{ int .Values.webhook.port }} }
            - {name: metrics, containerPort: 9090}
          readinessProbe: {httpGet: {path: /readyz, port: 9090}, periodSeconds: 2}
          livenessProbe: {httpGet: {path: /healthz, port: 9090}, timeoutSeconds: 5, failureThreshold: 6}
          resources: {{ .Values.resources | default dict | toJson }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /cache}
            - {name: tls, mountPath: /tls, readOnly: true}
            {{- range .Values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: cache, emptyDir: {}}
        # Only cert-manager makes this Secret.
        - {name: tls, secret: {secretName: offramp-tls, optional: true}}
        {{- range .Values.volumes }}
        - {{ toJson . }}
        {{- end }}
