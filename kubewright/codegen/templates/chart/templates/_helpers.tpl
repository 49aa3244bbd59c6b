{{/*
The prefix of every object's name. It leaves room for the longest ending, and can name a Service.
A release name that had to be cut or changed gets a hash, so that no two releases come out alike.
*/}}
{{- define "<PROJECT>.fullname" -}}
{{- $name := .Release.Name -}}
{{- if not (contains "<PROJECT>" $name) -}}
{{- $name = printf "%s-<PROJECT>" $name -}}
{{- end -}}
{{- $name = .Values.fullnameOverride | default $name -}}
{{- if not (regexMatch "^[a-z][-a-z0-9]{0,39}$" $name) -}}
{{- $plain := regexReplaceAll "^([0-9])" (replace "." "-" $name) "r${1}" -}}
{{- $name = printf "%s-%s" (trunc 31 $plain) (sha256sum $name | trunc 8) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{/* The same for cluster-scoped objects, since two namespaces may each have a release of one name. */}}
{{- define "<PROJECT>.clusterName" -}}
{{- $name := include "<PROJECT>.fullname" . -}}
{{- if eq .Release.Namespace (printf "%s-system" $name) -}}
{{- $name -}}
{{- else -}}
{{- printf "%s-%s" $name .Release.Namespace -}}
{{- end -}}
{{- end }}

{{- define "<PROJECT>.selector" -}}
app.kubernetes.io/name: "<PROJECT>"
app.kubernetes.io/instance: {{ .Release.Name | quote }}
control-plane: controller-manager
{{- end }}

{{- define "<PROJECT>.labels" -}}
{{ include "<PROJECT>.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The metadata of an object in the release's namespace. Takes (list $ ROLE). */}}
{{- define "<PROJECT>.metadata" -}}
{{- $root := first . -}}
name: {{ include "<PROJECT>.fullname" $root }}-{{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "<PROJECT>.labels" $root | nindent 2 }}
{{- end }}

{{/* The metadata of a cluster-scoped object. Takes (list $ ROLE). */}}
{{- define "<PROJECT>.clusterMetadata" -}}
{{- $root := first . -}}
name: {{ include "<PROJECT>.clusterName" $root }}-{{ last . }}
labels:
  {{- include "<PROJECT>.labels" $root | nindent 2 }}
{{- end }}

{{/*
What the chosen kinds need, as JSON: each list that project.yaml has for a kind, joined over these kinds.
`serves` says whether the manager has webhooks to serve, and `ownCertificate` whether it makes their certificate.
*/}}
{{- define "<PROJECT>.chosen" -}}
{{- $project := .Files.Get "project.yaml" | fromYaml -}}
{{- $chosen := dict -}}
{{- range $key := list "rules" "clusterRules" "userRoles" "mutating" "validating" "converted" -}}
{{- $all := list -}}
{{- range $kind := $project.kinds -}}
{{- if has $kind.name $.Values.kinds -}}
{{- $all = concat $all (get $kind $key) -}}
{{- end -}}
{{- end -}}
{{- $_ := set $chosen $key (uniq $all) -}}
{{- end -}}
{{- if not .Values.webhooks.enabled -}}
{{- $_ := set $chosen "mutating" list -}}
{{- $_ := set $chosen "validating" list -}}
{{- $_ := set $chosen "converted" list -}}
{{- end -}}
{{- $serves := not (empty (concat $chosen.mutating $chosen.validating $chosen.converted)) -}}
{{- $_ := set $chosen "serves" $serves -}}
{{- $_ := set $chosen "ownCertificate" (and $serves (not .Values.certManager.enabled)) -}}
{{- toJson $chosen -}}
{{- end }}

{{/* The value of the annotation by which cert-manager sets a caBundle. */}}
{{- define "<PROJECT>.certificate" -}}
{{ .Release.Namespace }}/{{ include "<PROJECT>.fullname" . }}-serving-cert
{{- end }}

{{/* Text as it is, and anything else as JSON, which keeps 1000000 from becoming 1e+06. */}}
{{- define "<PROJECT>.text" -}}
{{- if kindIs "string" . }}{{ . }}{{ else }}{{ toJson . }}{{ end -}}
{{- end }}
