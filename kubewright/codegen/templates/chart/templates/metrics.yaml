{{- $project := .Files.Get "project.yaml" | fromYaml }}
{{- $job := printf "%s-metrics-service" (include "<PROJECT>.fullname" .) }}
{{- if .Values.metrics.enabled }}
apiVersion: v1
kind: Service
metadata:
  {{- include "<PROJECT>.metadata" (list . "metrics-service") | nindent 2 }}
spec:
  selector:
    {{- include "<PROJECT>.selector" . | nindent 4 }}
  ports:
  - name: https
    port: 8443
    targetPort: metrics

{{- if .Values.metrics.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- $metadata := include "<PROJECT>.metadata" (list . "monitor") | fromYaml }}
  {{- merge $metadata (dict "labels" (.Values.metrics.labels | default dict)) | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "<PROJECT>.selector" . | nindent 6 }}
  endpoints:
    {{- toYaml $project.endpoints | replace "RELEASE_JOB" $job | nindent 4 }}
{{- end }}

{{- if .Values.metrics.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- $metadata := include "<PROJECT>.metadata" (list . "alerts") | fromYaml }}
  {{- merge $metadata (dict "labels" (.Values.metrics.labels | default dict)) | toYaml | nindent 2 }}
spec:
  groups:
    {{- toYaml $project.alerts | replace "RELEASE_JOB" $job | replace "RELEASE_NAMESPACE" .Release.Namespace | nindent 4 }}
{{- end }}
{{- end }}
