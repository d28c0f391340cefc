{{- define "lastevent.pod" -}}
{{- $role := .role -}}
metadata:
  labels:
    {{- include "lastevent.labels" . | nindent 4 }}
    {{- with $role.podLabels }}{{ toYaml . | nindent 4 }}{{ end }}
  annotations:
    # The config is read at start, so a change must replace the pods.
    checksum/config: {{ toToml $role.config | sha256sum | quote }}
    {{- with $role.podAnnotations }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- with pick $role "serviceAccountName" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext: {{- toYaml .Values.podSecurityContext | nindent 4 }}
  {{- with .Values.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  {{- if $role.adminPort }}
  # Covers the preStop pause and 15 s of draining.
  terminationGracePeriodSeconds: 30
  topologySpreadConstraints:
    {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
    - topologyKey: {{ . }}
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{- include "lastevent.selector" $ | nindent 10 }}
    {{- end }}
  {{- else }}
  restartPolicy: Never
  {{- end }}
  containers:
    - name: {{ $role.name }}
      {{- with .Values.image }}
      image: {{ print .repository (ternary "@" ":" (not (empty .digest))) (coalesce .digest .tag $.Chart.AppVersion) | quote }}
      imagePullPolicy: {{ .pullPolicy }}
      {{- end }}
      workingDir: /etc/lastevent
      command: {{ toJson $role.command }}
      args:
        - --log-level={{ .Values.logLevel }}
        {{- with $role.port }}
        - --listen={{ $.Values.bindAddress }}:{{ . }}
        {{- end }}
        {{- with $role.adminPort }}
        - --admin-listen={{ $.Values.bindAddress }}:{{ . }}
        {{- end }}
        {{- with $role.extraArgs }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- with $role.env }}
      env: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- if $role.adminPort }}
      ports:
        - {name: admin, containerPort: {{ $role.adminPort }}}
        {{- with $role.port }}
        - {name: http, containerPort: {{ . }}}
        {{- end }}
      readinessProbe:
        httpGet: {path: /readyz, port: admin}
        periodSeconds: 2
        timeoutSeconds: 2
      # It passes during an outage of MongoDB or RabbitMQ, which a restart would not mend.
      livenessProbe:
        httpGet: {path: /healthz, port: admin}
        periodSeconds: 10
        timeoutSeconds: 5
        failureThreshold: 6
      {{- end }}
      {{- if $role.port }}
      # Requests keep arriving until every node has heard that the pod is leaving.
      lifecycle:
        preStop:
          sleep: {seconds: 5}
      {{- end }}
      resources: {{- toYaml $role.resources | nindent 8 }}
      terminationMessagePolicy: FallbackToLogsOnError
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: config, mountPath: /etc/lastevent, readOnly: true}
  volumes:
    - name: config
      projected:
        defaultMode: 0440
        sources:
          - configMap: {name: {{ $role.fullName }}}
          {{- range $path, $secret := $role.files }}
          - secret:
              name: {{ quote $secret.name }}
              items: [{key: {{ quote $secret.key }}, path: {{ $path }}}]
          {{- end }}
{{- end }}
