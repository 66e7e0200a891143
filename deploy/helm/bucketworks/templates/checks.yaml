{{/* Refuses values that the schema accepts one by one, but that do not work together. */}}
{{- $secrets := .Values.secrets }}
{{- $s3 := .Values.s3 | default dict }}

{{- if not $s3.url }}
  {{- if or $s3.region $s3.endpoint $secrets.s3Keys $secrets.s3Ca }}
    {{- fail "the other values for S3 do nothing alone: set s3.url" }}
  {{- end }}
{{- else if not $secrets.s3Keys }}
  {{- fail "S3 needs keys: set secrets.s3Keys" }}
{{- else if and (hasPrefix "http:" ($s3.endpoint | default "")) (not .Values.insecure) }}
  {{- fail "s3.endpoint has no TLS: use https, or else insecure=true" }}
{{- end }}

{{- $needed := list "coordinatorTls" "tokens" "workerTls" "workerClientTls" }}
{{- if .Values.redis.bundled }}
  {{- $needed = append $needed "redisPassword" }}
  {{- if or $secrets.redisUrls $secrets.redisCa $secrets.redisClientTls }}
    {{- fail "secrets.redisUrls, redisCa and redisClientTls are for an external Redis: set redis.bundled=false" }}
  {{- end }}
{{- else if not (or $secrets.redisUrls $s3.url) }}
  {{- fail "coordinators share their bases in Redis or S3: set secrets.redisUrls, s3.url, or redis.bundled=true" }}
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
