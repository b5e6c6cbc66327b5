#!/usr/bin/env bats
# A reserved flow survives a flood that ruins the same flow without its reservation. These tests count packets;
# scripts/bench-flood times the same scenarios.
# shellcheck disable=SC2154 # scenarios.bash sets variables.

load helpers
load scenarios

setup() { lab_setup; }
teardown() { lab_teardown; }

survived() { holds "$1" '.worst_loss < 0.001'; }

suffered() { holds "$1" '.last.loss >= 0.03'; }

@test "a reservation protects a flow from a flood on 100 Mbit/s" {
	fast_link

	flow_until "$in_a_flood" >unreserved.json
	suffered unreserved.json

	flow_until "$in_a_flood" --reservation alice.res >reserved.json
	survived reserved.json
	# The flood was turned away at the router, so the real queue never overflowed.
	holds reserved.json '.queue_drops == 0'
	link_is transit 2 ".sent.priority == $(jq .sent reserved.json) and .sent.refused > .sent.best_effort"
}

@test "without admission, priority protects nothing" {
	fast_link settings.admission=false

	flow_until "$in_a_flood" --reservation alice.res >reserved.json
	suffered reserved.json
	holds reserved.json '.last.queue_drops > 0'
	link_is transit 2 '.sent.priority > 0 and .sent.refused == 0'
}

@test "a reservation holds against small packets on 20 Mbit/s" {
	small_packets
	changes=$(bfd_changes transit)

	flow_until "$in_a_flood" >unreserved.json
	suffered unreserved.json

	flow_until "$in_a_flood" --reservation alice.res >reserved.json
	survived reserved.json
	never_flapped transit "$changes"
}

@test "a reservation holds on a sold-out link where the others send minimal packets" {
	sold_out

	flow_until "$in_a_flood" >unreserved.json
	suffered unreserved.json

	flow_until "$in_a_flood" --reservation alice.res >reserved.json
	survived reserved.json
	link_is transit 4 '.reasons.reserved > 10000'
}

@test "a reservation holds on a sold-out link where the others pad their packets" {
	sold_out --padding 400

	flow_until "$in_a_flood" >unreserved.json
	suffered unreserved.json

	flow_until "$in_a_flood" --reservation alice.res >reserved.json
	survived reserved.json
	link_is transit 4 '.reasons.padded > 0 and .reasons.reserved == null'
}
