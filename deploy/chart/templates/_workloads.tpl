{{- define "lastevent.job" -}}
apiVersion: batch/v1
kind: Job
metadata: {{- include "lastevent.metadata" (merge (dict "hookWeight" 1) .) | nindent 2 }}
spec:
  backoffLimit: 3
  activeDeadlineSeconds: {{ int .role.deadlineSeconds }}
  template: {{- include "lastevent.pod" . | nindent 4 }}
{{- end }}

{{- define "lastevent.deployment" -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "lastevent.metadata" . | nindent 2 }}
spec:
  {{- if hasKey .role "replicas" }}
  replicas: {{ .role.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "lastevent.selector" . | nindent 6 }}
  template: {{- include "lastevent.pod" . | nindent 4 }}
{{- end }}

{{- define "lastevent.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "lastevent.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "lastevent.selector" . | nindent 6 }}
{{- end }}
