{{- define "lastevent.monitoringMetadata" -}}
name: {{ include "lastevent.name" .root }}
namespace: {{ .root.Release.Namespace | quote }}
labels: {{- merge (include "lastevent.labels" .root | fromYaml) .labels | toYaml | nindent 2 }}
{{- end }}

{{- if .Values.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "lastevent.monitoringMetadata" (dict "root" . "labels" .Values.podMonitor.labels) | nindent 2 }}
spec:
  # Gives job="lastevent", which the alerts expect.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "lastevent.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - {port: admin, path: /metrics, interval: {{ .Values.podMonitor.interval }}}
{{- end }}

{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "lastevent.monitoringMetadata" (dict "root" . "labels" .Values.prometheusRule.labels) | nindent 2 }}
spec: {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}

{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "lastevent.monitoringMetadata" (dict "root" . "labels" .Values.dashboard.labels) | nindent 2 }}
data:
  lastevent.json: | {{- .Files.Get "monitoring/dashboard.json" | nindent 4 }}
{{- end }}
