#!/usr/bin/env bats
# What the agent sends itself: SCMP errors, within their limit and at nobody's expense, and packets that XDP could not.

bats_require_minimum_version 1.5.0
load helpers
load upstream

setup() { lab_setup; }
teardown() { lab_teardown; }

# start_error_flood RATE: mallory sends small packets with a wrong key, and transit owes an error for each. The flood
# ends with the lab, or after a minute.
start_error_flood() {
	serve victim
	grant transit 3 2 1mbit granted.res
	jq '.key = "000102030405060708090a0b0c0d0e0f"' granted.res >wrong.res
	start_sending mallory victim --reservation wrong.res --overuse --rate "$1" --size 100 --time 1m >/dev/null
	disown
	eventually link_is transit 3 '.reasons.bad_mac > 5000'
}

# The answers are counted by mallory's kernel. Mapped files are left out of the memory: they include the queues from
# XDP, whose size is fixed and whose pages count as they are first touched.
reading() {
	jq --null-input "{time: $(date +%s.%N), earned: $(counted transit bad_mac), answers: $(arrivals mallory),
		memory_kb: $(awk '/^RssAnon/ { print $2 }' "/proc/$(<"$FULMAR_LAB/run/transit.pid")/status")}"
}

# meanwhile FILE COMMAND...: writes by how much the readings grew while it ran.
meanwhile() {
	local before
	before=$(reading)
	"${@:2}"
	jq --null-input --argjson a "$before" --argjson b "$(reading)" '$b | with_entries(.value -= $a[.key]) | .time = now - $a.time' >"$1"
}

# answered_at FILE RATE: the flood earned far more errors than that a second, and got about as many.
answered_at() { holds "$1" "(.time * $2) as \$limit | .earned > 3 * \$limit and .answers < 1.2 * \$limit and .answers > 0.3 * \$limit"; }

# A thread's receive buffers count only once a full batch has touched them, so some growth is allowed, but far less than
# keeping the packets would take.
memory_was_flat() { holds "$1" '.memory_kb < 2048 and .earned * 200 > 2 * 2048 * 1024'; }

# withstands_flood ENGINE
withstands_flood() {
	network bottleneck "engines.transit=\"$1\""
	serve bob
	grant transit 1 2 10mbit alice.res
	local transit_changes botnet_changes
	transit_changes=$(bfd_changes transit) botnet_changes=$(bfd_changes botnet)
	start_error_flood 60mbit

	meanwhile flood.json send alice bob --reservation alice.res --rate 5mbit --time 4s >reserved.json

	never_flapped transit "$transit_changes"
	never_flapped botnet "$botnet_changes"
	holds reserved.json ".received == .sent and .sent == $(counted transit reserved)"
	answered_at flood.json 1000
	memory_was_flat flood.json
}

@test "a flood that earns errors flaps no link, costs a reserved flow nothing and takes no memory, in XDP" {
	withstands_flood xdp
}

@test "the same on the socket engine" {
	withstands_flood socket
}

@test "it is router.scmp_rate that holds the answers back" {
	network bottleneck
	configure transit router scmp_rate 100
	fulmar lab reload transit
	start_error_flood 60mbit
	meanwhile low.json sleep 2
	answered_at low.json 100

	configure transit router scmp_rate 100000
	fulmar lab reload transit
	meanwhile high.json sleep 3
	holds high.json '.answers > 2000 * .time'
	memory_was_flat high.json
}

relayed() { link_status b 0 | jq .sent.relayed; }

@test "a host whose neighbour entry is missing loses no packet, and is then served by XDP" {
	for underlay in ipv4 ipv6; do
		network line "underlay=\"$underlay\""
		serve bob
		[[ -z $(on b ip neighbour show "$(fulmar lab address bob)") ]]
		start_steady_flow
		first=$(relayed)
		((first > 0))

		on b ip neighbour flush dev int0
		steady_flow_was_whole
		holds steady.json "$(relayed) < .sent / 2"
		fulmar lab down
	done
}

# checksums COUNT [FILTER]: tcpdump's judgement of the UDP checksums of the next packets that reach `a` from the core.
checksums() {
	on a timeout 20 tcpdump -i ext1 -Q in -n -vv -c "$1" "udp ${2:+and $2}" 2>/dev/null |
		grep -Eo 'udp sum ok|bad udp cksum|no cksum' | sort -u
}

# own_checksums_are_valid UNDERLAY STANDBY: the second is what tcpdump says of the BFD packets that XDP sends.
own_checksums_are_valid() {
	network line "underlay=\"$1\""
	use_upstream a
	eventually links_are_up core
	on core ethtool --json --show-features ext1 | holds /dev/stdin '.[0]["tx-checksumming"].active'

	# A veth never finishes a checksum that was left to it, so here the wire does what a NIC would.
	[[ $(checksums 2) == "bad udp cksum" ]]
	on wire.core.1 ethtool --features end1 tx off >/dev/null
	[[ $(checksums 2) == "udp sum ok" ]]

	# The errors about that link are the only long packets in this direction.
	on core ip link set dev ext2 down
	start_sending alice bob --size 333 --time 20s >/dev/null
	flow=$!
	[[ $(checksums 5 'greater 400') == "udp sum ok" ]]
	kill $flow

	changes=$(upstream_bfd_changes a)
	fulmar lab stop core
	[[ $(checksums 6 'less 400') == "$2" ]]
	[[ $(upstream_bfd_changes a) == "$changes" ]]
}

@test "BFD and SCMP leave with valid checksums over IPv4, with offloads on" {
	own_checksums_are_valid ipv4 "no cksum"
}

@test "BFD and SCMP leave with valid checksums over IPv6, with offloads on" {
	own_checksums_are_valid ipv6 "udp sum ok"
}
