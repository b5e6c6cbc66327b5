#!/usr/bin/env bats
# Key servers, guard and signer together, around an unmodified nsd: the demo, epoch changes and lost key servers.
# shellcheck disable=SC2034,SC2154

bats_require_minimum_version 1.5.0
load helpers
load guard

day=86400
agents=(client middlebox server ckeys1 ckeys2 skeys1 skeys2)

setup_file() {
	internet_up "${agents[@]}" outsider
	key_servers 2
	start_nsd server
	echo "www.example.org A" >queries
}

teardown_file() { internet_down; }

setup() { cd "$scratch" || return; }

teardown() {
	for node in client middlebox; do stop dnsperf.$node KILL; done
	for node in "${agents[@]}"; do remove_agent "$node"; done
}

# midnight_in SECONDS [DAYS]: sets $offset to what makes an epoch end then: the next to end, or one DAYS later.
# $midnight is that moment on this machine's clock.
midnight_in() {
	midnight=$((EPOCHSECONDS + $1))
	offset=$(((today + 1 + ${2:-0}) * day - midnight))
}
today=$((EPOCHSECONDS / day + 1))

has_come() { ((EPOCHSECONDS >= $1)); }

# start_key_servers c|s
start_key_servers() { start_key_server "$1keys1" && start_key_server "$1keys2"; }

# is_answered [NODE]
is_answered() { wait=1 resolves "${1:-client}" "$(ip4 server)" && wait=1 resolves "${1:-client}" "$(ip6 server)"; }

# counted NODE ROLE REASON
counted() { agent_status "$1" | jq ".$2.reasons.$3 // 0"; }

has_verified() { (($(counted "$1" signer verified) >= $2)); }

# start_queries NODE...: 500 a second from each, for a minute at most.
start_queries() {
	for node; do
		rm -f "dnsperf.$node.log"
		start "$node" "dnsperf.$node" dnsperf -s "$(ip4 server)" -d queries -Q 500 -l 60 -t 2
		more_queries_pass "$node"
	done
}

more_queries_pass() { eventually has_verified "$1" $(($(counted "$1" signer verified) + 100)); }

# no_query_failed NODE...: an interrupted dnsperf does not wait for what is outstanding. So it goes on until any query
# that was lost before now has timed out.
no_query_failed() {
	eventually has_come $((EPOCHSECONDS + 3))
	for node; do
		more_queries_pass "$node"
		stop "dnsperf.$node" INT
		grep -Eq 'Response codes: +NOERROR [0-9]+ \(100.00%\)' "dnsperf.$node.log" || fail "$(tail -n 30 "dnsperf.$node.log")"
		if grep Timeout "dnsperf.$node.log"; then return 1; fi
	done
}

# shortly_before_midnight DAYS COMMAND...: runs a command that starts agents at $offset, and returns with two seconds or
# more left in their epoch. On a machine too slow for that, it runs it again with a longer lead.
shortly_before_midnight() {
	local lead node
	for lead in 7 16 60; do
		midnight_in $lead "$1"
		for node in dnsperf.{client,middlebox} "${agents[@]}"; do stop "$node"; done
		"${@:2}"
		has_come $((midnight - 2)) || return 0
	done
	fail "the agents took a minute to start"
}

start_all() {
	start_key_servers c
	start_key_servers s
	start_dns_guard
	start_dns_signer "$@"
	eventually is_answered
}

@test "the demo: reflection without the guard, none with it, and signed queries answered throughout" {
	run_demo guard
	holds demo.json '.ok and .real_addresses and .unguarded.reflected.bytes > 2 * .unguarded.spoofed.bytes'
	holds demo.json '.drop | .spoofed.packets > 5000 and .reflected.packets == 0 and .unsigned.answered == 0'
	holds demo.json '.forgeries_refused > 0.4 * .drop.spoofed.packets'
	holds demo.json 'all(.drop, .default; .signed.answered > 0.999 * .signed.sent)'
	holds demo.json '.default | .unsigned.answered == 10 and .reflected.bytes <= .spoofed.bytes'
	[[ ! -e $demo_lab ]]
}

start_with_clocks_apart() {
	local clock_offset=${offset}s
	start_key_server ckeys1
	start_key_server skeys1
	start_dns_guard
	clock_offset=$((offset + 1))s start_dns_signer drop client
	clock_offset=$((offset - 1))s start_dns_signer drop middlebox
	eventually is_answered client
	eventually is_answered middlebox
	start_queries client middlebox
}

@test "no query fails across an epoch change, from a client a second ahead of the server or one a second behind" {
	shortly_before_midnight 0 start_with_clocks_apart
	eventually has_come $((midnight + 2))
	no_query_failed client middlebox
	is_answered client
	is_answered middlebox
}

@test "no query fails when one of two key servers is killed, and the other gives out the same keys" {
	start_all
	run ! resolves outsider "$(ip4 server)" +timeout=1
	start_queries client
	stop ckeys1 KILL
	stop skeys1 KILL
	no_query_failed client

	# A signer that has lost its keys, with the guard as it was, and then the reverse.
	remove_agent client
	start_dns_signer
	eventually is_answered
	remove_agent server
	start_dns_guard
	eventually is_answered
}

restart_without_client_key_servers() {
	local clock_offset=${offset}s
	start_key_server skeys1
	start_dns_guard
	start_dns_signer drop
	eventually is_answered
}

@test "with both key servers gone, cached keys last to their expiry, and then the fallback applies" {
	# Late in an epoch, the signer holds the next one's keys too.
	midnight_in 600
	clock_offset=${offset}s start_all drop
	eventually status_is client '.signer.source.cached == 4'
	for node in [cs]keys?; do stop "$node" KILL; done
	is_answered

	shortly_before_midnight 1 restart_without_client_key_servers
	eventually has_come $((midnight + 1))
	local verified unsigned
	verified=$(counted server guard verified) unsigned=$(counted server guard unsigned_dropped)
	run ! is_answered
	(($(counted server guard unsigned_dropped) == unsigned))

	stop client
	clock_offset=${offset}s start_dns_signer unsigned
	run ! is_answered
	(($(counted server guard unsigned_dropped) > unsigned && $(counted server guard verified) == verified))

	clock_offset=${offset}s start_key_server ckeys2
	eventually is_answered
}
