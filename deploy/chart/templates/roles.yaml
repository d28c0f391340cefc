{{- range $name, $traits := include "lastevent.roles" . | fromYaml }}
  {{- $fullName := printf "%s-%s" (include "lastevent.name" $) $name }}
  {{- $role := merge (deepCopy (get $.Values $name)) $traits (dict "name" $name "fullName" $fullName) }}
  {{- if $role.enabled }}
    {{- $context := dict "role" $role "Values" $.Values "Release" $.Release "Chart" $.Chart }}
    {{- include "lastevent.configure" $context }}

    {{- $objects := ternary (list "job") (list "deployment" "disruptionBudget") (eq $name "setup") }}
    {{- if $role.port }}{{ $objects = append $objects "service" }}{{ end }}
    {{- if $.Values.networkPolicy.enabled }}{{ $objects = append $objects "networkPolicy" }}{{ end }}
    {{- range prepend $objects "configMap" }}
---
{{ include (printf "lastevent.%s" .) $context }}
    {{- end }}
  {{- end }}
{{- end }}
