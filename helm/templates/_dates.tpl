{{- /*
The day of a freeze's date, as 2027-12-20. Helm cannot call domain/lib/date.ts, so this drops the time and the weekday,
and tries Go's layouts on the three words that are left.
*/ -}}
{{- define "gantry.freezeDay" -}}
{{- $typed := last . -}}
{{- $refusal := printf "%sschedule.freezes has the date %s" (first .) (toJson $typed) -}}
{{- $time := `(t|\bat )?(([01]?\d|2[0-4])(:[0-5]\d){1,2}(\.\d+)?( ?[ap]\.?m\.?)?|(1[0-2]|0?\d) ?[ap]\.?m\b\.?)( ?(z|utc|gmt))?( ?[+-]\d\d?(:?\d\d)?)?` -}}
{{- $weekday := `\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*` -}}
{{- $text := kindIs "string" $typed | ternary $typed (toJson $typed) | lower | trim -}}
{{- $rest := regexReplaceAll `^(\d{4})(\d\d)(\d\d)` $text "${1}-${2}-${3}" -}}
{{- $rest = regexReplaceAll (print $time "|" $weekday `|\bof\b`) $rest " " -}}
{{- $rest = regexReplaceAll `(\d)(st|nd|rd|th)\b` $rest "${1}" -}}
{{- $rest = regexReplaceAll `\bsept\b` $rest "sep" -}}
{{- $words := regexFindAll `\d+|\pL+|[^ ,./-]` $rest -1 | join " " -}}
{{- $days := list -}}
{{- range list "2006 1 2" "1 2 2006" "2 1 2006" "2006 Jan 2" "2 Jan 2006" "Jan 2 2006" "2006 January 2" "2 January 2006" "January 2 2006" -}}
{{- $day := toDate . $words -}}
{{- if not $day.IsZero }}{{ $days = append $days ($day.Format "2006-01-02") | uniq }}{{ end -}}
{{- end -}}
{{- if or (not $days) (gt (len (regexFindAll $time $text -1)) 1) -}}
{{- fail (print $refusal ", which cannot be read; write a date such as 2027-12-20 or 20 Dec 2027, or a time such as 2027-12-20 18:00") -}}
{{- end -}}
{{- $day := toDate "2006-01-02" (first $days) -}}
{{- if rest $days -}}
{{- $other := toDate "2006-01-02" (last $days) -}}
{{- fail (printf "%s, which can mean %s or %s; write %s" $refusal ($day.Format "2 January") ($other.Format "2 January") (join " or " $days)) -}}
{{- end -}}
{{- if not (hasPrefix (regexFind $weekday $text | trunc 3) ($day.Format "Mon" | lower)) -}}
{{- fail (printf "%s, but that day is a %s; write a date such as %s" $refusal ($day.Format "Monday") (first $days)) -}}
{{- end -}}
{{- first $days -}}
{{- end -}}
