{{- /* Fills in the same files, in the same way, as `offramp install`. */}}
{{- $namespace := .Release.Namespace }}
{{- $values := .Values }}
{{- if has $namespace $values.namespaces }}
  {{- fail "the host cannot serve its own namespace; take it out of `namespaces`" }}
{{- end }}
{{- $parts := list (.Files.Get "files/crds.yaml") (.Files.Get "files/access.yaml") (.Files.Get "files/host.yaml") (.Files.Get "files/gates.yaml") }}
{{- $flags := list "run" "--cache-dir=/cache" "--log-format=json" "--shutdown-delay=5s" }}
{{- $scope := dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" (list $namespace) }}
{{- $annotations := dict "offramp.dev/certificate" "self-managed" }}

{{- range $values.namespaces }}
  {{- $parts = append $parts ($.Files.Get "files/serve-one.yaml" | replace "$TENANT" (toString .)) }}
{{- else }}
  {{- $parts = append $parts (.Files.Get "files/serve-all.yaml") }}
{{- end }}
{{- if $values.namespaces }}
  {{- $flags = append $flags (print "--namespaces=" (join "," $values.namespaces)) }}
  {{- $scope = dict "key" "kubernetes.io/metadata.name" "operator" "In" "values" (toStrings $values.namespaces) }}
{{- end }}
{{- if $values.webhook }}
  {{- $parts = append $parts (.Files.Get "files/webhook.yaml") }}
{{- end }}
{{- if $values.certManager }}
  {{- $parts = append $parts (.Files.Get "files/cert-manager.yaml") }}
  {{- $flags = append $flags "--tls-dir=/tls" }}
  {{- $annotations = dict "cert-manager.io/inject-ca-from" (print $namespace "/offramp-tls") }}
{{- end }}

{{- $text := join "---\n" $parts }}
{{- $text = replace "$PREFIX" (eq $namespace "offramp-system" | ternary "offramp" (print "offramp-" $namespace)) $text }}
{{- $text = replace "$HOSTS_USER" (printf ", 'system:serviceaccount:%s:offramp'" $namespace) $text }}
{{- $text = replace "$NAMESPACE" $namespace $text }}
{{- $text = replace "$SCOPE" (dict "matchExpressions" (list $scope) | toJson) $text }}
{{- $text = replace "$RESOURCES" (toJson $values.resources) $text }}
{{- $text = replace "$WEBHOOK_ANNOTATIONS" (toJson $annotations) $text }}
{{- $text = replace "$CLIENT" (dict "service" (dict "name" "offramp" "namespace" $namespace) | toJson) $text }}
{{- $text = replace "$IMAGE" ($values.image | default (print "offramp:" .Chart.AppVersion) | toJson) $text }}
{{- replace "$ARGS" (concat $flags $values.runFlags | toJson) $text }}
