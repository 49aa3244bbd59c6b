{{- $project := .Files.Get "project.yaml" | fromYaml }}
{{- $chosen := include "<PROJECT>.chosen" . | fromJson }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "<PROJECT>.metadata" (list . "controller-manager") | nindent 2 }}
  {{- with (.Values.serviceAccount).annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}

{{- if and .Values.scope.namespaces (not .Values.scope.clusterWideRights) }}
{{- include "<PROJECT>.role" (list . "ClusterRole" "manager-role" $chosen.rules) }}
{{- /* Also in the manager's own namespace, where controllers look for credentials and for its pod. */}}
{{- range append .Values.scope.namespaces .Release.Namespace | uniq }}
{{- include "<PROJECT>.binding" (list $ "ClusterRole" "manager-role" .) }}
{{- end }}
{{- include "<PROJECT>.grant" (list . "ClusterRole" "cluster-scoped-role" $chosen.clusterRules) }}
{{- else }}
{{- include "<PROJECT>.grant" (list . "ClusterRole" "manager-role" (concat $chosen.rules $chosen.clusterRules)) }}
{{- end }}

{{- include "<PROJECT>.grant" (list . "Role" "leader-election-role" (get $project.roles "leader-election-role")) }}
{{- /* `kubewright why` needs these rights too, so they do not depend on metrics.enabled. */}}
{{- include "<PROJECT>.grant" (list . "ClusterRole" "metrics-auth-role" (get $project.roles "metrics-auth-role")) }}

{{- if $chosen.ownCertificate }}
{{- $secret := printf "%s-webhook-certificate" (include "<PROJECT>.fullname" .) }}
{{- $create := dict "apiGroups" (list "") "resources" (list "secrets") "verbs" (list "create") }}
{{- $keep := dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" (list $secret) "verbs" (list "get" "update") }}
{{- include "<PROJECT>.grant" (list . "Role" "certificate-role" (list $create $keep)) }}

{{- $rules := list }}
{{- range $word := list "mutating" "validating" }}
{{- if get $chosen $word }}
{{- $name := printf "%s-%s-webhook-configuration" (include "<PROJECT>.clusterName" $) $word }}
{{- $rules = append $rules (dict "apiGroups" (list "admissionregistration.k8s.io") "resources" (list (printf "%swebhookconfigurations" $word)) "resourceNames" (list $name) "verbs" (list "get" "patch")) }}
{{- end }}
{{- end }}
{{- with $chosen.converted }}
{{- $rules = append $rules (dict "apiGroups" (list "apiextensions.k8s.io") "resources" (list "customresourcedefinitions") "resourceNames" . "verbs" (list "get" "patch")) }}
{{- end }}
{{- include "<PROJECT>.grant" (list . "ClusterRole" "ca-bundle-role" $rules) }}
{{- end }}

{{- /* These are for people and for Prometheus, and are bound to nobody. */}}
{{- include "<PROJECT>.role" (list . "Role" "why" (get $project.roles "why")) }}
{{- if .Values.metrics.enabled }}
{{- include "<PROJECT>.role" (list . "ClusterRole" "metrics-reader" (get $project.roles "metrics-reader")) }}
{{- end }}
{{- range $chosen.userRoles }}
{{- include "<PROJECT>.role" (list $ "ClusterRole" .name .rules) }}
{{- end }}
