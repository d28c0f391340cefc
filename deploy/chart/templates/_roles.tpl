{{/* What tells the roles apart. `right` is what a server's callers need. */}}
{{- define "lastevent.roles" -}}
setup: {command: [lastevent, setup]}
publish: {command: [lastevent, publish]}
audit: {command: [lastevent, audit]}
serve: {command: [lastevent, serve], right: audit}
commands: {command: [customers, commands], right: command}
queries: {command: [customers, queries], right: query}
{{- end }}

{{- define "lastevent.name" -}}
{{- $name := ternary .Release.Name (printf "%s-lastevent" .Release.Name) (contains "lastevent" .Release.Name) }}
{{- $name | trunc 53 | trimSuffix "-" }}
{{- end }}

{{- define "lastevent.selector" -}}
app.kubernetes.io/name: lastevent
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- with .role }}
app.kubernetes.io/component: {{ .name }}
{{- end }}
{{- end }}

{{- define "lastevent.labels" -}}
{{ include "lastevent.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The metadata of a role's objects. Those of `setup` are hooks, since nothing else exists yet when it runs. */}}
{{- define "lastevent.metadata" -}}
name: {{ .role.fullName }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "lastevent.labels" . | nindent 2 }}
{{- if eq .role.name "setup" }}
annotations:
  helm.sh/hook: pre-install,pre-upgrade
  helm.sh/hook-weight: {{ .hookWeight | default -1 | quote }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- end }}
