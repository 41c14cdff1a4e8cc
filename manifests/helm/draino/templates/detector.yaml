{{- /* The roll of `reboots` needs a detector, unless the user says that the cluster has one. */}}
{{- $wanted := (.Values.detector).enabled }}
{{- if kindIs "invalid" $wanted | ternary (.Values.reboots).enabled $wanted }}
{{- include "draino.shipped" (list . "detector" "") }}
{{- end }}
