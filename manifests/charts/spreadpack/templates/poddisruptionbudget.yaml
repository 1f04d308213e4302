{{- if include "spreadpack.enabled" . }}
{{- if .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "spreadpack.metadata" . | nindent 2 }}
spec:
  # Unlike minAvailable, this lets a lone replica go too.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "spreadpack.labels" . | nindent 6 }}
{{- end }}
{{- end }}
