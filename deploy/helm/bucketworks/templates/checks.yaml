{{/* Refuses values that the schema accepts one by one, but that do not work together. */}}
{{- $secrets := .Values.secrets }}

{{- $needed := list "coordinatorTls" "tokens" "workerTls" "workerClientTls" }}
{{- if .Values.redis.bundled }}
  {{- $needed = append $needed "redisPassword" }}
  {{- if or $secrets.redisUrls $secrets.redisCa $secrets.redisClientTls }}
    {{- fail "secrets.redisUrls, redisCa and redisClientTls are for an external Redis: set redis.bundled=false" }}
  {{- end }}
{{- else if not $secrets.redisUrls }}
  {{- fail "coordinators share their bases in Redis: set secrets.redisUrls, or redis.bundled=true" }}
{{- end }}

{{- $missing := list }}
{{- range $needed }}
  {{- if not (get $secrets .) }}{{ $missing = append $missing (print "secrets." .) }}{{ end }}
{{- end }}
{{- if and $missing (not .Values.insecure) }}
  {{- fail (printf "set %s, or else insecure=true; see docs/kubernetes.md" (join ", " $missing)) }}
{{- end }}

{{- if ne (empty $secrets.workerTls) (empty $secrets.workerClientTls) }}
  {{- fail "set both secrets.workerTls and secrets.workerClientTls, or neither" }}
{{- end }}

{{- if not (values .Values.pools | compact) }}
  {{- fail "there must be at least one pool" }}
{{- end }}
