{{- define "offramp.image" }}
  {{- with .Values.image }}
    {{- if .digest }}
      {{- print .repository "@" .digest }}
    {{- else }}
      {{- $tag := kindIs "float64" .tag | ternary (int64 .tag) .tag }}
      {{- print .repository ":" ($tag | default $.Chart.AppVersion) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- /* The flags of `offramp run`, as JSON. */}}
{{- define "offramp.args" }}
  {{- $args := list "run" "--cache-dir=/cache" "--log-format=json" "--shutdown-delay=5s" }}
  {{- with .Values.namespaces }}
    {{- $args = append $args (print "--namespaces=" (join "," .)) }}
  {{- end }}
  {{- with .Values.excludeNamespaces }}
    {{- $args = append $args (print "--exclude-namespaces=" (join "," .)) }}
  {{- end }}
  {{- with .Values.excludeNamespaceLabels }}
    {{- $args = append $args (print "--exclude-namespace-labels=" (join "," .)) }}
  {{- end }}
  {{- if ne (int .Values.webhook.port) 9443 }}
    {{- $args = append $args (print "--webhook-address=[::]:" (int .Values.webhook.port)) }}
  {{- end }}
  {{- if .Values.certManager.enabled }}
    {{- $args = append $args "--tls-dir=/tls" }}
  {{- end }}
  {{- concat $args (.Values.runFlags | default list) | toJson }}
{{- end }}

{{- /* The selector of the namespaces that the install serves, as JSON. */}}
{{- define "offramp.scope" }}
  {{- $name := "kubernetes.io/metadata.name" }}
  {{- $all := list (dict "key" $name "operator" "NotIn" "values" (list .Release.Namespace)) }}
  {{- with .Values.namespaces }}
    {{- $all = list (dict "key" $name "operator" "In" "values" (toStrings .)) }}
  {{- end }}
  {{- with .Values.excludeNamespaces }}
    {{- $all = append $all (dict "key" $name "operator" "NotIn" "values" (toStrings .)) }}
  {{- end }}
  {{- range .Values.excludeNamespaceLabels }}
    {{- $parts := splitList "=" . }}
    {{- if rest $parts }}
      {{- $all = append $all (dict "key" (first $parts) "operator" "NotIn" "values" (rest $parts)) }}
    {{- else }}
      {{- $all = append $all (dict "key" . "operator" "DoesNotExist") }}
    {{- end }}
  {{- end }}
  {{- dict "matchExpressions" $all | toJson }}
{{- end }}
