{{- $chosen := include "<PROJECT>.chosen" . | fromJson }}
{{- if $chosen.serves }}
apiVersion: v1
kind: Service
metadata:
  {{- include "<PROJECT>.metadata" (list . "webhook-service") | nindent 2 }}
spec:
  selector:
    {{- include "<PROJECT>.selector" . | nindent 4 }}
  ports:
  - name: https
    port: 443
    targetPort: webhook
{{- end }}

{{- if $chosen.ownCertificate }}
---
{{- /* The manager fills it, and sets each caBundle. */}}
apiVersion: v1
kind: Secret
metadata:
  {{- include "<PROJECT>.metadata" (list . "webhook-certificate") | nindent 2 }}
{{- end }}

{{- range $word := list "mutating" "validating" }}
{{- with $hooks := get $chosen $word }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ title $word }}WebhookConfiguration
metadata:
  {{- include "<PROJECT>.clusterMetadata" (list $ (printf "%s-webhook-configuration" $word)) | nindent 2 }}
  {{- if $.Values.certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ include "<PROJECT>.certificate" $ }}
  {{- end }}
webhooks:
{{- range $hook := $hooks }}
{{- $_ := set $hook.clientConfig.service "name" (printf "%s-webhook-service" (include "<PROJECT>.fullname" $)) }}
{{- $_ := set $hook.clientConfig.service "namespace" $.Release.Namespace }}
{{- /* project.yaml has a stand-in for the release's namespace, which some webhooks spare. */}}
{{- $selector := $hook.namespaceSelector | default dict | toJson | replace "RELEASE_NAMESPACE" $.Release.Namespace | fromJson }}
{{- with $.Values.scope.namespaces }}
{{- $inScope := dict "key" "kubernetes.io/metadata.name" "operator" "In" "values" . }}
{{- $_ := set $selector "matchExpressions" (append ($selector.matchExpressions | default list) $inScope) }}
{{- end }}
{{- if $selector }}
{{- $_ := set $hook "namespaceSelector" $selector }}
{{- end }}
{{ toYaml (list $hook) }}
{{- end }}
{{- end }}
{{- end }}
