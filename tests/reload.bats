#!/usr/bin/env bats
# SIGHUP changes what the files changed and disturbs nothing else, or else it changes nothing at all.
# shellcheck disable=SC2154 # upstream.bash sets variables.

bats_require_minimum_version 1.5.0
load helpers
load upstream

setup() { lab_setup; }
teardown() { lab_teardown; }

# Where core1's link to c stands in the topology.
link3='.border_routers.core1.interfaces["3"]'

save_files() { mkdir -p "$1" && cp -r "$(as_dir core1)"/{topology.json,core1.toml,keys} "$1"; }
restore_files() { cp -r "$1"/* "$(as_dir core1)"; }

remove_link3() {
	edit_topology core1 "del($link3)"
	sed -i '/^\[links.3\]/,/^$/d' "$(fulmar lab config core1)"
	fulmar lab reload core1
}

has_program() { on core1 ip -json link show dev "$1" | holds /dev/stdin '.[0].xdp.prog'; }

listens_on() { [[ $(on core1 ss --no-header --udp --all "src $1") ]]; }

# links_change ENGINE
links_change() {
	network star "engines.core1=\"$1\""
	serve bob carol
	save_files whole
	a_changes=$(bfd_changes a) core2_changes=$(bfd_changes core2)
	start_steady_flow

	remove_link3
	router_status core1 | holds /dev/stdin 'all(.links[]; .interface != 3)'
	run ! has_program ext3
	start_sending alice carol --time 200ms >/dev/null 2>&1
	eventually link_is core1 1 '.reasons.unknown_egress > 0'
	run ! listens_on 10.1.3.1:50000

	restore_files whole
	fulmar lab reload core1
	eventually links_are_up core1 c
	delivers alice carol
	[[ $1 == socket ]] || has_program ext3

	edit_topology core1 "$link3.underlay.local = \"10.1.3.1:50003\""
	edit_topology c '.border_routers.c.interfaces["1"].underlay.remote = "10.1.3.1:50003"'
	fulmar lab reload core1
	fulmar lab reload c
	eventually links_are_up core1 c
	link_is core1 3 '.local == "10.1.3.1:50003"'
	eventually delivers alice carol

	steady_flow_was_whole
	never_flapped a "$a_changes"
	never_flapped core2 "$core2_changes"
}

@test "a link is removed, added and moved beside a steady flow, in XDP" {
	links_change xdp
}

@test "a link is removed, added and moved beside a steady flow, on the socket engine" {
	links_change socket
}

@test "a link's rate is lowered and raised under a reserved flow" {
	network line
	serve bob
	grant core 1 2 2mbit core.res
	start_steady_flow --reservation core.res
	delivers alice bob

	configure core links.2 rate '"3mbit"'
	fulmar lab reload core
	send alice bob --rate 5mbit --time 500ms >flow.json
	holds flow.json '.loss > 0.4'

	configure core links.2 rate '"100mbit"'
	fulmar lab reload core
	delivers alice bob

	steady_flow_was_whole
	holds steady.json ".sent == $(counted core reserved)"
}

# gets_beacons PORT: the core's control service asks for b's, and the question reaches that port of bob.
gets_beacons() { on bob timeout 20 tcpdump -i eth0 -n -c 1 "udp dst port $1" >/dev/null 2>&1; }

@test "a service address is added, changed and removed beside a steady flow" {
	network line
	serve bob
	start_steady_flow

	start_services
	gets_beacons "$control_port"

	edit_topology b "$with_control_service" --arg address "$(fulmar lab address bob):30999"
	fulmar lab reload b
	gets_beacons 30999

	edit_topology b 'del(.control_service, .discovery_service)'
	fulmar lab reload b
	finds_no_service() { router_status b | holds /dev/stdin '.slow_path.no_host > 0'; }
	eventually finds_no_service

	steady_flow_was_whole
}

# What a reload could change, as the agent and the kernel see it.
state() {
	router_status core1 | jq '.devices, .reloads.done, (.links[] | {interface, local, remote, rate, up, bfd_changes})'
	on core1 ip -json link show | jq '.[] | [.ifname, .xdp.prog.id]'
	on core1 ss --no-header --udp --all --numeric | awk '{ print $4 }' | sort
	find "$FULMAR_LAB/bpf" | sort
}

# refused CAUSE: with the files as they now are, and a valid change on top that must not take effect either.
refused() {
	local before
	configure core1 links.1 rate '"64kbit"'
	cp "$(fulmar lab config core1)" broken.toml
	cp good/core1.toml "$(fulmar lab config core1)"
	before=$(state)
	cp broken.toml "$(fulmar lab config core1)"

	fulmar lab reload core1 2>refusal && fail "it was taken"
	[[ $(<refusal) == *"refused the reload"*$1* ]] || fail "$(<refusal)"
	restore_files good
	diff <(echo "$before") <(state)
}

@test "an invalid reload changes nothing and says why" {
	network star
	serve bob
	save_files whole
	remove_link3
	save_files good
	start_steady_flow

	echo 'not = [toml' >>"$(fulmar lab config core1)"
	refused 'core1.toml*line'

	configure core1 hummingbird freshnes '"1s"'
	refused 'freshnes'

	edit_topology core1 '.border_routers.core1.interfaces["1"].link_to = "cousin"'
	refused 'topology.json*cousin'

	echo 'not base64' >"$(as_dir core1)/keys/master0.key"
	refused 'master0.key'

	restore_files whole
	edit_topology core1 "$link3.underlay.local = \"10.1.3.9:50000\""
	refused '10.1.3.9'

	background core1 squatter.log fulmar perf server --listen 1-ff00:0:110,10.1.3.1:50003 --time 1m
	eventually listens_on 10.1.3.1:50003
	restore_files whole
	edit_topology core1 "$link3.underlay.local = \"10.1.3.1:50003\""
	refused '10.1.3.1:50003*in use'

	# shellcheck disable=SC2154 # helpers.bash sets it.
	on core1 "${own_bpffs[@]}" \
		ip link set dev ext3 xdpdrv object "$BATS_TEST_DIRNAME/../build/fulmar.bpf.o" section xdp.frags
	restore_files whole
	refused 'ext3*XDP program'

	steady_flow_was_whole
	[[ $(fulmar lab log core1 | grep --count 'reload refused') == 7 ]]

	on core1 ip link set dev ext3 xdpdrv off
	restore_files whole
	fulmar lab reload core1
	eventually links_are_up core1 c
}

routers=(a core b)

# Leaves in next/ the keys and paths of another lab on the same addresses: what beaconing would give after a key change.
line_with_next_keys() {
	network line
	mkdir next
	cp -r "$FULMAR_LAB/as" next
	cp "$(fulmar lab path alice bob)" next/path.json
	fulmar lab down
	network line
	serve bob
	grant core 1 2 10mbit old.res
}

# has_priority RESERVATION
has_priority() {
	local before
	before=$(counted core reserved)
	delivers alice bob --reservation "$1"
	holds flow.json ".sent == $(counted core reserved) - $before"
}

# is_refused_at ROUTER [OPTION]...: it finds a flow's MACs wrong.
is_refused_at() {
	local before
	before=$(counted "$1" bad_mac)
	start_sending alice bob --rate 5mbit --time 200ms "${@:2}" >/dev/null 2>&1
	finds_more() { (($(counted "$1" bad_mac) > before + 50)); }
	eventually finds_more "$1"
	kill $! 2>/dev/null || true
}

@test "during a master-key change, old and new paths and reservations work, also after a restart" {
	line_with_next_keys
	path_file=next/path.json is_refused_at a
	start_steady_flow

	for router in "${routers[@]}"; do
		keys=$(as_dir "$router")/keys
		mv "$keys/master0.key" "$keys/master1.key"
		cp "next/as/$router/keys/master0.key" "$keys"
		fulmar lab reload "$router"
	done
	grant core 1 2 10mbit new.res

	all_work() {
		for reservation in old.res new.res; do
			has_priority $reservation
			path_file=next/path.json has_priority $reservation
		done
	}
	all_work
	steady_flow_was_whole

	for router in "${routers[@]}"; do restart "$router"; done
	all_work
}

@test "a master key that is replaced outright is refused at once" {
	line_with_next_keys
	has_priority old.res

	for router in "${routers[@]}"; do
		cp "next/as/$router/keys/master0.key" "$(as_dir "$router")/keys"
		fulmar lab reload "$router"
	done
	grant core 1 2 10mbit new.res

	is_refused_at a
	path_file=next/path.json is_refused_at core --reservation old.res
	path_file=next/path.json has_priority new.res
}
