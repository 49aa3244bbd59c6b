{{/* Takes (list $ KIND NAME RULES), where KIND is Role or ClusterRole. */}}
{{- define "<PROJECT>.role" }}
{{- $root := index . 0 }}
{{- $kind := index . 1 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- include (eq $kind "Role" | ternary "<PROJECT>.metadata" "<PROJECT>.clusterMetadata") (list $root (index . 2)) | nindent 2 }}
rules:
  {{- index . 3 | default list | toYaml | nindent 2 }}
{{- end }}

{{/* Gives the manager that role. Takes (list $ KIND NAME NAMESPACE); an empty NAMESPACE is the whole cluster. */}}
{{- define "<PROJECT>.binding" }}
{{- $root := index . 0 }}
{{- $kind := index . 1 }}
{{- $namespace := index . 3 }}
{{- $name := printf "%s-%s" (include (eq $kind "Role" | ternary "<PROJECT>.fullname" "<PROJECT>.clusterName") $root) (index . 2) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ empty $namespace | ternary "ClusterRoleBinding" "RoleBinding" }}
metadata:
  name: {{ $name }}binding
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "<PROJECT>.labels" $root | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
- kind: ServiceAccount
  name: {{ include "<PROJECT>.fullname" $root }}-controller-manager
  namespace: {{ $root.Release.Namespace | quote }}
{{- end }}

{{/* A role, and its binding to the manager. Takes (list $ KIND NAME RULES). */}}
{{- define "<PROJECT>.grant" }}
{{- $root := index . 0 }}
{{- include "<PROJECT>.role" . }}
{{- include "<PROJECT>.binding" (list $root (index . 1) (index . 2) (eq (index . 1) "Role" | ternary $root.Release.Namespace "")) }}
{{- end }}
