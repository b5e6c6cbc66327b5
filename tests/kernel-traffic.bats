#!/usr/bin/env bats
# What the kernel itself sends or routes into a rated link is admitted as best effort. These tests count packets.
# shellcheck disable=SC2154 # helpers.bash and scenarios.bash set variables.

bats_require_minimum_version 1.5.0
load helpers
load scenarios
load ip

setup() { lab_setup; }
teardown() { lab_teardown; }

# 40 Mbit/s from transit to site, with plain IP routed across it.
plain_link() {
	bottleneck 40mbit
	route_across_bottleneck
	victim=$(fulmar lab address victim)
}

queue_drops() { fulmar lab queue 'transit#2' --json | jq .drops; }
kernel_refused() { link_status transit 2 | jq .sent.kernel_refused; }

# udp_flood NODE: four times the link's rate, until the lab ends. Returns once it is arriving.
udp_flood() {
	iperf_server victim
	background "$1" flood.log nice -n -10 iperf3 --client "$victim" --udp --bitrate 160M --length 1200 --time 60
	eventually has_more_than victim 1000
}

reserved_flow() { flow_until "$at_rate" --reservation alice.res >reserved.json; }

is_protected() {
	local before
	before=$(kernel_refused)
	reserved_flow
	holds reserved.json '.received == .sent and .queue_drops == 0'
	# More than the link's rate was turned away meanwhile.
	link_is transit 2 ".sent.kernel_refused - $before > 4 * $(jq .sent reserved.json)"
}

is_ruined_without_the_filter() {
	configure transit links.2 kernel_traffic false
	fulmar lab reload transit
	reserved_flow
	holds reserved.json '.last | .loss >= 0.03 and .queue_drops > 0'
}

# filters: those on the limited link's egress, one on each line as `PRIORITY KIND PROGRAM`.
filters() {
	on transit tc -json filter show dev ext2 egress |
		jq --raw-output '.[] | select(.options | .prog or .match) | "\(.pref) \(.kind) \(.options.prog.id // "-")"'
}

has_our_filter() { [[ $(filters | grep -c ' bpf ') == 1 ]] || fail "filters: $(filters)"; }

has_only() { [[ $(filters) == "$1" ]] || fail "filters: $(filters)"; }

@test "a flood that the kernel routes costs a reserved flow nothing, unless kernel_traffic is off" {
	plain_link
	udp_flood mallory
	is_protected
	is_ruined_without_the_filter
}

@test "a flood that the kernel sends costs a reserved flow nothing, unless kernel_traffic is off" {
	plain_link
	udp_flood transit
	is_protected
	is_ruined_without_the_filter
}

@test "ARP is answered under a flood that costs ping its answers" {
	plain_link
	udp_flood mallory
	transit=$(address_on transit ext2)

	# Requests come from the quiet side, so each answer must get into the flooded direction.
	on site sh -ec "for _ in \$(seq 50); do arping -q -f -c 1 -I ext1 $transit; done"
	run on site ping -n -q -c 100 -i 0.0037 -W 0.1 "$transit"
	[[ $output == *"100 packets transmitted"* && $output != *" 100 received"* ]]
}

@test "the filter outlives a killed agent, and the next agent replaces it" {
	plain_link
	udp_flood mallory
	has_our_filter
	first=$(filters)

	fulmar lab stop --kill transit
	reserved_flow
	holds reserved.json '.received == .sent and .queue_drops == 0'

	fulmar lab start transit
	has_our_filter
	[[ $(filters) != "$first" ]]
	is_protected
	(($(queue_drops) == 0))
}

@test "a reload without the rate and detach remove the filter, and leave another's alone" {
	plain_link
	# It sends a copy of every packet to a device that counts them.
	on transit ip link add copies up type veth peer name sink
	on transit ip link set sink up
	on transit tc filter add dev ext2 egress pref 10 protocol ip u32 match ip dst "$victim" \
		action mirred egress mirror dev copies
	theirs=$(filters | grep -v ' bpf ')
	[[ $theirs ]]
	pings mallory "$victim"
	on transit tc -json -statistics filter show dev ext2 egress |
		holds /dev/stdin '[.[].options.actions[]?.stats.packets] == [5]'

	config=$(fulmar lab config transit)
	cp "$config" rated.toml
	sed -i '/^\[links.2\]/,/^\[/ { /^rate = /d }' "$config"
	fulmar lab reload transit
	has_only "$theirs"

	cp rated.toml "$config"
	fulmar lab reload transit
	has_our_filter
	fulmar lab stop transit
	has_our_filter
	on transit fulmar detach --config "$config"
	has_only "$theirs"
	pings mallory "$victim"
}

# Mallory floods an address in transit's AS that transit's kernel routes out by the limited link.
flood_a_false_local_host() {
	on transit ip route add 10.9.9.9 via "$(address_on site ext1)"
	background mallory flood.log "${ahead[@]}" nice -n -10 fulmar perf client 1-ff00:0:110,10.9.9.9:31000 \
		--path "$(fulmar lab path mallory transit)" --rate 160mbit --size 1200 --time 1m
	eventually link_is transit 3 '.received > 2000'
}

@test "SCION for a local host that is routed out by a rated link does not get round its admission" {
	plain_link
	flood_a_false_local_host

	flow_until "$in_a_flood" --reservation alice.res >reserved.json
	holds reserved.json '.received == .sent and .queue_drops == 0'
	link_is transit 2 '.sent.kernel > 100'
	is_ruined_without_the_filter
}
