#!/usr/bin/env bats
# Real packets cross real routers, with the devices' default offloads, on every kind of path and underlay.

bats_require_minimum_version 1.5.0
load helpers
load upstream

setup() { lab_setup; }
teardown() { lab_teardown; }

# carries FROM TO ROUTER:INGRESS:EGRESS... [-- OPTION...]: the path delivers a plain flow, and then one with a
# reservation from each router listed, which gives priority to all of it.
carries() {
	local from=$1 to=$2 router ingress egress reservations=() options=()
	local -A before
	shift 2
	while (($#)) && [[ $1 != -- ]]; do
		IFS=: read -r router ingress egress <<<"$1"
		grant "$router" "$ingress" "$egress" 10mbit "$from.$to.$1.res"
		reservations+=(--reservation "$from.$to.$1.res")
		before[$router]=$(counted "$router" reserved)
		shift
	done
	options=("${@:2}")

	delivers "$from" "$to" "${options[@]}"
	delivers "$from" "$to" "${options[@]}" "${reservations[@]}"
	for router in "${!before[@]}"; do
		holds flow.json ".sent == $(counted "$router" reserved) - ${before[$router]}" || fail "at $router"
	done
}

line_carries() {
	serve bob
	carries alice bob a:0:1 core:1:2 b:1:0 -- "$@"
}

# route ROUTE: prints the name of the file of the path that takes it.
route() { fulmar lab show --json | jq --exit-status --raw-output --arg route "$1" '.paths[] | select(.route == $route).file'; }

@test "IPv4, with a segment change at the core" {
	network line
	line_carries
	router_status core | holds /dev/stdin '[.devices[].mode] | unique == ["native"]'
}

@test "IPv6, whose UDP checksum the receiving kernel insists on" {
	network line 'underlay="ipv6"'
	line_carries --size 333
}

@test "generic XDP" {
	network line 'xdp.mode="generic"'
	line_carries
	router_status core | holds /dev/stdin '[.devices[].mode] | unique == ["generic"]'
}

@test "the socket engine, over IPv4 and IPv6" {
	for underlay in ipv4 ipv6; do
		network line 'engine="socket"' "underlay=\"$underlay\""
		line_carries
		router_status core | holds /dev/stdin '.engine == "socket" and .devices == []'
		fulmar lab down
	done
}

# jumbo_line [VARIABLE=VALUE]...: before Linux 6.3, only generic XDP redirects a frame of several pages.
jumbo_line() {
	local mode=native
	printf '%s\n' 6.3 "$(uname -r)" | sort --check=quiet --version-sort || mode=generic
	network line mtu=9000 "xdp.mode=\"$mode\"" "$@"
}

@test "jumbo frames over IPv4" {
	jumbo_line
	line_carries --size 8800
}

@test "jumbo frames over IPv6" {
	jumbo_line 'underlay="ipv6"'
	line_carries --size 8701
}

@test "up, core and down segments, between ISDs, through sibling routers and mixed underlays" {
	network internet
	serve bob carol

	path_file=$(route 'b 1>3 mid 1>2 west 1>1 east 2>1 c') carries bob carol b:0:1 mid2:3:1 west2:2:1 east:1:2 c:1:0
	path_file=$(route 'c 1>2 east 1>1 west 2>1 mid 3>1 b') carries carol bob c:0:1 east:2:1 west2:1:2 mid2:1:3 b:1:0
	# Both routers of an AS verify the flyover.
	for sibling in mid west; do
		[[ $(counted ${sibling}1 reserved) == "$(counted ${sibling}2 reserved)" ]]
	done
}

@test "a shortcut that changes segment between two sibling routers" {
	network internet
	serve alice bob

	carries alice bob a:0:1 mid1:2:3 b:1:0
	carries bob alice b:0:1 mid1:3:2 a:1:0
	[[ $(counted west2 best_effort) == 0 ]]
}

@test "a peering link" {
	network internet
	serve alice bob carol

	path_file=$(route 'a 1>2 mid 4>2 c') carries alice carol a:0:1 mid1:2:4 c:2:0
	path_file=$(route 'c 2>4 mid 3>1 b') carries carol bob c:0:2 mid2:4:3 b:1:0
	[[ $(counted east best_effort) == 0 ]]
}

@test "upstream's routers accept the lab's topologies, keys and paths" {
	network internet
	use_upstream west1 west2 east mid1 mid2 a b c
	serve bob carol

	for pair in alice:bob alice:carol carol:bob; do
		for file in $(fulmar lab path "${pair%:*}" "${pair#*:}" --all | cut -f 1); do
			path_file=$file eventually delivers "${pair%:*}" "${pair#*:}"
		done
	done
}

@test "ARP, ping and TCP to a router's own addresses reach its kernel" {
	network internet
	for pair in alice:a bob:b; do
		host=${pair%:*} router=${pair#*:}
		address=$(fulmar lab address "$router")
		on "$host" ip neighbour flush dev eth0
		on "$host" ping -c 1 -W 5 "$address"
		# Only the router's kernel can have sent the reset. It comes from the port on which SCION's UDP is taken.
		run -1 on "$host" env LC_ALL=C timeout 5 bash -c ": </dev/tcp/$address/30042"
		[[ $output == *"Connection refused"* ]]
	done
	on mid2 ping -c 1 -W 5 -s 4000 10.1.4.2
	on mid1 ping -c 1 -W 5 fd00:1:3::2
}

@test "a link is down while its NIC is, and forwards again afterwards" {
	network line
	serve bob
	delivers alice bob

	on wire.core.2 ip link set dev end0 down
	eventually link_is core 2 '.up == false'
	forwarded=$(counted core best_effort)
	start_sending alice bob --time 200ms >during.json
	eventually link_is core 1 '.reasons.link_down > 0'
	[[ $(counted core best_effort) == "$forwarded" ]]

	on wire.core.2 ip link set dev end0 up
	eventually link_is core 2 '.up and .resolved'
	eventually delivers alice bob
}

@test "a default route does not draw a link on to another device while its own is down" {
	network line
	on core ip route add default via "$(link_status core 1 | jq -r '.remote | split(":")[0]')"
	on core ip link set dev ext2 down
	eventually link_is core 2 '.up == false and .resolved == false'
	router_status core | holds /dev/stdin 'any(.devices[]; .name == "ext2")'
}

@test "a neighbour that changes its MAC address is found again" {
	network line
	serve bob
	delivers alice bob

	# Like a machine that takes over an address, they announce it.
	on b sysctl -q net.ipv4.conf.ext1.arp_notify=1
	on bob sysctl -q net.ipv4.conf.eth0.arp_notify=1
	on b ip link set dev ext1 address 02:00:00:00:00:0b
	on bob ip link set dev eth0 address 02:00:00:00:0b:0b

	eventually delivers alice bob
	[[ $(on core ip neighbour show dev ext2) == *02:00:00:00:00:0b* ]]
}
