# What the soak's users do, and what floods them. Each load records what came of it, and ends with the last round.
# shellcheck shell=bash disable=SC2034,SC2154

seconds=$((minutes * 60))
payment=15000
# Carol buys one reservation for each slot of three rounds.
slots=$((rounds / 3))

start_loads() {
	on sink fulmar perf server --listen "$(fulmar lab address sink --port "$perf_port")" --time $((seconds + 60))s 2>/dev/null &
	disown
	echo 'www.example.org A' >query
	job buy_slots
	job keep_leases
	job flood
	job send_flows
	job ping_through_tunnel
	job ask signed client 20
	job ask unsigned mallory 200
	job pay
	job publish_events
	job challenge_events
}

flood() { await_round 0 -1000 && send mallory sink --rate 15mbit --size 1200 --time $((seconds + 2))s >records/flood.jsonl; }

# flow NAME ROUND [OPTION]...: one round of it. Its report is null if none came.
flow() {
	local report from
	tick && from=$now
	report=$("${client[@]}" --size 100 --time "${round_ms}ms" "${@:3}") || report=null
	record flows '"name": "%s", "round": %d, "from": %d, "report": %s' "$1" "$2" "$from" "$report"
}

send_flows() {
	local round held
	client_command carol sink
	for ((round = 0; round < rounds; round++)); do
		await_round $round
		held=()
		mapfile -t held <"slot.$((round / 3))"
		flow reserved $round --rate 250kbit "${held[@]}" &
		flow guaranteed $round --rate 60kbit --guarantee &
		flow unprotected $round --rate 60kbit &
	done
	wait
}

# Records each run of unanswered pings, with the times at which the answered ones on either side were sent.
ping_through_tunnel() {
	await_round 0
	on near timeout --foreground --signal INT $seconds ping -n -D -i 0.05 192.168.2.2 2>&1 | awk -F '[][ =]+' -v before="$began" '
		function gap(count, after) { if (count > 0) printf "{\"lost\": %d, \"from\": %.0f, \"to\": %.0f}\n", count, before, after }
		/bytes from/ && !/DUP/ {
			step = ($8 - last % 65536 + 65536) % 65536
			# One that was overtaken has been counted as lost.
			if (step > 32768) { print "{\"overtaken\": 1}"; next }
			sent = $2 * 1000 - $12
			gap(step - 1, sent)
			last += step; before = sent
		}
		# The last one may still be on its way.
		/transmitted/ { gap($1 - last - 1, before + ($1 - last) * 50); print "{\"sent\": " $1 "}" }' >records/pings.jsonl
	grep -q sent records/pings.jsonl
}

# ask NAME HOST RATE: DNS queries, each tried once.
ask() {
	await_round 0
	on "$2" dnsperf -s "$name_server" -d query -l $seconds -Q "$3" -q 1000 -t 2 | awk -v name="$1" '
		/Queries sent/ { sent = $3 }
		/Queries completed/ { print "{\"name\": \"" name "\", \"sent\": " sent ", \"answered\": " $3 "}" }' >>records/queries.jsonl
}

# One STREAM payment after another, each from a new connector to the same one.
pay() {
	local credentials books
	credentials=$(grep sharedSecret records/payee.log)
	await_round 0
	while tick && ((now < began + seconds * 1000 - 20000)); do
		books=$(on near timeout --foreground 3m node "$tests/soak/paced.js" payer "$through_adapter" "$credentials" $payment \
			2>>records/payer.log | grep '^{"sent"') || books='{}'
		echo "$books" >>records/payer.jsonl
		[[ $books != '{}' ]] || return
	done
}

# purchase_command SLOT [FOLDER]: sets `purchase`.
purchase_command() {
	purchase=(fulmar lab exec carol fulmar reserve 1-ff00:0:112 --config "$(fulmar lab config carol)" --json --no-probe
		--path "$(fulmar lab path carol sink)" --bandwidth 500kbit --start $((began / 1000 + $1 * 30 - 6)) --duration 45s
		--max-price 1SUI --wait 5s --out "${2:-reservations}")
}

buy() { "${purchase[@]}" >bought.json; }

# Each slot is bought 40 s ahead. The first try is killed at a seeded moment, and the same command is run until it succeeds.
buy_slots() {
	local slot
	RANDOM=$seed
	for ((slot = 0; slot < slots; slot++)); do
		await_round $((slot * 3 - 4)) $((RANDOM % 8000))
		purchase_command $slot
		timeout --foreground --signal KILL "0.$(printf %03d $((20 + RANDOM % 180)))" "${purchase[@]}" >/dev/null
		persist $((began / 1000 + slot * 30 - EPOCHSECONDS)) buy || continue
		jq --raw-output '"--reservation=" + .hops[].file' bought.json >"slot.$slot"
		jq --compact-output . bought.json >>records/purchases.jsonl
	done
}

leases() {
	jq --compact-output '.records[].purchase | {digest, price, source: .hops[0].hop.isd_as, states: [.hops[].state],
		start: (.hops[0].start | fromdate), "end": (.hops[0].end | fromdate)}' "$FULMAR_LAB"/as/*/state/gateway/*/purchases-*.json
}

# A gateway forgets a purchase once it has ended, so its file is read more often than that.
keep_leases() {
	local round
	for ((round = 0; round <= rounds; round += 2)); do await_round $round && leases; done >>records/leases.jsonl
}

publish_events() {
	local round event
	RANDOM=$((seed + 1))
	for ((round = 0; round < rounds; round++)); do
		await_round $round $((RANDOM % 8000))
		event=$(persist 30 as_node chain topic publish "$topic" "round $round") || return
		record events '"round": %d, "event": "%s"' $round "$event"
		echo "$event" >"event.$round"
	done
}

challenge() { as_node reader recipient challenge "$subscription" "$1" >/dev/null || grep -q "challenged.*$1" records/reader.jsonl; }

# The recipient challenges every other event although it came. Its agent challenges those that did not.
challenge_events() {
	local round
	for ((round = 0; round < rounds - 2; round += 2)); do
		await_round $((round + 4))
		persist 60 challenge "$(cat "event.$round")" || return
	done
}

# Every event has been reported, and every challenge decided.
signet_is_settled() {
	jq --slurp --slurpfile events records/events.jsonl '. as $lines
		| def events($kinds): $lines | map(select(.kind | IN($kinds[])).event);
		any(.kind == "claimed") or (($events | map(.event)) - events(["notification", "defeated"])) + (events(["challenged"]) - events(["defeated"])) == []
		' --exit-status records/reader.jsonl >/dev/null
}

# The gateways go on buying, so the sellers' earnings count only if no purchase was under way.
market_is_settled() {
	local seller before
	before=$(leases | tee -a records/leases.jsonl)
	for seller in "${sellers[@]}"; do as_node "$seller" issuer earnings --json; done >records/earnings.jsonl
	sleep 1
	[[ $before == "$(leases)" && $before != *waiting* ]]
}

# What does not settle is left to the judge.
close_books() {
	persist 30 market_is_settled || true
	persist 120 signet_is_settled || true
	as_node reader recipient list --json >records/subscriptions.jsonl || true
	grep '^{"received"' records/payee.log >records/payee.jsonl || true
	! grep panicked "$FULMAR_LAB"/{run,market}/*.log || mishap "an agent has panicked"
} >>records/jobs.log
