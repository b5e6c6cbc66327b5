# Putting the devices of tests/networks/trunk.toml on VLANs and bonds while its routers run. Needs helpers.bash.
#
#     switch.near              near             wire.near.1            far
#       to-near ------ int0         ext1 ------ end0    end1 ------ ext1
#                                  spare ------ end2
# shellcheck shell=bash disable=SC2016

wire=wire.near.1

# trunk [VARIABLE=VALUE]...
trunk() {
	network trunk "$@"
	serve alice bob
}

# move_address NODE FROM TO
move_address() {
	local address
	address=$(on "$1" ip -json address show dev "$2" scope global |
		jq --raw-output 'first(.[0].addr_info[] | select(.local) | "\(.local)/\(.prefixlen)")')
	on "$1" ip -batch - <<-EOT
		address delete $address dev $2
		address add $address dev $3
	EOT
}

# add_vlan NODE DEVICE ID [OPTION]...: makes DEVICE.ID.
add_vlan() { on "$1" ip link add link "$2" name "$2.$3" up type vlan id "$3" "${@:4}"; }

# keep_tags NODE DEVICE: a veth hands the tag over beside the frame, as a NIC with rxvlan does, unless it is told so.
keep_tags() { on "$1" ethtool --features "$2" txvlan off tx-vlan-stag-hw-insert off >/dev/null; }

# link_on_vlan DEVICE ID [OPTION]...: moves both ends of the link, whose near end is on that device.
link_on_vlan() {
	add_vlan near "$@" && move_address near "$1" "$1.$2"
	add_vlan far ext1 "${@:2}" && move_address far ext1 "ext1.$2"
}

# link_on_bond MODE: moves near's end to bond0, of ext1 and a spare. With 802.3ad the wire gets a bond too.
link_on_bond() {
	local options=(mode "$1" miimon 100)
	[[ $1 != 802.3ad ]] || options+=(lacp_rate fast)
	add_member spare end2
	on near ip link add bond0 up type bond "${options[@]}"
	move_address near ext1 bond0
	enslave near bond0 ext1 spare
	[[ $1 == 802.3ad ]] || return 0
	on $wire ip link add lag up master bridge type bond "${options[@]}"
	enslave $wire lag end0 end2
}

# add_member NAME PEER: another cable from near to the wire.
add_member() {
	on near ip link add "$1" type veth peer "$2" netns "$FULMAR_LAB/ns/$wire"
	on $wire ethtool --features "$2" gro on >/dev/null
	on $wire ip link set "$2" up master bridge
}

# enslave NODE BOND DEVICE...
enslave() {
	local device
	for device in "${@:3}"; do printf 'link set %s down\nlink set %s master %s\n' "$device" "$device" "$2"; done |
		on "$1" ip -batch -
}

# runs_on DEVICE:MODE...: near's program is on exactly these.
runs_on() {
	router_status near | holds /dev/stdin '[.devices[] | "\(.name):\(.mode)"] | sort == ($all / " " | sort)' --arg all "$*"
}

# A short flow from alice to bob arrives whole, and so does the report that takes the way back.
crosses() {
	send alice bob --rate 200kbit --size 500 --time 400ms >flow.json
	holds flow.json '.sent > 0 and .received == .sent'
}

# The same, with no agent on near to help. It is started again afterwards only if a test does so.
crosses_in_xdp_alone() {
	eventually crosses
	fulmar lab stop near
	crosses
}

# flood_from_kernel ADDRESS: near sends plain UDP there until `end_kernel_flood`, for at most 200 MB and two minutes.
flood_from_kernel() {
	background near flood.log sh -c 'echo $$ >flood.pid && exec "$@"' - \
		nice socat -u -b 1200 OPEN:/dev/zero,readbytes=200000000 "UDP-SENDTO:$1:9"
	eventually test -s flood.pid
}

end_kernel_flood() { kill "$(<flood.pid)" && rm flood.pid; }

far_end() { link_status near 1 | jq --raw-output '.remote | sub(":[0-9]+$"; "")'; }

# flow [OPTION]...: alice's 400 kbit/s to bob, with what the link's real queue dropped meanwhile, in flow.json.
flow() {
	local before
	before=$(fulmar lab queue 'near#1' --json | jq .drops)
	send alice bob --rate 400kbit --size 500 --time 2s "$@" >report.json
	fulmar lab queue 'near#1' --json |
		jq --slurpfile report report.json "\$report[0] + {queue_drops: (.drops - $before)}" >flow.json
}

# A reserved flow is whole under floods of SCION and of the kernel's own. Without admission they overrun the queue.
admission_holds() {
	grant near 0 1 1mbit alice.res
	eventually crosses
	start_sending mallory bob --rate 6mbit --size 1200 --time 2m >/dev/null
	disown
	flood_from_kernel "$(far_end)"
	eventually link_is near 1 '.sent | .refused > 100 and .kernel_refused > 100'
	flow --reservation alice.res
	holds flow.json '.sent > 50 and .received == .sent and .queue_drops == 0'
	"$@"

	configure near links.1 admission false
	fulmar lab reload near
	flow --reservation alice.res
	holds flow.json '.received < .sent and .queue_drops > 0'
}

# guard_config DEVICE...: a guard for port 7000 of near's end of the link, which drops what is unsigned.
guard_config() {
	cat <<-EOT
		[keys]
		as = "1-ff00:0:110"
		master = "$(as_dir near)/keys/master0.key"
		[guard]
		devices = $(jq --compact-output --null-input '$ARGS.positional' --args "$@")
		[guard.services.sink]
		listen = ["$(near_end):7000"]
		unsigned = "drop"
	EOT
}

near_end() { link_status near 1 | jq --raw-output '.local | sub(":[0-9]+$"; "")'; }

# guard_near DEVICE...: shows that far reaches the port, then starts near afresh with that guard.
guard_near() {
	local config
	config=$(fulmar lab config near) service=$(near_end)
	background near sink.log socat -u UDP-RECV:7000 OPEN:arrived,creat,append
	eventually knock_arrives
	guard_config "$@" >guard.toml
	fulmar lab stop near
	on near fulmar detach --config "$config"
	cat guard.toml >>"$config"
	fulmar lab start near
}

knock() { on far bash -c 'echo "$1" >"/dev/udp/$0/7000"' "$service" "$1"; }

knock_arrives() { knock unguarded && grep -q unguarded arrived; }

refusals() { router_status near | jq '.guard.reasons.unsigned_dropped // 0'; }

knock_is_counted() { knock forged && (($(refusals) > $1)); }

# The guard turns an unsigned datagram away, and none has ever got past it.
is_guarded() {
	eventually knock_is_counted "$(refusals)"
	! grep forged arrived || fail "the guard was bypassed"
}
