{{- if .Values.networkPolicy.enabled }}
{{- $pods := dict }}
{{- range list "coordinator" "worker" }}
  {{- $labels := include "bucketworks.selector" (list $ .) | fromYaml }}
  {{- $_ := set $pods . (dict "podSelector" (dict "matchLabels" $labels)) }}
{{- end }}
{{- $scrapers := .Values.networkPolicy.scrapers }}
{{- /* For each component, who may call each of its ports. */}}
{{- $callers := dict
  "coordinator" (dict "7400" .Values.networkPolicy.clients "7410" $scrapers)
  "worker" (dict "7401" (list $pods.coordinator) "7411" $scrapers)
}}
{{- if .Values.redis.bundled }}
  {{- $users := empty (.Values.s3).url | ternary (list $pods.coordinator $pods.worker) (list $pods.worker) }}
  {{- $_ := set $callers "redis" (dict "6379" $users) }}
{{- end }}

{{- range $component, $ports := $callers }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "bucketworks.name" $ }}-{{ $component }}
  labels: {{- include "bucketworks.labels" (list $ $component) | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "bucketworks.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- range $port, $peers := $ports }}
    {{- /* A rule with no peers would admit everybody. */}}
    {{- with $peers }}
    - ports:
        - port: {{ $port }}
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
    {{- end }}
{{- end }}
{{- end }}
