{{/*
Works out a role's lastevent.toml as .role.config, and the Secret keys that it names as .role.files.
Paths are relative: the container's working directory is the volume that holds them all.
*/}}
{{- define "lastevent.configure" }}
  {{- $config := dict "mongodb" (merge (deepCopy .role.mongodb) .Values.mongodb) "collection" (deepCopy .Values.collections) }}
  {{- $sections := dict "mongodb" $config.mongodb }}

  {{- if and .role.rabbitmq .Values.publish.enabled }}
    {{- $_ := set $config "rabbitmq" (merge (deepCopy .role.rabbitmq) .Values.rabbitmq) }}
    {{- $_ := set $sections "rabbitmq" $config.rabbitmq }}
    {{- range $config.collection }}
      {{- if and (dig "publish" true .) (not (hasKey . "publish_fields")) }}
        {{- fail (printf "collection %s does not say which fields go on the bus: set publish_fields to [\"*\"], [] or a list, or set publish: false" .name) }}
      {{- end }}
    {{- end }}
  {{- end }}

  {{- /* A starting position for a worker that never runs would only fall out of the oplog. */}}
  {{- if and (eq .role.name "setup") (not .Values.audit.enabled) }}
    {{- range $config.collection }}{{ $_ := set . "audit" false }}{{ end }}
  {{- end }}

  {{- if .role.right }}
    {{- $auth := dict }}
    {{- $granting := dict }}
    {{- range .Values.auth.roles }}
      {{- $_ := set $auth "role" $.Values.auth.roles }}
      {{- if get .rights $.role.right }}{{ $_ := set $granting .name true }}{{ end }}
    {{- end }}
    {{- range $index, $token := deepCopy .Values.auth.tokens }}
      {{- $hasRight := dig "rights" $.role.right false $token }}
      {{- range $token.roles }}{{ $hasRight = or $hasRight (get $granting .) }}{{ end }}
      {{- if $hasRight }}
        {{- $_ := set $auth "token" (append ($auth.token | default list) $token) }}
        {{- $_ := set $sections (printf "token-%d" $index) $token }}
      {{- end }}
    {{- end }}
    {{- with .Values.auth.jwt }}
      {{- $_ := set $auth "jwt" (deepCopy .) }}
      {{- $_ := set $sections "jwt" $auth.jwt }}
    {{- end }}
    {{- if not (or $auth.token (and $auth.jwt $granting)) }}
      {{- fail (printf "nobody could call %s: give the %s right to one of auth.tokens, or to one of auth.roles with auth.jwt set; or set %s.enabled to false" .role.name .role.right .role.name) }}
    {{- end }}
    {{- $_ := set $config "auth" $auth }}
  {{- end }}

  {{- /* Only the audit worker signs, and only if its heads go somewhere. With the public key in its
  config, `erase` and `prune` refuse to run unsigned. */}}
  {{- $proof := dict }}
  {{- if and (eq .role.name "audit") .Values.proof.heads }}
    {{- $proof = deepCopy .Values.proof }}
    {{- $_ := set $sections "heads" $proof.heads }}
  {{- else if has .role.name (list "audit" "serve") }}
    {{- $proof = pick .Values.proof "public_key" }}
  {{- end }}
  {{- with $proof }}
    {{- $_ := set $config "proof" . }}
    {{- $_ := set $sections "proof" . }}
  {{- end }}

  {{- /* Each reference to a Secret becomes a file: `uri: {name, key}` turns into `uri_file = "mongodb-uri"`. */}}
  {{- $files := dict }}
  {{- range $prefix, $section := $sections }}
    {{- range $key, $value := $section }}
      {{- if and (kindIs "map" $value) (hasKey $value "name") (hasKey $value "key") }}
        {{- $path := printf "%s-%s" $prefix $key }}
        {{- $_ := set $files $path $value }}
        {{- $_ := set (unset $section $key) (printf "%s_file" $key) $path }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- $_ := set .role "files" $files }}
  {{- $_ := set .role "config" $config }}
{{- end }}

{{- define "lastevent.configMap" -}}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "lastevent.metadata" . | nindent 2 }}
data:
  lastevent.toml: | {{- toToml .role.config | nindent 4 }}
{{- end }}
