{{- define "lastevent.service" -}}
apiVersion: v1
kind: Service
metadata: {{- include "lastevent.metadata" . | nindent 2 }}
spec:
  selector: {{- include "lastevent.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 80, targetPort: http}
{{- end }}

{{- define "lastevent.networkPolicy" -}}
{{- $policy := .Values.networkPolicy -}}
{{- $ingress := list -}}
{{- /* An empty `from` would admit everyone, so a port without peers gets no rule. */ -}}
{{- if and .role.port $policy.clients -}}
  {{- $ingress = append $ingress (dict "from" $policy.clients "ports" (list (dict "port" "http"))) -}}
{{- end -}}
{{- if and .role.adminPort $policy.scrapers -}}
  {{- $ingress = append $ingress (dict "from" $policy.scrapers "ports" (list (dict "port" "admin"))) -}}
{{- end -}}
{{- $egress := concat (list $policy.dns $policy.mongodb) $policy.extraEgress -}}
{{- if .role.config.rabbitmq }}{{ $egress = append $egress $policy.rabbitmq }}{{ end -}}
{{- if dig "auth" "jwt" "jwks_url" "" .role.config }}{{ $egress = append $egress $policy.jwks }}{{ end -}}
{{- if dig "proof" "heads" "" .role.config }}{{ $egress = append $egress $policy.heads }}{{ end -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "lastevent.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "lastevent.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress: {{- toYaml $ingress | nindent 4 }}
  egress: {{- compact $egress | toYaml | nindent 4 }}
{{- end }}
