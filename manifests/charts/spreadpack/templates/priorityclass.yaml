{{- if include "spreadpack.enabled" . }}
{{- if not .Values.priorityClassName }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  {{- include "spreadpack.clusterMetadata" . | nindent 2 }}
# The highest value below the system classes, which some providers put under quota.
value: 1000000000
description: For the SpreadPack scheduler, which other pods wait for.
{{- end }}
{{- end }}
