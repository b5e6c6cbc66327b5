#!/usr/bin/env bats
# Upstream's control services, daemons and tools work over Fulmar as they do over upstream's router.
# shellcheck disable=SC2154 # upstream.bash sets variables.

bats_require_minimum_version 1.5.0
load helpers
load upstream

setup() { lab_setup; }
teardown() { lab_teardown; }

# tools_work NODE ADDRESS HOP...: a path comes alive, pings return on it, and a traceroute hears from each HOP, written
# as ISD-AS#INTERFACE.
tools_work() {
	local option
	await_path "$1" "$2"
	for option in --epic=false --epic --max-mtu; do
		scion "$1" ping --count 3 --interval 50ms --format json $option "$2" >ping.json
		holds ping.json '.statistics | .sent == 3 and .received == 3' || fail "with $option"
	done
	scion "$1" traceroute --format json "$2" >traceroute.json
	# shellcheck disable=SC2016 # The variable is jq's.
	holds traceroute.json '[.hops[] | "\(.isd_as)#\(.interface_id)"] | join(" ") == $hops' --arg hops "${*:3}"
}

tools_work_between_isds() {
	local there=(1-ff00:0:{111#11,110#1,110#2} 2-ff00:0:{210#3,210#4,211#14})
	local back=(2-ff00:0:{211#14,210#4,210#3} 1-ff00:0:{110#2,110#1,111#11})
	tools_work alice "$(scion_address bob)" "${there[@]}"
	tools_work bob "$(scion_address alice)" "${back[@]}"
}

@test "Fulmar is every router, in XDP across veths" {
	network two-isds
	start_services
	tools_work_between_isds

	for router in a west1 west2 east b; do
		router_status $router | holds /dev/stdin '([.devices[].mode] | unique == ["native"]) and .reasons.one_hop > 0'
	done
	# The pings really were EPIC: their last hop verified them.
	(($(counted a epic) >= 3 && $(counted b epic) >= 3))
}

@test "every other router is upstream's" {
	network two-isds
	start_services
	use_upstream a west2 b
	tools_work_between_isds
}

@test "the others are upstream's" {
	network two-isds
	start_services
	use_upstream west1 east
	tools_work_between_isds
}

# loopback_as AS ATTRIBUTES [INTERFACE:NEIGHBOUR:LINK_TO:PORT]...: writes the files that upstream's router would need for
# 1-ff00:0:AS, with the router on 127.0.AS.1 and the services on 127.0.AS.2.
loopback_as() {
	mkdir -p "$1/keys"
	for key in master0 master1; do head -c 16 /dev/urandom | base64 >"$1/keys/$key.key"; done
	jq --null-input --arg n "$1" --argjson attributes "$2" --arg address "127.0.$1.2:$control_port" '{
		isd_as: "1-ff00:0:\($n)", $attributes, mtu: 1472, dispatched_ports: "30000-32767",
		border_routers: {"br\($n)": {internal_addr: "127.0.\($n).1:30042", interfaces: $ARGS.positional | map(split(":") | {
			(.[0]): {isd_as: "1-ff00:0:\(.[1])", link_to: .[2], mtu: 1472,
				underlay: {local: "127.0.\($n).1:\(.[3])", remote: "127.0.\(.[1]).1:\(.[3])"}}}) | add}},
	} | '"$with_control_service" --args "${@:3}" >"$1/topology.json"
	echo "general = { id = \"br$1\", config_dir = \"$PWD/$1\" }" >"$1/br.toml"
}

# Three ASes on the loopback of the host `box`. The lab is only there to keep them off the machine's own.
three_ases_on_loopback() {
	printf 'version = 1\nas.spare = { isd_as = "9-9", core = true, hosts = ["box"] }\n' >network.toml
	fulmar lab up network.toml >/dev/null
	on box ip link delete dev eth0

	loopback_as 110 '["core"]' 1:111:child:50001 2:112:child:50002
	loopback_as 111 '[]' 41:110:parent:50001
	loopback_as 112 '[]' 1:110:parent:50002
	certify 110 111 112

	install -m 755 "$(command -v fulmar)" fulmar
	install -d -o 65534 tmp
	chmod -R a+rX 110 111 112
	chmod 755 .
	as_nobody=(setpriv --reuid 65534 --regid 65534 --clear-groups --no-new-privs env TMPDIR="$PWD/tmp")

	for as in 110 111 112; do run_services "$PWD/$as" 127.0.$as.2 box; done
}

unprivileged_router() { background box "$1/br.log" "${as_nobody[@]}" ./fulmar run --engine socket --config "$1/br.toml"; }

tools_work_on_loopback() {
	local_ip=127.0.111.2 tools_work box 1-ff00:0:112,127.0.112.2 1-ff00:0:{111#41,110#1,110#2,112#1}
}

@test "Fulmar is every router, on loopback and without privileges" {
	three_ases_on_loopback
	# Nor may it need to read its state folder.
	install -d -m 700 closed
	echo 'agent.state_dir = "../closed"' >>110/br.toml
	for as in 110 111 112; do unprivileged_router $as; done
	tools_work_on_loopback

	on box "${as_nobody[@]}" ./fulmar status --config 110/br.toml --json >status.json
	holds status.json '.engine == "socket" and [.links[].bfd | values] == ["up", "up"]'
}

@test "Fulmar is between two of upstream's routers, on loopback and without privileges" {
	need_upstream router
	three_ases_on_loopback
	unprivileged_router 110
	for as in 111 112; do background box $as/br.log "$upstream/router" --config $as/br.toml; done
	tools_work_on_loopback
}
