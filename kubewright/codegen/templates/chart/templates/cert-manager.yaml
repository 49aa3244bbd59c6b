{{- $chosen := include "<PROJECT>.chosen" . | fromJson }}
{{- $name := include "<PROJECT>.fullname" . }}
{{- if and $chosen.serves .Values.certManager.enabled }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "<PROJECT>.metadata" (list . "serving-cert") | nindent 2 }}
spec:
  dnsNames:
  - {{ $name }}-webhook-service.{{ .Release.Namespace }}.svc
  secretName: {{ $name }}-serving-cert
  issuerRef:
    {{- .Values.certManager.issuerRef | default (dict "name" (printf "%s-ca" $name)) | toYaml | nindent 4 }}

{{- /* A long-lived CA, so that renewing the serving certificate leaves caBundle as it is. */}}
{{- if not .Values.certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "<PROJECT>.metadata" (list . "selfsigned") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "<PROJECT>.metadata" (list . "ca") | nindent 2 }}
spec:
  isCA: true
  commonName: {{ $name }}-ca
  secretName: {{ $name }}-ca
  duration: 87600h
  issuerRef:
    name: {{ $name }}-selfsigned
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "<PROJECT>.metadata" (list . "ca") | nindent 2 }}
spec:
  ca:
    secretName: {{ $name }}-ca
{{- end }}
{{- end }}
