{{/*
Objects are named after the scheduler, not the release. Two releases that would
compete for the same pods then collide at install time instead.
*/}}
{{- define "spreadpack.name" -}}
{{ .Values.schedulerName | quote }}
{{- end }}

{{/* Values that an earlier release stored have no "enabled". */}}
{{- define "spreadpack.enabled" -}}
{{ if ne (toString .Values.enabled) "false" }}true{{ end }}
{{- end }}

{{- define "spreadpack.labels" -}}
app.kubernetes.io/name: spreadpack
app.kubernetes.io/instance: {{ include "spreadpack.name" . }}
{{- end }}

{{- define "spreadpack.clusterMetadata" -}}
name: {{ include "spreadpack.name" . }}
labels:
  {{- include "spreadpack.labels" . | nindent 2 }}
{{- end }}

{{/* Ends with the labels, so that a caller can add to them. */}}
{{- define "spreadpack.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
{{ include "spreadpack.clusterMetadata" . }}
{{- end }}

{{/*
The scheduler's config: the built-in profiles, renamed and given the args, then
a copy of the first one for each extra profile.
*/}}
{{- define "spreadpack.config" -}}
{{- $config := .Files.Get "files/profiles.yaml" | fromYaml }}
{{- $wanted := list }}
{{- range $config.profiles }}
  {{- $args := dict }}
  {{- range .pluginConfig }}
    {{- if eq .name "SpreadPack" }}{{ $args = .args }}{{ end }}
  {{- end }}
  {{- $name := print $.Values.schedulerName (trimPrefix "spreadpack" .schedulerName) }}
  {{- $wanted = append $wanted (dict "base" . "schedulerName" $name "args" $args) }}
{{- end }}
{{- $profiles := list }}
{{- $names := list }}
{{- range concat $wanted (.Values.extraProfiles | default list) }}
  {{- if has .schedulerName $names }}
    {{- fail (printf "extraProfiles: there is already a profile named %s; choose another name" .schedulerName) }}
  {{- end }}
  {{- $names = append $names .schedulerName }}
  {{- $profile := deepCopy (.base | default (first $config.profiles)) }}
  {{- $pluginConfig := list }}
  {{- range $profile.pluginConfig }}
    {{- if ne .name "SpreadPack" }}{{ $pluginConfig = append $pluginConfig . }}{{ end }}
  {{- end }}
  {{- with mergeOverwrite (deepCopy ($.Values.args | default dict)) (.args | default dict) }}
    {{- $pluginConfig = append $pluginConfig (dict "name" "SpreadPack" "args" .) }}
  {{- end }}
  {{- $_ := set $profile "pluginConfig" $pluginConfig }}
  {{- $profiles = append $profiles (set $profile "schedulerName" .schedulerName) }}
{{- end }}
{{- $_ := set $config "profiles" $profiles }}
{{- $_ = set $config "clientConnection" .Values.clientConnection }}
{{- $_ = set $config "leaderElection" (dict "resourceName" .Values.schedulerName "leaseDuration" "12s" "renewDeadline" "10s" "retryPeriod" "1s") }}
{{- toYaml $config }}
{{- end }}
