# The soak's clock, jobs and records. Times are Unix milliseconds, and everything keeps to rounds of ten seconds.
# shellcheck shell=bash disable=SC2034,SC2154

round_ms=10000
rounds=$((minutes * 60000 / round_ms))
running=()

# Sets `now`.
tick() { now=$((${EPOCHREALTIME/[.,]/} / 1000)); }

# Sets `began`, on a whole second. It leaves time to buy the first reservation.
start_rounds() { began=$(((EPOCHSECONDS + 5) * 1000)); }

# pause MS
pause() {
	local seconds
	printf -v seconds %d.%03d $(($1 / 1000)) $(($1 % 1000))
	sleep "$seconds"
}

# await_round ROUND [MS]: sleeps until that far into it.
await_round() {
	tick
	local left=$((began + $1 * round_ms + ${2:-0} - now))
	((left <= 0)) || pause $left
}

# record KIND FORMAT [ARGUMENT]...: adds an object with these members to records/KIND.jsonl.
record() {
	# shellcheck disable=SC2059
	printf "{$2}\n" "${@:3}" >>"records/$1.jsonl"
}

# mishap TEXT: something did not work that should have. It fails the soak.
mishap() { tick && record mishaps '"at": %d, "what": "%s"' "$now" "${*//[\"\\]/}"; }

# job COMMAND...: runs it in the background, in a process group of its own. It must end by itself.
job() {
	set -m
	{ ("$@") || mishap "$* failed"; } </dev/null >>records/jobs.log 2>&1 &
	running+=($!)
	set +m
}

await_jobs() { wait "${running[@]}" && running=(); }

end_jobs() {
	local pid
	for pid in "${running[@]}"; do kill -- "-$pid" 2>/dev/null || true; done
}

# persist SECONDS COMMAND...: tries it each second, as a user would through an outage.
persist() {
	local deadline=$((SECONDS + $1))
	until "${@:2}"; do
		((SECONDS < deadline)) || return
		sleep 1
	done
}

# Prints the verdict on the records.
judge() {
	local kind files=()
	for kind in faults windows mishaps flows flood pings queries payer payee purchases leases earnings events reader \
		subscriptions gauges; do
		touch "records/$kind.jsonl"
		files+=(--slurpfile "$kind" "records/$kind.jsonl")
	done
	jq --null-input "${files[@]}" --from-file "$tests/soak/judge.jq" --argjson run "{\"minutes\": $minutes, \"seed\": $seed,
		\"sabotage\": \"$sabotage\", \"began\": $began, \"rounds\": $rounds, \"payment\": $payment, \"slots\": $slots}"
}
