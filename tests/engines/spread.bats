#!/usr/bin/env bats
# xdp.spread: one link's flows are forwarded on two CPUs, in order and within their limits.

bats_require_minimum_version 1.5.0
load ../helpers
load ../scenarios

flows=8

setup() {
	read -r first second < <(two_cpus)
	[[ $second ]] || skip "there is only one CPU"
	lab_setup
	FULMAR_ENGINE=xdp network bottleneck
	serve tenant
}

teardown() { [[ ! ${scratch:-} ]] || lab_teardown; }

# spread_over CPUS: no link on alice's way to tenant has a queue, so only this moves a packet to another CPU.
spread_over() {
	configure transit xdp spread "[$1]"
	restart transit
	eventually links_are_up office transit tenants
}

# How many packets each ring of the router after transit has taken. Each CPU forwards into its own.
rings() { on tenants ethtool --statistics ext1 | awk '/rx_queue_.*_xdp_packets/ { print $2 }' | jq --slurp --compact-output; }

# many_flows [OPTION]...: all from alice, on one CPU. Sums them up in flows.json, with the CPUs that forwarded them.
many_flows() {
	local before flow address pids=() pid
	before=$(rings)
	for ((flow = 0; flow < flows; flow++)); do
		address=$(fulmar lab address alice --port $((32000 + flow)))
		cpu=$first start_sending alice tenant --bind "${address#*,}" "$@" >"flow.$flow.json"
		pids+=($!)
	done
	for pid in "${pids[@]}"; do wait "$pid" || return; done
	jq --slurp --argjson before "$before" --argjson after "$(rings)" '
		{sent: map(.sent) | add, received: map(.received) | add}
		| .cpus = ([$before, $after] | transpose | map(select(.[1] - .[0] > 50)) | length)' flow.*.json >flows.json
}

@test "one link's flows are forwarded on two CPUs, where without spreading it is one, and each stays in order" {
	many_flows --rate 100kbit --size 16 --time 1s
	holds flows.json '.cpus == 1 and .received == .sent'

	spread_over "$first, $second"
	background tenant tcpdump.log tcpdump -Z root --immediate-mode --packet-buffered -s 256 -B 8192 -Q in -i eth0 -w flows.pcap udp
	eventually grep -q listening tcpdump.log
	many_flows --rate 1mbit --size 16 --time 1s
	holds flows.json '.cpus == 2 and .received == .sent'

	# A packet of the load ends with its UDP header, "FP", version 1, kind 0, the test's number and its sending time.
	tcpdump -n -x -r flows.pcap | awk '
		function judge(    tail, port, time) {
			tail = substr(hex, length(hex) - 47)
			if (substr(tail, 17, 8) != "46500100") return
			port = substr(tail, 1, 4); time = "t" substr(tail, 33)
			seen++; late += time < last[port]; last[port] = time
		}
		/^\t/ { for (i = 2; i <= NF; i++) hex = hex $i; next }
		{ judge(); hex = "" }
		END { printf "{\"seen\": %d, \"late\": %d}", seen, late }' >order.json
	holds order.json '.seen > 500 and .late == 0'
}

@test "flows on two CPUs share the rate of one reservation" {
	local began
	configure transit hummingbird burst '"10s"'
	spread_over "$first, $second"
	grant transit 1 4 64kbit shared.res
	began=$EPOCHREALTIME
	many_flows --reservation shared.res --overuse --rate 1mbit --size 1000 --time 1s
	holds flows.json '.cpus == 2'
	# A packet is charged about 1,200 bytes: the burst is 66 of them, and a second earns 7. Two meters would grant twice that.
	router_status transit | jq .reasons >reasons.json
	holds reasons.json ".reserved >= 60 and .reserved <= 70 + 7 * ($EPOCHREALTIME - $began) and .over_rate > 70"
}

@test "spreading goes on while the agent is dead" {
	spread_over "$first, $second"
	fulmar lab stop --kill transit
	many_flows --rate 100kbit --size 16 --time 1s
	holds flows.json '.cpus == 2 and .received == .sent'
}

@test "a CPU that is not there is named at the start" {
	configure transit xdp spread '[60000]'
	fulmar lab stop transit
	run -1 on transit timeout 20 fulmar run --config "$(fulmar lab config transit)"
	[[ $output == *"xdp.spread names CPU 60000"* ]]
}
