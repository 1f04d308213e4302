{{- if include "spreadpack.enabled" . }}
{{- if (.Values.dashboard).enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: {{ .Release.Namespace | quote }}
  name: {{ .Values.schedulerName }}-dashboard
  labels:
    {{- merge (include "spreadpack.labels" . | fromYaml) (.Values.dashboard.labels | default dict) (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  {{- $dashboard := .Files.Get "files/dashboard.json" }}
  {{- $dashboard = replace `job=\"spreadpack\"` (printf `job=\"%s\"` .Values.schedulerName) $dashboard }}
  {{- $dashboard = replace `job=\"spreadpack-rebalancer\"` (printf `job=\"%s\"` (include "spreadpack.rebalancer.name" .)) $dashboard }}
  {{- $dashboard = replace `"uid": "spreadpack"` (printf `"uid": %q` (trunc 40 .Values.schedulerName)) $dashboard }}
  {{ .Values.schedulerName }}.json: |
    {{- replace `"title": "SpreadPack"` (printf `"title": "SpreadPack (%s)"` .Values.schedulerName) $dashboard | trim | nindent 4 }}
{{- end }}
{{- end }}
