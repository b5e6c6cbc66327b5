#!/usr/bin/env bats
# `fulmar ledger` as a process, on loopback. agent/ledger/tests has its rules, and account.bats its TLS.

bats_require_minimum_version 1.5.0
load helpers

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	export HOME=$PWD TMPDIR=$PWD
	unset FULMAR_CONFIG
	admin=$(fulmar account new)
}

teardown() { if [[ -n ${ledger:-} ]]; then kill "$ledger" 2>/dev/null || true; fi; }

# start [OPTION]...: leaves its URL in $url, and what it printed in ready.json.
start() {
	rm -f ready.json
	fulmar ledger --listen 127.0.0.1:0 --store ledger.db --json "$@" >ready.json 2>ledger.log 3>&- &
	ledger=$!
	eventually holds ready.json .url
	url=$(jq --raw-output .url ready.json)
}

# faucet RECIPIENT [CURL OPTION]...
faucet() {
	curl --silent --noproxy '*' --max-time 10 --header 'content-type: application/json' \
		--data "{\"FixedAmountRequest\": {\"recipient\": \"$1\"}}" "${@:2}" "$url/v2/gas"
}

clock() { faucet "$admin" --include | tr -d '\r' | sed -n 's/^x-sui-timestamp-ms: //p'; }

has_lines() { (($(wc -l <"$1") >= $2)); }

# refused STATUS TEXT OPTION...
refused() {
	run "-$1" timeout 20 fulmar ledger "${@:3}"
	[[ $output == *"$2"* ]] || fail "$output"
}

@test "kill -9 under load loses nothing acknowledged and leaves no half transaction" {
	touch acknowledged
	for round in 1 2 3; do
		start --admin "$admin"
		for _ in {1..500}; do
			faucet "$admin" --fail >/dev/null || break
			echo >>acknowledged
		done 3>&- &
		load=$!
		eventually has_lines acknowledged $(($(wc -l <acknowledged) + 5 * round))
		kill -9 "$ledger"
		wait "$ledger" "$load" || true
	done
	start
	# A request brings five coins, 1,000 SUI in all. Each kill may have cut off one answer.
	fulmar account show --url "$url" --json >account.json
	holds account.json ".balance / 1e12 | . == floor and . >= $(wc -l <acknowledged) and . <= $(wc -l <acknowledged) + 3"
	holds ready.json ".admin == \"$admin\""
}

@test "the clock takes its offset, and does not go back after kill -9" {
	start --clock-offset 2h
	ahead=$(clock)
	((ahead / 1000 - $(date +%s) > 7000))
	kill -9 "$ledger"
	wait "$ledger" || true
	start --clock-offset -2h
	(($(clock) == ahead))
}

@test "slips are refused with what to do, and a signal ends it cleanly" {
	start --admin "$admin"
	anywhere=(--listen 127.0.0.1:0)
	refused 1 'another process has ledger.db open' "${anywhere[@]}" --store ledger.db
	refused 1 'cannot listen on' --listen "${url#http://}" --store other.db
	refused 1 'cannot open the store' "${anywhere[@]}" --store missing/other.db
	refused 2 "not a ledger's store" "${anywhere[@]}" --store ready.json
	refused 2 '64 hexadecimal digits' "${anywhere[@]}" --store other.db --admin 0x12
	refused 2 'limit of 1m' "${anywhere[@]}" --store other.db --finality 2m
	refused 2 'not a PEM chain' "${anywhere[@]}" --store other.db --tls-cert ready.json --tls-key ready.json
	[[ ! -e other.db ]]
	faucet nobody | holds /dev/stdin '.status.Failure'

	kill "$ledger"
	wait "$ledger"
	refused 2 "admin is $admin" "${anywhere[@]}" --store ledger.db --admin "0x$(printf 'be%.0s' {1..32})"
}
