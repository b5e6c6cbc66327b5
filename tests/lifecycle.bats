#!/usr/bin/env bats
# A router among devices that come and go, and beside other people's programs, filters and rules.

bats_require_minimum_version 1.5.0
load helpers
load ip
load lifecycle

setup() {
	lab_setup
	network line
	serve bob
	pins=$FULMAR_LAB/bpf
}

teardown() { lab_teardown; }

icmp=1 udp=17

cannot_ping_core() { ! on a ping -n -c 1 -W 0.2 "$(address_on core ext1)" >/dev/null; }

pings_core() { pings a "$(address_on core ext1)"; }

# Frames that the agent relays would arrive too.
forwards_in_xdp() {
	local relayed
	relayed=$(link_status core 2 | jq .sent.relayed)
	[[ $(programs) == *ext2* && $(filters ext2) ]] && delivers alice bob && link_is core 2 ".sent.relayed == $relayed"
}

@test "a NIC that is made anew, comes back from another namespace or loses its filter is attached again" {
	address=$(on core ip -json -4 address show dev ext2 | jq --raw-output '.[0].addr_info[0] | "\(.local)/\(.prefixlen)"')
	wire=wire.core.2
	start_sending alice bob --rate 1mbit --time 1s >/dev/null 2>&1
	packets_reach bob

	on core ip link delete ext2
	eventually core_is '[.devices[].name] == ["int0", "ext1"]'
	link_is core 2 '.up == false'
	link_is core 1 '.up'

	# It returns with another index and address, and at first with somebody's program.
	foreign=$(foreign_program "$pins/theirs" xdp $icmp)
	on core ip link add ext2 type veth peer end0 netns "$FULMAR_LAB/ns/$wire"
	on "$wire" ip link set end0 master bridge up
	on "$wire" ethtool --features end0 gro on
	on core ip link set ext2 xdp pinned "$pins/theirs" up
	on core ip address add "$address" dev ext2
	eventually core_is ".trouble | test(\"ext2 already runs the XDP program with id $foreign\")"
	on core ip link set ext2 xdp off
	eventually forwards_in_xdp
	core_is '.trouble == null'

	# A link follows its device, and the agent must not leave it there.
	on core ip link set ext2 netns "$FULMAR_LAB/ns/$wire"
	eventually core_is '[.devices[].name] == ["int0", "ext1"]'
	on "$wire" ip -json link show ext2 | holds /dev/stdin '.[0].xdp == null'
	on "$wire" ip link set ext2 netns "$FULMAR_LAB/ns/core" up
	on core ip address add "$address" dev ext2
	eventually forwards_in_xdp

	on core tc qdisc delete dev ext2 clsact
	eventually forwards_in_xdp
}

@test "another XDP program runs behind the router, through a change of its pin, a restart and refused reloads" {
	pings_core
	first=$(foreign_program "$pins/theirs" xdp.frags $icmp)
	configure core xdp.next ext1 "\"$pins/theirs\""
	fulmar lab reload core
	core_is "[.devices[].next] == [null, $first, null]"
	cannot_ping_core
	pings b "$(address_on core ext2)"

	foreign_program "$pins/linear" xdp $udp
	for case in 'linear:SEC("xdp.frags")' 'absent:No such file'; do
		configure core xdp.next ext2 "\"$pins/${case%:*}\""
		run -2 core reload
		says "xdp.next.ext2 = *${case#*:}"
	done
	sed -i '/^ext2 = /d' "$(fulmar lab config core)"
	configure core xdp.next eth9 "\"$pins/theirs\""
	run -1 core run --rehearse
	says "xdp.next.eth9 = *no link of this router uses that device"
	sed -i '/^eth9 = /d' "$(fulmar lab config core)"

	fulmar lab stop --kill core
	cannot_ping_core
	fulmar lab start core
	cannot_ping_core

	# Its successor drops all UDP, and never sees the links'.
	rm "$pins/theirs"
	cannot_ping_core
	second=$(foreign_program "$pins/theirs" xdp.frags $udp)
	eventually core_is ".devices[1].next == $second"
	pings_core
	delivers alice bob

	rm "$pins/theirs"
	foreign_program "$pins/theirs" xdp.frags $icmp
	eventually cannot_ping_core
	sed -i '/^ext1 = /d' "$(fulmar lab config core)"
	fulmar lab reload core
	pings_core
}

@test "detach --all removes all that stopped agents left here, and nothing else" {
	fulmar lab stop core
	core detach --json | holds /dev/stdin '.devices == 3'
	run -1 grep clsact <(on core tc qdisc show)

	# Theirs: a qdisc with nothing in it, a program on another device, and pins beside ours.
	mkdir "$pins/firewall" "$pins/2026-01-15"
	foreign_program "$pins/2026-01-15/program" xdp $udp
	foreign_program "$pins/firewall/program" xdp.frags $icmp
	on core ip link add spare type veth peer spare2
	on core ip link set spare xdp pinned "$pins/firewall/program"
	on core tc qdisc add dev ext1 clsact
	before=$(footprint)

	configure core xdp.next ext1 "\"$pins/firewall/program\""
	fulmar lab start core
	fulmar lab stop a
	running=$(footprint)
	run -1 on core fulmar detach --all --pin-dir "$pins"
	says '-core-*" is running; stop it first'
	says '-a-*" is in another network namespace'
	footprint_is "$running"

	# The filter outlives a link that somebody else detached.
	fulmar lab stop --kill core
	bpftool link detach pinned "$pins"/*-core-*/xdp_link_"$(on core ip -json link show ext1 | jq '.[0].ifindex')"
	run -1 --separate-stderr on core fulmar detach --all --pin-dir "$pins" --json
	holds /dev/stdin '[.[].outcome] | sort == ["detached", "elsewhere", "running"]' <<<"$output"
	footprint_is "$before"

	fulmar lab stop b
	run -1 on a fulmar detach --all --pin-dir "$pins"
	run -0 on b fulmar detach --all --pin-dir "$pins"
	[[ $(find "$pins" -mindepth 1 -not -name '*.debug' -printf '%P\n' | sort | xargs) == \
		"2026-01-15 2026-01-15/program firewall firewall/program" ]]
}

lost_in_drivers() { router_status core | jq '[.devices[].errors | .rx_dropped, .tx_dropped] | add'; }

@test "frames that the program redirects and the driver drops show beside its own counters" {
	configure core metrics prometheus '"127.0.0.1:30442"'
	restart core
	eventually delivers alice bob
	sent=$(link_status core 2 | jq .sent.best_effort) lost=$(lost_in_drivers)

	on wire.core.2 ethtool --features end0 gro off
	start_sending alice bob --rate 5mbit --time 2s >/dev/null 2>&1
	eventually link_is core 2 ".sent.best_effort > $sent + 50"
	eventually core_is "[.devices[].errors | .rx_dropped, .tx_dropped] | add > $lost + 50"
	run -0 core status
	says "DRIVER'S COUNTER*x_dropped"
	on core curl --silent --noproxy '*' http://127.0.0.1:30442/metrics >metrics
	awk -v lost="$lost" '/^fulmar_device_errors_total.*x_dropped/ { sum += $2 } END { exit sum <= lost + 50 }' metrics
}

@test "what XDP forwards bypasses nftables, and what the socket engine forwards does not" {
	on core nft -f - <<-EOT
		table ip wall {
			chain in {
				type filter hook prerouting priority raw
				ip protocol icmp drop
				udp length > 400 counter drop
			}
		}
	EOT
	walled() { on core nft --json list table ip wall | holds /dev/stdin "[.. | .counter?.packets? // empty] | $1"; }
	cannot_ping_core
	delivers alice bob --size 500
	walled '. == [0]'

	fulmar lab stop core
	core detach
	background core socket.log fulmar run --config "$(fulmar lab config core)" --engine socket
	eventually delivers alice bob --size 200
	start_sending alice bob --rate 5mbit --time 2s --size 500 >/dev/null 2>&1
	eventually walled '.[0] > 50'
}
