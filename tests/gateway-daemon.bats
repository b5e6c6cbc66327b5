#!/usr/bin/env bats
# Gateways between organisations: paths from upstream's daemon, and reservations that each AS has granted.
# shellcheck disable=SC2154 # upstream.bash sets variables.

bats_require_minimum_version 1.5.0
load helpers
load ip
load upstream

teardown() { lab_teardown; }

setup() {
	lab_setup
	network line
	mkdir alice bob
}

# start_gateway HOST SITE PEER PEER_SITE: site N is 192.168.N.0/24, and all that it sends is reserved.
# With $with_drkey set, it has keys from its daemon.
start_gateway() {
	cat >"$1.toml" <<-END
		agent = { state_dir = "$PWD/$1.state", runtime_dir = "$PWD/$1.run" }
		[gateway]
		listen = "$(fulmar lab address "$1" --port 30256)"
		addresses = ["192.168.$2.1/32"]
		prefixes = ["192.168.$2.0/24"]
		daemon = "$(daemon_address "$1")"
		reservations = "$PWD/$1"
		[gateway.peers.$3]
		address = "$(fulmar lab address "$3" --port 30256)"
		prefixes = ["192.168.$4.0/24"]
		reserve = [{}]
	END
	[[ ! ${with_drkey:-} ]] || cat >>"$1.toml" <<-END
		[keys]
		as = "$(scion_address "$1" | cut -d , -f 1)"
		daemon = "$(daemon_address "$1")"
	END
	background "$1" "$1.log" fulmar run --config "$1.toml"
}

start_gateways() {
	start_gateway alice 1 bob 2
	start_gateway bob 2 alice 1
}

# grant_all NAME BANDWIDTH [OPTION]...: in every AS and both directions, into the gateways' folders.
grant_all() {
	local hop host router ingress egress
	for hop in alice:{a:0:1,core:1:2,b:1:0} bob:{b:0:1,core:2:1,a:1:0}; do
		IFS=: read -r host router ingress egress <<<"$hop"
		grant "$router" "$ingress" "$egress" "$2" "$host/$1-$router.json" "${@:3}"
	done
}

peer_status() { on "$1" fulmar status --config "$1.toml" --json | jq '.gateway.peers[0]'; }

# both_are CONDITION: it holds for each gateway's peer.
both_are() { peer_status alice | holds /dev/stdin "$1" && peer_status bob | holds /dev/stdin "$1"; }

# The first path takes some rounds of beaconing.
await_both() { patience=60 eventually both_are "$1"; }

pings_return() { ping_count=20 pings alice 192.168.2.1 -W 5; }

@test "gateways that start before the daemons carry reserved pings" {
	grant_all first 2mbit
	start_gateways
	eventually grep 'SCION daemon at .* Connection refused' alice.log
	both_are '.state == "unreachable" and .path == null and .authentication == "off"'
	grep "can forge the peer's packets" alice.log
	echo 'authentication = "required"' | cat alice.toml - >keyless.toml
	run -2 fulmar check --config keyless.toml
	[[ $output == *"gateway.peers.bob.authentication: it needs keys"* ]]

	start_services
	await_both '.state == "reserved" and .reserved_bps == 2016000'
	pings_return
	both_are '.sent == {reserved: 20, best_effort: 0, excess: 0}'
	peer_status alice | holds /dev/stdin '.path == "1-ff00:0:111#0>1 1-ff00:0:110#1>2 1-ff00:0:112#1>0"'
	for router in a core b; do (($(counted $router reserved) >= 40)); done
}

@test "with keys from upstream's daemons they authenticate, and a new grant takes over with no ping lost" {
	with_drkey=1
	start_services
	grant_all first 2mbit
	start_gateways
	await_both '.state == "reserved"'

	background alice ping.log ping -i 0.02 192.168.2.1
	eventually grep icmp_seq ping.log
	grant_all second 4mbit --duration 20m
	eventually both_are '.reserved_bps == 4032000'
	rm {alice,bob}/first-*.json
	last=$(($(peer_status alice | jq .sent.reserved) + 100))
	eventually grep "icmp_seq=$last " ping.log

	diff <(seq "$last") <(grep -Po 'bytes from.* icmp_seq=\K\d+' ping.log | sort -n | head -n "$last")
	both_are '.state == "reserved" and .renewals > 0 and .sent.best_effort == 0'
	both_are '.authentication == "required" and .unverified == 0'
}

@test "with upstream's router in one AS, the gateways fall back and name it" {
	start_services
	use_upstream core
	grant_all first 2mbit
	start_gateways

	await_both '.state == "fallback" and .vanishes_at == "1-ff00:0:110"'
	pings_return
	both_are '.sent.reserved == 0 and .sent.best_effort == 20'
	eventually grep 'reserved packets vanish at 1-ff00:0:110' alice.log
}
