{{/*
The pod spec of a coordinator or a worker. It takes:

  root, own  As for any pod
  role       The subcommand
  port       The gRPC port. Metrics are ten above, as in the binary's defaults
  linger     Seconds for which it serves on after Kubernetes starts to remove its endpoint
  env        YAML of the role's variables, which `own.env` may not repeat
  defaults   Variables that `own.env` may replace
  secrets    For each key of `secrets` to mount, the variables that name its files
  scratch    Writable directories, by volume name
*/}}
{{- define "bucketworks.server" -}}
{{- $values := .root.Values }}
{{- $mounted := dict }}
{{- $stores := dict
  "redisCa" (dict "BUCKETWORKS_REDIS_CA" "ca.crt" "SSL_CERT_FILE" "ca.crt")
  "redisClientTls" (dict "BUCKETWORKS_REDIS_CERT" "tls.crt" "BUCKETWORKS_REDIS_KEY" "tls.key")
}}
{{- if and (eq .role "coordinator") ($values.s3).url }}
  {{- $stores = dict "s3Ca" (dict "SSL_CERT_FILE" "ca.crt") }}
{{- end }}
{{- range $key, $files := merge $stores .secrets }}
  {{- if get $values.secrets $key }}{{ $_ := set $mounted $key $files }}{{ end }}
{{- end }}
{{- include "bucketworks.podSpec" . }}
terminationGracePeriodSeconds: {{ add .linger $values.drainSeconds 10 }}
containers:
  - name: {{ .role }}
    image: {{ .own.image | default $values.image | quote }}
    args: [{{ .role }}]
    env: {{- include "bucketworks.serverEnv" (set . "mounted" $mounted) | nindent 6 }}
    ports:
      - name: grpc
        containerPort: {{ .port }}
      - name: metrics
        containerPort: {{ add .port 10 }}
    {{- /* A GPU worker may compile kernels for minutes before it answers. */}}
    startupProbe:
      httpGet: {path: /healthz, port: metrics}
      periodSeconds: 2
      failureThreshold: 300
    livenessProbe:
      httpGet: {path: /healthz, port: metrics}
      timeoutSeconds: 5
      failureThreshold: 6
    readinessProbe:
      httpGet: {path: /readyz, port: metrics}
      periodSeconds: 5
      timeoutSeconds: 5
    lifecycle:
      preStop:
        sleep:
          seconds: {{ .linger }}
    resources: {{- toYaml .own.resources | nindent 6 }}
    {{- include "bucketworks.securityContext" . | nindent 4 }}
    {{- if or $mounted .scratch }}
    volumeMounts:
      {{- range $key, $_ := $mounted }}
      - name: {{ kebabcase $key }}
        mountPath: /etc/bucketworks/{{ kebabcase $key }}
        readOnly: true
      {{- end }}
      {{- range $name, $path := .scratch }}
      - name: {{ $name }}
        mountPath: {{ $path }}
      {{- end }}
volumes:
  {{- range $key, $files := $mounted }}
  - name: {{ kebabcase $key }}
    secret:
      secretName: {{ get $values.secrets $key | quote }}
      items:
        {{- range values $files | uniq | sortAlpha }}
        - {key: {{ . }}, path: {{ . }}}
        {{- end }}
  {{- end }}
  {{- range $name, $_ := .scratch }}
  - name: {{ $name }}
    emptyDir: {}
  {{- end }}
{{- end }}
{{- end }}

{{- define "bucketworks.serverEnv" -}}
{{- $values := .root.Values }}
{{- $fixed := dict "BUCKETWORKS_INSECURE" $values.insecure "BUCKETWORKS_DRAIN" $values.drainSeconds }}
{{- $_ := set $fixed "BUCKETWORKS_LISTEN" (printf "0.0.0.0:%d" .port) }}
{{- $_ := set $fixed "BUCKETWORKS_METRICS_LISTEN" (printf "0.0.0.0:%d" (add .port 10)) }}
{{- range $key, $files := .mounted }}
  {{- range $variable, $file := $files }}
    {{- $_ := set $fixed $variable (printf "/etc/bucketworks/%s/%s" (kebabcase $key) $file) }}
  {{- end }}
{{- end }}
{{- $reserved := keys $fixed }}
{{- range fromYamlArray .env }}{{ $reserved = append $reserved .name }}{{ end }}
{{- $free := .defaults | default dict }}
{{- range $name, $value := .own.env }}
  {{- if has $name $reserved }}{{ fail (printf "the chart sets %s, so `env` may not" $name) }}{{ end }}
  {{- $_ := set $free $name $value }}
{{- end }}
{{- trim .env }}
{{- /* Helm reads numbers as floats, which only toJson prints without an exponent. */}}
{{- range list $fixed $free }}
{{- range $name, $value := . }}
- name: {{ $name | quote }}
  value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes the root, a variable, and the key of an external Redis's URL. */}}
{{- define "bucketworks.redisEnv" -}}
{{- $root := first . }}
{{- $secrets := $root.Values.secrets }}
{{- if $root.Values.redis.bundled }}
{{- with $secrets.redisPassword }}
{{ include "bucketworks.secretEnv" (list "REDIS_PASSWORD" . "password") }}
{{- end }}
- name: {{ index . 1 }}
  value: redis://{{ if $secrets.redisPassword }}:$(REDIS_PASSWORD)@{{ end }}
  {{- include "bucketworks.name" $root }}-redis.{{ $root.Release.Namespace }}.svc:6379
{{- else if $secrets.redisUrls }}
{{ include "bucketworks.secretEnv" (list (index . 1) $secrets.redisUrls (last .)) }}
      optional: {{ eq (last .) "tables" }}
{{- end }}
{{- end }}
