#!/usr/bin/env bats
# A link of the overlay between two gateways.
# shellcheck disable=SC2154

load helpers
load overlay

setup() { lab_setup; }
teardown() { lab_teardown; }

# The share of 2 Mbit/s from alice that reaches bob before it expires.
arriving() {
	rm -f counted
	background bob counted fulmar overlay perf alice --receive --time 10s --json --config bob.toml
	eventually grep -q Listening counted
	on alice fulmar overlay perf bob --size 1000 --rate 2mbit --time 4s --json --config alice.toml >sent.json
	eventually grep -q messages counted && grep messages counted | jq ".messages / $(jq .messages sent.json)"
}

# relays PORT
relays() {
	local node
	relay_port=$1 sign_topology "$1" "alice=192.168.1.1 bob=192.168.2.1" alice-bob:10:4mbit
	for node in alice bob; do
		printf '%s\n' "$(relay_table $node)" '[agent]' "state_dir = '$node.$1'" "runtime_dir = '$node.$1'" >$node.toml
		background $node $node.log fulmar run --config $node.toml
	done
	eventually on alice fulmar overlay ping bob --reliable --count 1 --timeout 500ms --config alice.toml
}

@test "during a flood, a link on a reservation keeps its rate, and one beside it does not" {
	more_network='
		[gateway.alice]
		prefixes = ["192.168.1.0/24"]
		[gateway.bob]
		prefixes = ["192.168.2.0/24"]
		[[reservation]]
		between = ["alice", "bob"]
		bandwidth = "5mbit"
		packet_size = 1200
		rules = [{ protocol = "udp", ports = "30280" }]' network bottleneck 'rate="10mbit"'
	serve victim
	relays 30281 && mv alice.toml plain-alice.toml && mv bob.toml plain-bob.toml
	relays 30280
	start_sending mallory victim --rate 100mbit --size 1200 --time 1m >/dev/null
	disown
	eventually link_is transit 2 '.sent.refused > 1000'
	arriving | holds /dev/stdin '. == 1'
	mv plain-alice.toml alice.toml && mv plain-bob.toml bob.toml
	arriving | holds /dev/stdin '. < 0.8'
}
