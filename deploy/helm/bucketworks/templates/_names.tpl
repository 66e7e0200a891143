{{/* Names and labels. Selectors cannot change after an install, so they hold no version. */}}

{{- define "bucketworks.name" -}}
{{ .Release.Name }}{{ if not (contains "bucketworks" .Release.Name) }}-bucketworks{{ end }}
{{- end }}

{{/* One host for all pools, so that a new pool needs no new certificate and no restart. */}}
{{- define "bucketworks.workerHost" -}}
{{ include "bucketworks.name" . }}-worker.{{ .Release.Namespace }}.svc
{{- end }}

{{/* Takes the root and a suffix. A pod's revision label is this name and 11 more, of at most 63. */}}
{{- define "bucketworks.statefulSetName" -}}
{{- $name := printf "%s-%s" (include "bucketworks.name" (first .)) (last .) }}
{{- if gt (len $name) 52 }}
  {{- fail (printf "%s is longer than 52 characters: shorten the release's or the pool's name" $name) }}
{{- end }}
{{- $name }}
{{- end }}

{{/* Takes the root, then optionally a component, then optionally a pool. */}}
{{- define "bucketworks.selector" -}}
app.kubernetes.io/name: bucketworks
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- if gt (len .) 1 }}
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}
{{- if gt (len .) 2 }}
bucketworks/pool: {{ index . 2 | quote }}
{{- end }}
{{- end }}

{{/* Takes the same. */}}
{{- define "bucketworks.labels" -}}
{{- $root := first . -}}
{{ include "bucketworks.selector" . }}
app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $root.Release.Service }}
helm.sh/chart: {{ printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_" }}
{{- end }}
