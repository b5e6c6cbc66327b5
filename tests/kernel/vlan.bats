#!/usr/bin/env bats
# Links and hosts on VLAN devices. The kernel at the other end makes and reads the tags.
# shellcheck disable=SC2154

bats_require_minimum_version 1.5.0
load ../helpers
load ../ip
load trunk

setup() { lab_setup; }
teardown() { lab_teardown; }

hosts_on_vlan() {
	add_vlan near int0 20 "$@" && move_address near int0 int0.20
	add_vlan switch.near to-near 20 "$@" && keep_tags switch.near to-near
	on switch.near ip link set to-near nomaster
	on switch.near ip link set to-near.20 master bridge
}

@test "a link and hosts on VLANs are forwarded on the parents, over IPv6 and 802.1ad too" {
	trunk 'underlay="ipv6"'
	keep_tags "$wire" end0
	link_on_vlan ext1 10
	hosts_on_vlan protocol 802.1ad
	eventually runs_on ext1:native int0:native
	crosses_in_xdp_alone
}

@test "generic mode reads and writes tags too" {
	more_network=$'[as.near.settings.xdp]\nmode = "generic"' trunk
	keep_tags "$wire" end0
	link_on_vlan ext1 10
	eventually runs_on ext1:generic int0:generic
	crosses_in_xdp_alone
}

@test "the afxdp engine forwards a link on a VLAN" {
	trunk 'engines.near="afxdp"'
	keep_tags "$wire" end0
	link_on_vlan ext1 10
	eventually crosses
	before=$(router_status near | jq .afxdp.sent)
	crosses
	router_status near | holds /dev/stdin ".afxdp.sent - $before > $(jq .sent flow.json)"
}

@test "stripped tags are noticed and cost only speed, until the offload is off" {
	trunk
	link_on_vlan ext1 10
	eventually crosses
	(($(counted near other_device) > 0))
	fulmar lab log near | grep -F 'ethtool -K ext1 rxvlan off'
	run on near fulmar doctor --config "$(fulmar lab config near)"
	[[ $output == *'txvlan off'* ]]

	keep_tags "$wire" end0
	crosses_in_xdp_alone
}

other_vlans_are_not_held_back() {
	local node
	for node in near far; do add_vlan $node ext1 11; done
	on near ip address add 192.0.2.1/24 dev ext1.11
	on far ip address add 192.0.2.2/24 dev ext1.11
	ping_count=20 pings near 192.0.2.2 -W 10
}

@test "admission holds on a VLAN, and leaves the other VLANs alone" {
	trunk
	keep_tags "$wire" end0
	link_on_vlan ext1 10
	admission_holds other_vlans_are_not_held_back
}

@test "a guard on the parent runs natively behind the router, and sees the VLAN" {
	trunk
	keep_tags "$wire" end0
	link_on_vlan ext1 10
	guard_near ext1
	is_guarded
	runs_on ext1:native int0:native
	crosses_in_xdp_alone
}

@test "a guard on the VLAN device draws the router there, which says why" {
	trunk
	link_on_vlan ext1 10
	guard_near ext1.10
	is_guarded
	runs_on ext1.10:generic int0:generic
	fulmar lab log near | grep -F 'ext1.10 runs an XDP program, so the kernel allows none on ext1'
	crosses_in_xdp_alone
}
