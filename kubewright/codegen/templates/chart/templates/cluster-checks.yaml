{{- /*
Refuses, before anything is changed, a release that does not fit the cluster's CRDs. It makes no object.
Helm would go on after the API server has refused a CRD, and replace the manager.
*/}}
{{- $project := .Files.Get "project.yaml" | fromYaml }}
{{- $chosen := include "<PROJECT>.chosen" . | fromJson }}
{{- $ourService := printf "%s/%s-webhook-service" .Release.Namespace (include "<PROJECT>.fullname" .) }}
{{- $problems := list }}
{{- $new := list }}

{{- range $kind := $project.kinds }}
{{- with $crd := $kind.crd }}
{{- $isChosen := has $kind.name $.Values.kinds }}
{{- $isInstalled := and $isChosen $.Values.crds.install }}
{{- with $live := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $crd.name }}

{{- if $isInstalled }}
{{- range $live.status.storedVersions }}
{{- if not (has . $crd.versions) }}
{{- $problems = append $problems (printf "%s objects may still be stored in %s, which this chart drops. Keep that version until another is the storage version, and `kubewright migrate %s` has run" $kind.name . $live.spec.names.kind) }}
{{- end }}
{{- end }}
{{- if $live.metadata.deletionTimestamp }}
{{- $problems = append $problems (printf "the cluster's CRD %s is being deleted" $crd.name) }}
{{- end }}
{{- if or (ne $live.spec.scope $crd.scope) (ne $live.spec.names.kind $crd.kind) }}
{{- $problems = append $problems (printf "the cluster's CRD %s is of the kind %s with the scope %s, and neither can change" $crd.name $live.spec.names.kind $live.spec.scope) }}
{{- end }}
{{- end }}

{{- /* Objects that nobody converts cannot be listed, and so neither they nor their namespaces can be deleted. */}}
{{- with $service := dig "spec" "conversion" "webhook" "clientConfig" "service" dict $live }}
{{- $converter := printf "%s/%s" $service.namespace $service.name }}
{{- if eq $converter $ourService }}
{{- if and $.Release.IsUpgrade (not (has $crd.name $chosen.converted)) (gt (len $live.status.storedVersions) 1) }}
{{- $problems = append $problems (printf "%s objects may be stored in several versions, and this release would no longer convert them. Run `kubewright migrate %s` first" $kind.name $live.spec.names.kind) }}
{{- end }}
{{- else if and $isChosen (not $isInstalled) (not (lookup "v1" "Service" $service.namespace $service.name)) }}
{{- $problems = append $problems (printf "crds.install: the CRD %s converts through the Service %s, which does not exist. Take the CRDs from `helm template` of this release" $crd.name $converter) }}
{{- end }}
{{- end }}

{{- else }}
{{- if $isInstalled }}
{{- $new = append $new $crd }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- /* The API server stores a second CRD for one kind, and then does not serve it. */}}
{{- if $new }}
{{- range $live := (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "").items }}
{{- range $new }}
{{- if and (eq $live.spec.group .group) (eq $live.spec.names.kind .kind) }}
{{- $problems = append $problems (printf "the cluster has the kind %s as %s, and its plural cannot change" .kind $live.metadata.name) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- with $problems }}
{{- fail (join "\n" .) }}
{{- end }}
