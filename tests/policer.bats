#!/usr/bin/env bats
# A reservation earns priority for its rate, during its time, for its holder, and for nothing else.
# shellcheck disable=SC2154 # scenarios.bash sets variables.

load helpers
load scenarios

setup() { lab_setup; }
teardown() { lab_teardown; }

# A third of the packets had priority, and the rest arrived as best effort. Only the upper bound goes by the clock, since a
# pause of the machine lowers every rate. scripts/bench-flood holds the share to 5%.
was_policed() {
	holds "$1" '.share < 1.2 and .priority > 0.8 * .sent / 3 and .demoted > .priority'
	holds "$1" '.priority + .demoted == .sent and .over_rate == .demoted and .received >= 0.999 * .sent'
}

# Timestamps may be a minute off, so that the core's clock can move without making them stale.
line_with_reservation() {
	network line 'hummingbird.freshness="1m"'
	serve bob
	grant core 1 2 10mbit core.res "$@"
	arrives_as reserved
}

# arrives_as REASON [OPTION]...: a short flow arrives whole, and the core counts all of it under that reason.
arrives_as() {
	local before priority
	before=$(counted core "$1")
	priority=$(link_status core 2 | jq .sent.priority)
	send alice bob --reservation core.res --rate 2mbit --time 200ms "${@:2}" >flow.json
	holds flow.json ".sent > 0 and .received == .sent and .sent == $(counted core "$1") - $before"
	[[ $1 == reserved ]] || link_is core 2 ".sent.priority == $priority"
}

@test "a sender at three times its reservation gets priority for the reserved rate" {
	overuse "alice:$(two_cpus | cut -d ' ' -f 1)" >overuse.json
	was_policed overuse.json
}

# bats test_tags=two-queues
@test "the limit holds when the packets arrive on two CPUs" {
	read -r first second < <(two_cpus)
	[[ $second ]] || skip "there is only one CPU"

	overuse "alice:$first" "mallory:$second" >overuse.json
	holds overuse.json '.rings == 2'
	was_policed overuse.json
}

@test "a neighbouring reservation loses nothing to a sender that overuses its own" {
	bottleneck 40mbit
	grant transit 4 2 20mbit tenant.res
	start_sending tenant carol --reservation tenant.res --overuse --rate 60mbit --time 1m >/dev/null
	disown
	eventually link_is transit 2 '.sent.refused > 0'

	flow_until "$at_rate" >unreserved.json
	holds unreserved.json '.last.loss >= 0.03'

	refused=$(link_status transit 2 | jq .sent.refused)
	flow_until "$at_rate" --reservation alice.res >reserved.json
	holds reserved.json '.received == .sent'
	link_is transit 2 ".sent.refused > $refused + 1000"
}

@test "packets stamped too far in the future or the past get no priority" {
	line_with_reservation

	arrives_as stale --clock-offset=90s

	set_clock core 90s
	arrives_as stale
	arrives_as reserved --clock-offset=90s
}

@test "a reservation gives no priority before it starts" {
	line_with_reservation

	set_clock core -30s
	arrives_as reservation_early
}

@test "a reservation gives no priority after it ends" {
	line_with_reservation --duration 30s

	set_clock core 40s
	arrives_as reservation_expired
}

@test "packets with a forged reservation are dropped" {
	line_with_reservation

	jq '.key = "000102030405060708090a0b0c0d0e0f"' core.res >guessed-key.res
	jq '.duration += 1' core.res >prolonged.res
	for forgery in guessed-key.res prolonged.res; do
		before=$(counted core bad_mac)
		send alice bob --reservation $forgery --rate 2mbit --time 200ms >flow.json
		holds flow.json ".sent > 0 and .received == 0 and .sent == $(counted core bad_mac) - $before"
	done
}
