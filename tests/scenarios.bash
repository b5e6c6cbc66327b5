# The floods and overuse that the tests judge by packet counts, and scripts/bench-flood by the clock.
# They run on tests/networks/bottleneck.toml, whose limited link is transit's interface 2. Needs helpers.bash.
# shellcheck shell=bash

# How long each measured flow lasts.
flow_seconds=${flow_seconds:-2}

# A bandwidth code states this rate exactly; it is what a grant of 10 Mbit/s gives.
reserved_kbps=10240

# fast_link [VARIABLE=VALUE]...: 100 Mbit/s, and four times that in large packets.
fast_link() {
	bottleneck 100mbit "$@"
	flood 400mbit 1200
}

# 20 Mbit/s, and five times that in small packets.
small_packets() {
	bottleneck 20mbit "$@"
	flood 100mbit 200
}

# sold_out [OPTION]...: 40 Mbit/s, all that is reservable of it taken, and a flood on top. The other holder sends the
# smallest packets there are, at twice its rate.
sold_out() {
	bottleneck 40mbit
	grant transit 4 2 21504kbit tenant.res
	grant transit 4 2 256kbit rest.res
	! grant transit 4 2 1kbit more.res 2>/dev/null || fail "the link is not sold out" || return
	start_sending tenant carol --reservation tenant.res --overuse --rate 43mbit --size 16 --time 1m "$@" >/dev/null
	disown
	eventually link_is transit 4 '.received > 1000'
	flood 160mbit 1200
}

# bottleneck RATE [VARIABLE=VALUE]...: alice holds 10 Mbit/s of it in alice.res.
bottleneck() {
	# Only the router under test changes its engine: with workers on all five, two cores cannot offer the flood.
	local engine=${FULMAR_ENGINE:-xdp}
	FULMAR_ENGINE=xdp network bottleneck "engines.transit=\"$engine\"" "rate=\"$1\"" "${@:2}"
	serve bob carol
	grant transit 1 2 10mbit alice.res
}

# flood RATE SIZE: returns once it is arriving. It ends with the lab, or after a minute.
flood() {
	serve victim
	comes_first=1 start_sending mallory victim --rate "$1" --size "$2" --time 1m >/dev/null
	disown
	eventually link_is transit 3 '.received > 2000'
}

# The kernel's own counts, which owe nothing to Fulmar's: the limited link's queue, and the flood's arrival.
reading() {
	local ingress=ext3
	# There, ext3 is the port's TAP.
	[[ ${FULMAR_ENGINE:-} != dpdk ]] || ingress=dpdk-ext3
	{
		fulmar lab queue 'transit#2' --json
		on transit ip -json -statistics link show dev $ingress
	} | jq --slurp '.[0] + {flood_bytes: (.[1][0].stats64.rx | .bytes + 24 * .packets)}'
}

# observe COMMAND...: adds to the JSON object that it prints what the link saw meanwhile. `load` is the flood and
# `fill` what the link carried, both as multiples of its rate.
observe() {
	local before report after
	before=$(reading) && report=$("$@") && after=$(reading) || return
	jq --argjson a "$before" --argjson b "$after" --null-input --argjson report "${report:-null}" '
		(($b.time - $a.time) * $a.rate_bps / 8) as $capacity
		| $report + {
			load: (($b.flood_bytes - $a.flood_bytes) / $capacity),
			fill: (($b.wire_bytes - $a.wire_bytes) / $capacity),
			queue_drops: ($b.drops - $a.drops),
		}'
}

# flow [OPTION]...: alice's 10 Mbit/s to bob.
flow() { observe send alice bob --rate 10mbit --size 1200 --time "${flow_seconds}s" "$@"; }

# What a flow's report shows if alice really offered her rate, and if also the flood was three times the link's.
at_rate='.offered_bps > 8e6'
# shellcheck disable=SC2034
in_a_flood="$at_rate and .load >= 3"

# flow_until CONDITION [OPTION]...: senders do not make up for a pause of the machine, so this sends up to five flows, until
# one meets a condition on what was offered. It reports the packets and drops of all, and the worst loss of any, so that no
# try hides a loss. Damage is judged by `last`, the flow that met the condition.
flow_until() {
	local try
	: >tries.jsonl
	for try in 1 2 3 4 5; do
		comes_first=1 flow "${@:2}" >try.json && cat try.json >>tries.jsonl || return
		holds try.json "$1" 2>unmet.txt && break
		((try < 5)) || fail "$(<unmet.txt)" || return
	done
	jq --slurp '{sent: map(.sent) | add, received: map(.received) | add, queue_drops: map(.queue_drops) | add,
		worst_loss: map(.loss) | max, last: last}' tries.jsonl
}

no_flow() { observe sleep "$flow_seconds"; }

# overuse HOST:CPU...: these hosts share one reservation into `tenants`, and together send three times its rate. Prints
# the sum of their reports, that router's counts, and as `share` the rate that got priority over the rate reserved.
# Its link has no queue, so a packet arrives on its sender's CPU and in that CPU's ring; `rings` is how many were busy.
overuse() {
	local sender pids=() pid rings
	network bottleneck
	serve tenant
	grant tenants 1 0 "${reserved_kbps}kbit" shared.res
	for sender; do
		cpu=${sender#*:} start_sending "${sender%:*}" tenant --reservation shared.res --overuse \
			--rate "$((3 * reserved_kbps / $#))kbit" --time "${flow_seconds}s" >"overuse.${sender%:*}.json"
		pids+=($!)
	done
	for pid in "${pids[@]}"; do wait "$pid" || return; done
	rings=$(on tenants ethtool --statistics ext1 | awk '/rx_queue_.*_xdp_packets/ && $2 > 100' | wc -l)
	jq --slurp --argjson router "$(router_status tenants)" --argjson rings "$rings" --argjson reserved "${reserved_kbps}000" '
		{sent: map(.sent) | add, received: map(.received) | add, offered: (map(.offered_bps) | add / $reserved)}
		+ ($router.links[] | select(.interface == 0).sent | {priority, demoted})
		+ {$rings, over_rate: ($router.reasons.over_rate // 0)}
		| .share = .offered * .priority / .sent' overuse.*.json
}

# Prints the first two CPUs that this process may use, or the only one.
two_cpus() {
	local range
	for range in $(sed -n 's/^Cpus_allowed_list:\s*//p' /proc/self/status | tr , ' '); do
		seq "${range%-*}" "${range#*-}"
	done | sed -n 1,2p | xargs
}
