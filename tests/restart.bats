#!/usr/bin/env bats
# A steady flow loses no packet when secrets rotate, or when the agent dies or comes back.

bats_require_minimum_version 1.5.0
load helpers

setup() { lab_setup; }
teardown() { lab_teardown; }

routers=(a core b)

# reserve PREFIX: a reservation in each AS, and in `reserved` the options that use them.
reserve() {
	grant a 0 1 10mbit "$1.a.res" --duration 1m
	grant core 1 2 10mbit "$1.core.res" --duration 1m
	grant b 1 0 10mbit "$1.b.res" --duration 1m
	reserved=(--reservation "$1.a.res" --reservation "$1.core.res" --reservation "$1.b.res")
}

start_reserved_flow() {
	reserve steady
	start_steady_flow "${reserved[@]}"
}

# reserved_flow_was_whole [OTHERS]: all of it arrived, and had priority in every AS, as did that many other packets.
reserved_flow_was_whole() {
	steady_flow_was_whole
	for router in "${routers[@]}"; do
		router_status "$router" | holds /dev/stdin ".reasons.reserved == $(jq .sent steady.json) + ${1:-0}"
	done
}

next_second_has_come() { (($(date +%s) > $1)); }

@test "no packet is lost while the secrets rotate" {
	network line 'hummingbird.secret_period="1s"'
	serve bob
	start_reserved_flow

	# Each round's reservations start in a new period, so their keys come from a new secret.
	others=0
	for round in 1 2 3; do
		eventually next_second_has_come "$(date +%s)"
		reserve "round$round"
		send alice bob "${reserved[@]}" --rate 5mbit --time 200ms >round.json
		holds round.json '.sent > 0 and .received == .sent'
		others=$((others + $(jq .sent round.json)))
	done
	reserved_flow_was_whole "$others"
}

@test "a router that rotates refuses a key made from the fixed secret" {
	network line 'hummingbird.secret_period="1s"'
	serve bob
	config=$(fulmar lab config core)
	grep -v secret_period "$config" >"${config%/*}/fixed.toml"
	fulmar grant --config "${config%/*}/fixed.toml" --ingress 1 --egress 2 --bandwidth 10mbit --duration 1m --out fixed.res

	send alice bob --reservation fixed.res --rate 5mbit --time 200ms >flow.json
	holds flow.json ".sent > 0 and .received == 0 and .sent == $(counted core bad_mac)"
}

@test "no packet is lost when the agents are killed and started again" {
	network line
	serve bob
	start_reserved_flow

	for router in "${routers[@]}"; do fulmar lab stop --kill "$router"; done
	run ! router_status core
	packets_reach bob
	for router in "${routers[@]}"; do fulmar lab start "$router"; done

	reserved_flow_was_whole
}

@test "no packet is lost when an agent is restarted again and again" {
	network line
	serve bob
	start_reserved_flow

	for _ in 1 2 3; do
		fulmar lab stop core
		fulmar lab start core
	done

	reserved_flow_was_whole
}

@test "it is the pinned program that forwards: once it is detached, nothing arrives" {
	network line
	serve bob
	fulmar lab stop core
	send alice bob --time 200ms >flow.json
	holds flow.json '.sent > 0 and .received == .sent'

	on core fulmar detach --config "$(fulmar lab config core)"
	run -1 send alice bob --time 200ms
	[[ $output == *"no report came"* ]]
}
