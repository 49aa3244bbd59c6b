{{- /* Refuses, before anything is changed, values that could not work. It makes no object. */}}
{{- $project := .Files.Get "project.yaml" | fromYaml }}
{{- $problems := list }}

{{- range $kind := $project.kinds }}
{{- if has $kind.name $.Values.kinds }}

{{- if and $.Values.scope.namespaces (has "cluster" $kind.sees) }}
{{- $problems = append $problems (printf "scope.namespaces: %s must see the whole cluster; leave it out of `kinds`" $kind.name) }}
{{- end }}
{{- if and $.Values.scope.labelSelector (without $kind.sees "object") }}
{{- $problems = append $problems (printf "scope.labelSelector: %s must see all its objects; leave it out of `kinds`" $kind.name) }}
{{- end }}

{{- if $.Values.crds.install }}
{{- $absent := list }}
{{- range $kind.needs }}
{{- if not (has . $.Values.kinds) }}
{{- $absent = append $absent . }}
{{- end }}
{{- end }}
{{- with $absent }}
{{- $problems = append $problems (printf "kinds: %s needs %s as well" $kind.name (join ", " .)) }}
{{- end }}
{{- if and $kind.converted (not $.Values.webhooks.enabled) }}
{{- $problems = append $problems (printf "webhooks.enabled: the release that installs the CRD of %s must convert its versions" $kind.name) }}
{{- end }}
{{- end }}

{{- end }}
{{- end }}

{{- if and (not .Values.metrics.enabled) (or .Values.metrics.serviceMonitor .Values.metrics.alerts) }}
{{- $problems = append $problems "metrics.enabled: metrics.serviceMonitor and metrics.alerts need it" }}
{{- end }}

{{- $given := list }}
{{- range $variable, $value := .Values.settings }}
{{- if include "<PROJECT>.text" $value }}
{{- $given = append $given $variable }}
{{- end }}
{{- end }}
{{- range .Values.env }}
{{- $given = append $given .name }}
{{- end }}
{{- range $project.requiredSettings }}
{{- if not (or (has . $given) $.Values.envFrom) }}
{{- $problems = append $problems (printf "settings.%s: is required" .) }}
{{- end }}
{{- end }}

{{- with $problems }}
{{- fail (join "\n" .) }}
{{- end }}
