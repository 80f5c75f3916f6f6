{{- /* The roles, gates and webhooks. This fills in the same files, in the same way, as `offramp install`. */}}
{{- $namespace := .Release.Namespace }}
{{- if eq (int .Values.webhook.port) 9090 }}
  {{- fail "webhook.port is 9090, on which the host serves its health and metrics; choose another" }}
{{- end }}
{{- if has $namespace (toStrings .Values.namespaces) }}
  {{- fail "the host cannot serve its own namespace; take it out of `namespaces`" }}
{{- end }}

{{- $parts := list (.Files.Get "files/access.yaml") (.Files.Get "files/host-limits.yaml") }}
{{- range .Values.namespaces }}
  {{- $parts = append $parts ($.Files.Get "files/serve-one.yaml" | replace "$TENANT" (toString .)) }}
{{- else }}
  {{- $parts = append $parts (.Files.Get "files/serve-all.yaml") }}
{{- end }}

{{- $holds := .Files.Get "files/holds.yaml" }}
{{- $guarded := dict "matchExpressions" (list (dict "key" "offramp.dev/guarded" "operator" "Exists")) | toJson }}
{{- $parts = append $parts ($holds | replace "$STRICT" "" | replace "$FAILURE" "Ignore" | replace "$OBJECTS" "{}" | replace "$GUARDED" "DoesNotExist") }}
{{- $parts = append $parts ($holds | replace "$STRICT" "-strict" | replace "$FAILURE" "Fail" | replace "$OBJECTS" $guarded | replace "$GUARDED" "Exists") }}
{{- $parts = append $parts (.Files.Get "files/gates.yaml") }}
{{- if .Values.webhook.enabled }}
  {{- $parts = append $parts (.Files.Get "files/webhook.yaml") }}
{{- end }}

{{- $annotations := dict "offramp.dev/certificate" "self-managed" }}
{{- if .Values.certManager.enabled }}
  {{- $parts = append $parts (.Files.Get "files/cert-manager.yaml") }}
  {{- $annotations = dict "cert-manager.io/inject-ca-from" (print $namespace "/offramp-tls") }}
{{- end }}
{{- $_ := set $annotations "admissions.enforcer/disabled" "true" }}

{{- $text := join "---\n" $parts }}
{{- $text = replace "$IS_HELD_DELETE" (.Files.Get "files/held-delete.cel" | trim | replace "\n" " ") $text }}
{{- $text = replace "$HAS_WEBHOOK" (toString .Values.webhook.enabled) $text }}
{{- $text = replace "$PREFIX" (eq $namespace "offramp-system" | ternary "offramp" (print "offramp-" $namespace)) $text }}
{{- $text = replace "$HOSTS_USER" (printf ", 'system:serviceaccount:%s:offramp'" $namespace) $text }}
{{- $text = replace "$NAMESPACE" $namespace $text }}
{{- $text = replace "$SCOPE" (include "offramp.scope" .) $text }}
{{- $text = replace "$CLAIM_DELETE" (.Values.openshift | default false | ternary ", delete" "") $text }}
{{- $text = replace "$WEBHOOK_ANNOTATIONS" (toJson $annotations) $text }}
{{- replace "$CLIENT" (dict "service" (dict "name" "offramp" "namespace" $namespace) | toJson) $text }}
