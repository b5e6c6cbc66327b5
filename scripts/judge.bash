# Holds what a benchmark in the lab measured to its bounds.
# shellcheck shell=bash

# judge SCENARIO BOUNDS COMMAND...: BOUNDS is a jq object from the figures that COMMAND prints to their limits.
judge() {
	echo "  $1" >&2
	"${@:3}" >report.json
	jq --arg scenario "$1" "
		(. + {p99_ms: .delay_ms.p99}) as \$report | ($2) | to_entries[] | \$report[.key] as \$value
		| {\$scenario, figure: .key, \$value} + .value
		| .ok = (\$value != null and \$value >= (.min // -infinite) and \$value <= (.max // infinite))
	" report.json >>checks.json
}

# Prints {"ok", "checks": [{"scenario", "figure", "value", "min" and/or "max", "ok"}]}, and fails unless every figure
# is within its bounds. One whose limits include `target: true` is a speed target, which may be missed.
verdict() {
	jq --slurp '{ok: all(.ok or .target), checks: .}' checks.json | tee result.json
	jq --exit-status .ok result.json >/dev/null
}
