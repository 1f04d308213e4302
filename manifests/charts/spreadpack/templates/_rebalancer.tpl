{{/* Values that an earlier release stored have no "rebalancer" at all. */}}
{{- define "spreadpack.rebalancer.enabled" -}}
{{ if (.Values.rebalancer).enabled }}true{{ end }}
{{- end }}

{{- define "spreadpack.rebalancer.applies" -}}
{{ if eq (.Values.rebalancer.mode | default "report") "apply" }}true{{ end }}
{{- end }}

{{- define "spreadpack.rebalancer.name" -}}
{{ printf "%s-rebalancer" .Values.schedulerName | trunc 63 }}
{{- end }}

{{/* The instance differs from the scheduler's, whose selectors cannot be changed. */}}
{{- define "spreadpack.rebalancer.labels" -}}
app.kubernetes.io/name: spreadpack
app.kubernetes.io/instance: {{ include "spreadpack.rebalancer.name" . }}
{{- end }}

{{- define "spreadpack.rebalancer.clusterMetadata" -}}
name: {{ include "spreadpack.rebalancer.name" . }}
labels:
  {{- include "spreadpack.rebalancer.labels" . | nindent 2 }}
{{- end }}

{{- define "spreadpack.rebalancer.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
{{ include "spreadpack.rebalancer.clusterMetadata" . }}
{{- end }}

{{/* A label selector, as kubectl's -l takes it. */}}
{{- define "spreadpack.selectorText" -}}
{{- $terms := list }}
{{- range $key, $value := .matchLabels }}
  {{- $terms = append $terms (printf "%s=%s" $key $value) }}
{{- end }}
{{- range .matchExpressions }}
  {{- if eq .operator "Exists" }}
    {{- $terms = append $terms .key }}
  {{- else if eq .operator "DoesNotExist" }}
    {{- $terms = append $terms (print "!" .key) }}
  {{- else if .values }}
    {{- $terms = append $terms (printf "%s %s (%s)" .key (lower .operator) (join "," .values)) }}
  {{- else }}
    {{- fail (printf "rebalancer.namespaceSelector: the operator %s on %s needs values" .operator .key) }}
  {{- end }}
{{- end }}
{{- join "," $terms }}
{{- end }}
