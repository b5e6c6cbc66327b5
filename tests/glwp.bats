#!/usr/bin/env bats
# Guarantees between real routers and services, on tests/networks/guarantees.toml.
# shellcheck disable=SC2016

bats_require_minimum_version 1.5.0
load helpers
load ip

setup() { lab_setup; }
teardown() { lab_teardown; }

# The routers on Alice's path.
path_routers=(office west east transit site)

guarantees() {
	local engine=${FULMAR_ENGINE:-xdp}
	FULMAR_ENGINE=xdp network guarantees "engines.transit=\"$engine\"" "$@"
}

# discover FROM TO [OPTION]...
discover() { on "$1" fulmar glwp discover --path "$(fulmar lab path "$1" "$2")" --timeout 20s "${@:3}"; }

# gets FROM TO BPS
gets() { discover "$1" "$2" --json | holds /dev/stdin ".guarantee_bps == $3"; }

# glwp_is ROUTER CONDITION
glwp_is() { router_status "$1" | holds /dev/stdin ".glwp | $2"; }

flood() {
	start_sending mallory victim --rate 100mbit --size 1200 --time 1m >/dev/null
	disown
	eventually link_is transit 2 '.sent.refused > 1000'
}

# A second of Alice's whole guarantee arrives, with priority in every router.
is_guaranteed() {
	local router before=()
	for router in "${path_routers[@]}"; do before+=("$(counted "$router" guaranteed)"); done
	send alice bob --guarantee --size 200 --time 1s >flow.json
	holds flow.json '.sent > 20 and .received == .sent'
	for router in "${path_routers[@]}"; do
		(($(counted "$router" guaranteed) - before[0] >= $(jq .sent flow.json))) || fail "$router gave no priority" || return
		before=("${before[@]:1}")
	done
}

@test "the demo holds a guarantee across four ASes through a flood that ruins the same flow without it" {
	flood_demo glwp
	holds demo.json '.ok and .ases == 4 and .guaranteed.sent > 100 and .guaranteed.loss < 0.001 and .unprotected.loss >= 0.03'
	holds demo.json '.guaranteed | .load >= 3 and (.others | length == 2 and min >= 0.9)'
	grep -q 'limits the path' story.txt
}

@test "allocation is exact, and refuses what no matrix can give" {
	allocation() { fulmar glwp allocation <<<"$1"; }
	[[ $(allocation '[{"div": 100, "m": 40, "con": 80}, {"div": 200, "m": 50, "con": 100}, {"div": 60, "m": 30, "con": 90}]') == 5 ]]
	[[ $(allocation $'\xef\xbb\xbf[{"div": 18446744073709551615, "m": 18446744073709551614, "con": 18446744073709551615}]\r') == 18446744073709551614 ]]
	run -2 allocation '[{"div": 9, "m": 9, "con": 9}, {"div": 1, "m": 2, "con": 3}]'
	[[ $output == *'hop 2: m is larger'* ]]
	for input in '[]' '' '[{"div": 1, "m": -1, "con": 1}]' '[{"div": 1, "m": 0.5, "con": 1}]' '[{"div": 1, "con": 1}]'; do
		run -2 allocation "$input"
	done
	run -2 fulmar glwp allocation </dev/zero
	[[ $output == *limit* ]]
}

@test "a guarantee is discovered through a flood and holds in it, and a forged one earns nothing" {
	guarantees
	serve bob victim
	flood
	discover alice bob --json >found.json
	holds found.json '.guarantee_bps == 333000 and (.hops | map(.limits)) == [false, false, true, false]'
	[[ $(jq '.hops | map(.values)' found.json | fulmar glwp allocation) == 333333 ]]
	is_guaranteed

	# The right format and a fresh time, without the keys.
	forged=$(printf '110dfe34474c5731%016x%08x%08x%016x%048d' 1 100000 $((EPOCHSECONDS + 600)) $(((EPOCHSECONDS + 2) * 10 ** 9)) 0)
	send alice bob --hop-by-hop "$forged" --rate 333kbit --size 200 --time 1s >forged.json
	holds forged.json '.loss >= 0.03'
	(($(counted transit glwp_forged) > 0))
}

@test "hosts share their AS's guarantee, what exceeds it is best effort, and no router blames the source" {
	guarantees
	serve bob
	gets alice bob 333000
	start_sending carol bob --guarantee --overuse --rate 1mbit --size 200 --time 5s >carol.json
	send alice bob --guarantee --overuse --rate 1mbit --size 700 --time 5s >alice.json
	wait $!
	glwp_is office '.packets | .stamped > 200 and .over_guarantee > .stamped'
	for router in "${path_routers[@]}"; do
		router_status "$router" | holds /dev/stdin '.glwp.blocked == [] and .reasons.guaranteed > 200 and .reasons.glwp_overuse == null'
	done

	configure office glwp hosts "[\"$(fulmar lab address carol)/32\"]"
	fulmar lab reload office
	gets carol bob 333000
	run -1 discover alice bob
	[[ $output == *declines* ]]
}

@test "a restart of every agent loses no guarantee, and its keys are closed to other users" {
	guarantees
	serve bob
	expiry=$(discover alice bob --json | jq .expiry)
	eventually grep -q "\"keys\"" "$FULMAR_LAB"/*/*/*/glwp-guarantees-1-ff00_0_111.json
	[[ -z $(find "$FULMAR_LAB" -name 'glwp-*.json' -perm /077) ]]
	for router in "${path_routers[@]}"; do restart "$router" --kill; done
	for router in "${path_routers[@]}"; do eventually links_are_up "$router"; done

	[[ $(discover alice bob --json | jq .expiry) == "$expiry" ]]
	is_guaranteed
	glwp_is office '.messages.obtained == 0'
}

@test "a bad matrix is refused by its cell and the old one stays; a spreadsheet's takes over as old guarantees end" {
	guarantees 'lifetime="10s"'
	serve bob
	gets alice bob 333000
	config=$(fulmar lab config transit) matrix=$(as_dir transit)/matrix.csv
	fulmar glwp matrix --config "$config" >default.csv
	configure transit glwp matrix '"matrix.csv"'

	for fault in '3s/666666/-666666/ D3*negative' '3s/,[0-9]*$// E3*cells' '3s/666666/2000000/ D3*room for 2 Mbit/s'; do
		sed "${fault%% *}" default.csv >"$matrix"
		run -2 fulmar check --config "$config"
		[[ $output == *"matrix.csv: cell "${fault#* }* ]]
		run -2 on transit fulmar reload --config "$config"
		glwp_is transit '.switch == null and (.matrix_waits | not)'
	done
	is_guaranteed

	printf '%s\r\n' 'Transit, 2027;;;;' 'Mbit/s;0;1;2;3' '0;;1;0,25;1' '1;1;;1,5;1' '2;0,25;1,5;;0,25' '3;1;1;0,25;' >"$matrix"
	fulmar lab reload transit
	glwp_is transit '.switch != null'
	patience=40 eventually gets alice bob 750000
	is_guaranteed
	for router in west transit site; do glwp_is $router '.messages.inconsistent == 0'; done
}

@test "guarantees and reservations together never exceed nine tenths of a link, also while one gives way to the other" {
	guarantees
	config=$(fulmar lab config transit)
	gets alice bob 333000
	configure transit links.2 reservable 0.9
	run -2 fulmar check --config "$config"
	[[ $output == *'links.2.reservable it exceeds 0.9'* ]]

	# The old guarantees live for a day yet.
	configure transit glwp share 0.0
	fulmar lab reload transit
	eventually grep -q '"next": \[' "$FULMAR_LAB"/*/*/*/glwp-matrices-1-ff00_0_110.json
	run -1 grant transit 1 2 17mbit large.res
	[[ $output == *'of 16.000002 Mbit/s reservable'* ]]

	configure site glwp share 0.0
	configure site links.1 reservable 0.9
	fulmar lab stop site
	rm "$FULMAR_LAB"/*/*/*/glwp-matrices-1-ff00_0_112.json
	grant site 1 0 17mbit large.res
	configure site glwp share 0.1
	configure site links.1 reservable 0.8
	fulmar lab start site
	glwp_is site "(.switch | fromdate) > $EPOCHSECONDS + 500"
}

@test "a path that leads through an AS without GLWP, and a service that is not there, are named" {
	guarantees
	sed -i '/^\[glwp\.neighbours\]/,/^\[/ { /^2 = /d }' "$(fulmar lab config transit)"
	fulmar lab reload transit
	run -1 discover alice bob
	[[ $output == *'1-ff00:0:110 from interface 1 to 2 refuses, because it gives no guarantees'* ]]
	run -1 on alice fulmar glwp discover --path "$(fulmar lab path alice bob)" --service "$(fulmar lab address carol):30271" --timeout 200ms
	[[ $output == *'no GLWP service answers'* ]]
}

@test "a gateway that cannot buy falls back to the guarantee, and its pings get through a flood" {
	more_network='
		[gateway.alice]
		prefixes = ["192.168.1.0/24"]
		settings.gateway.budget.amount = "10 SUI"
		settings.gateway.peers.bob = { reserve = [{ dscp = 46 }], buy = { bandwidth = "1mbit", lease = "1m", max_price = "1 SUI" } }
		[gateway.bob]
		prefixes = ["192.168.2.0/24"]
		settings.gateway.peers.alice.reserve = [{}]' guarantees
	serve victim
	peer_is() { router_status "$1" | holds /dev/stdin ".gateway.peers[0] | $2"; }
	patience=40 eventually peer_is alice '.state == "guaranteed" and .guaranteed_bps == 333000 and .buying.trouble != null'
	patience=40 eventually peer_is bob '.state == "guaranteed"'
	# A packet of the device's full size leaves room for the stamp.
	pings alice 192.168.2.1 -Q 0xb8 -M 'do' -s $(($(router_status alice | jq .gateway.mtu) - 28))

	flood
	run -0 on alice ping -n -c 50 -i 0.03 -w 20 -Q 0xb8 192.168.2.1
	[[ $(grep -cE 'icmp_seq=([1-4]?[0-9]|50) ttl' <<<"$output") == 50 ]]
	run on alice ping -n -q -c 100 -i 0.01 -W 0.5 192.168.2.1
	[[ $output == *'100 packets transmitted'* && $output != *' 100 received'* ]]
}
