#!/usr/bin/env bats
# Links on bonds, and on a VLAN of one.
# shellcheck disable=SC2154

bats_require_minimum_version 1.5.0
load ../helpers
load trunk

setup() { lab_setup; }
teardown() { lab_teardown; }

# members NODE BOND CONDITION: on the list of what the kernel says of them.
members() { on "$1" ip -json -details link show master "$2" | holds /dev/stdin "map(.linkinfo.info_slave_data) | $3"; }

# aggregated COUNT: that many members collect and distribute, at both ends.
aggregated() {
	local working='map(select(.mii_status == "UP" and (.ad_partner_oper_port_state_str | index("distributing"))))'
	members near bond0 "$working | length == $1" && members "$wire" lag "$working | length == $1"
}

# frames_at PEER: how many that port of the wire has received.
frames_at() { on "$wire" ip -json -statistics link show dev "$1" | jq '.[0].stats64.rx.packets'; }

@test "a VLAN on an active-backup bond fails over, and copies on the backup are not forwarded" {
	trunk
	link_on_bond active-backup
	keep_tags "$wire" end0 && keep_tags "$wire" end2
	link_on_vlan bond0 10
	eventually runs_on ext1:native spare:native int0:native
	eventually crosses

	# A switch that does not know where an address is sends its frames to both members.
	on "$wire" ip link set bridge type bridge ageing_time 0
	forwarded=$(counted near best_effort) astray=$(counted near other_device)
	send bob alice --rate 200kbit --size 500 --time 1s >flow.json
	holds flow.json ".received == .sent and $(counted near other_device) - $astray >= .sent
		and $(counted near best_effort) - $forwarded < 2 * .sent"

	on "$wire" ip link set end0 down
	eventually members near bond0 'map(.state) | sort == ["ACTIVE", "BACKUP"]'
	crosses_in_xdp_alone
}

@test "an LACP bond loses the member in use, and gains a new one" {
	trunk
	link_on_bond 802.3ad
	eventually aggregated 2
	eventually crosses
	before=$(frames_at end0)
	send alice bob --rate 500kbit --size 200 --time 1s >flow.json
	used=end0 other=end2
	(($(frames_at end0) - before >= $(jq .received flow.json))) || used=end2 other=end0

	on "$wire" ip link set $used down
	eventually crosses

	add_member third end3
	enslave "$wire" lag end3 && enslave near bond0 third
	eventually aggregated 2
	on "$wire" ip link set $other down
	eventually runs_on ext1:native spare:native third:native int0:native
	crosses_in_xdp_alone
}

# Each member sends a frame a second, so a lost one leaves a gap of two. (iproute2 6.1 crashes on a bond's own counters.)
lacp_is_untouched() {
	local port captures=()
	for port in end0 end2; do
		on "$wire" timeout 1m tcpdump -Z root -n -q -tt -Q in -c 6 -i $port ether proto 0x8809 >$port.txt 3>&- &
		captures+=($!)
	done
	wait "${captures[@]}"
	for port in end0 end2; do awk 'NR > 1 && $1 - last > 1.9 { exit 1 } { last = $1 } END { if (NR != 6) exit 1 }' $port.txt; done
	aggregated 2
}

@test "admission holds on a bond, and LACP gets through the flood" {
	trunk
	link_on_bond 802.3ad
	eventually aggregated 2
	admission_holds lacp_is_untouched
}

@test "a bond that rewrites addresses runs the program itself, and the log says why" {
	trunk
	link_on_bond balance-tlb
	eventually runs_on bond0:generic int0:generic
	fulmar lab log near | grep -F 'the bond bond0 copies frames or changes their addresses'
	crosses_in_xdp_alone
}

@test "a guard on the members runs natively behind the router, and holds through a failover" {
	trunk
	link_on_bond active-backup
	guard_near ext1 spare
	is_guarded
	on "$wire" ip link set end0 down
	is_guarded
	runs_on ext1:native spare:native int0:native
	crosses_in_xdp_alone
}

@test "a router keeps off a native guard on the bond, and shares the bond in generic mode" {
	trunk
	link_on_bond active-backup
	guard_near bond0
	is_guarded
	runs_on int0:native
	fulmar lab log near | grep -F 'the bond bond0 runs a native XDP program'
	run on near fulmar doctor --config "$(fulmar lab config near)"
	[[ $output == *'bond0 runs a native XDP program'* ]]
	eventually crosses

	fulmar lab stop near
	on near fulmar detach --config "$(fulmar lab config near)"
	configure near xdp mode '"generic"'
	fulmar lab start near
	runs_on bond0:generic int0:generic
	is_guarded
	crosses_in_xdp_alone
}
