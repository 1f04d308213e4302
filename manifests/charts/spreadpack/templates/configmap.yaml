{{- if include "spreadpack.enabled" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "spreadpack.metadata" . | nindent 2 }}
data:
  config.yaml: |
    {{- include "spreadpack.config" . | nindent 4 }}
{{- end }}
