#!/usr/bin/env bats
# The guides, followed to the letter.
# shellcheck disable=SC2154

bats_require_minimum_version 1.5.0
load helpers
load upstream
load two-sites
load guides

teardown() { sites_teardown; }

# plug_in MACHINE ADDRESS: into the bridge of the machine `wire`, on which every address is a neighbour.
plug_in() {
	power_on "$1"
	reachable "$1"
	cable "$1" eth0 wire "$1"
	at wire sh -ec "ethtool --features $1 tx off gro on >/dev/null; ip link set $1 master bridge"
	at "$1" sh -ec "ip address add $2/24 dev eth0; ip route add default dev eth0"
}

lay_wire() {
	power_on wire
	at wire ip link add bridge up type bridge mcast_snooping 0
}

@test "two sites protect their calls, change the bandwidth and remove it all" {
	guide_setup two-sites.md
	from_guide network >network.toml
	FULMAR_LAB=$scratch/lab bash -ec 'trap "fulmar lab down" EXIT; fulmar lab up network.toml' 3>&-
	lay_wire
	power_on own
	boot office
	boot branch
	reachable office branch

	follow 2.
	follow 3.
	trunk_is_up
	run -0 follow 4.
	[[ $output == *" reserved "*" reserved "* ]]
	box_is office '.gateway.peers[0].reserved_bps < 3e6'

	sed -i 's/^bandwidth = .*/bandwidth = "2mbit"/' network.toml
	follow 2.
	follow Changing
	trunk_is_up
	box_is office '.gateway.peers[0].reserved_bps > 3e6'
	eventually at pbx ping -c 1 -W 1 192.168.20.2

	follow Removing
	at office ip -json link show | holds /dev/stdin 'all(has("xdp") | not)'
	followed_it_all
}

@test "two sites buy the bandwidth of their calls" {
	guide_setup two-sites-buying.md scion-pki
	from_guide network >network.toml
	lay_wire
	power_on own
	boot office
	boot branch
	reachable office branch

	follow 1.
	follow 2.
	follow 3.
	eventually at branch ping -c 1 -W 0.2 192.168.10.1
	follow 4.
	patience=90 trunk_is_up
	follow 5.
	followed_it_all

	at pbx bash -c "for _ in {1..20}; do echo >/dev/udp/192.168.20.2/$voice_port; done"
	eventually has_received phone eth0 packets 19
	for box in office branch; do
		box_is $box '.gateway.peers[0] | .buying.purchases > 0 and (.reservations | length) == 2'
		eventually box_is $box 'any(.links[]; .interface == 1 and .sent.priority > 0)'
	done
	box_is office '.gateway.peers[0].sent.reserved >= 20'
}

resolves() { [[ $(at "$1" dig +short +tries=1 +timeout=2 @198.51.100.2 www.example.org) == 192.0.2.80 ]]; }

# ask_blindly MACHINE COUNT: sends that many queries for www.example.org at once.
ask_blindly() {
	at "$1" bash -c "for _ in {1..$2}; do printf 'id\0\0\0\1\0\0\0\0\0\0\3www\7example\3org\0\0\1\0\1' >/dev/udp/198.51.100.2/53; done"
}

# delivered: how many datagrams the name server's kernel has taken.
delivered() { at ns1 grep -E '^Udp: [0-9]' /proc/net/snmp | cut -d ' ' -f 2; }

@test "the guard goes in front of a name server, and a partner signs" {
	guide_setup name-server.md
	lay_wire
	plug_in ns1 198.51.100.2
	plug_in keys 198.51.100.11
	plug_in resolver 192.0.2.2
	plug_in their-keys 192.0.2.11
	local demo=$tests/../agent/fulmar/src/commands/demo/guard before
	printf '%s\n' "$(<"$demo/nsd.conf")" server: "xfrdir: /run" "zonesdir: $demo" "ip-address: 198.51.100.2" >nsd.conf
	at ns1 systemd-run --unit nsd nsd -d -c nsd.conf 3>&-
	eventually resolves resolver

	follow 1.
	follow 2.
	before=$(delivered)
	ask_blindly their-keys 100
	eventually box_is ns1 '.guard.reasons.unsigned_limited > 0'
	delivered_all() { (($(delivered) == before + 100)); }
	eventually delivered_all

	follow 3.
	before=$(delivered)
	ask_blindly their-keys 100
	eventually box_is ns1 '[.guard.reasons[]] | add == 200'
	(($(delivered) < before + 100))

	follow 4.
	follow 5.
	is_verified() { resolves resolver && box_is ns1 '.guard.reasons.verified > 0'; }
	eventually is_verified
	follow 6.
	box_is resolver '.signer.reasons | .signed > 0 and .verified > 0'

	follow 7.
	resolves resolver
	ask_blindly their-keys 1
	eventually box_is ns1 '.guard.reasons.unsigned_dropped == 1'

	follow Removing
	resolves resolver
	resolves their-keys
	followed_it_all
}

# upstream_as MACHINE AS ATTRIBUTES ADDRESS NEIGHBOUR LINK_TO NEIGHBOURS_ADDRESS: its /etc/scion, for an AS of one machine.
upstream_as() {
	local dir=$MACHINE_ROOTS/$1/etc/scion key
	plug_in "$1" "$4"
	mkdir -p "$dir/keys"
	for key in master0 master1; do head -c 16 /dev/urandom | base64 >"$dir/keys/$key.key"; done
	jq --null-input --argjson attributes "$3" --arg address "127.0.0.1:$control_port" '$ARGS.positional as $it | {
		isd_as: $it[0], $attributes, mtu: 1472, dispatched_ports: "30000-32767",
		border_routers: {br: {internal_addr: "127.0.0.1:30042", interfaces: {"1": {isd_as: $it[2], link_to: $it[3], mtu: 1472,
			underlay: {local: "\($it[1]):50000", remote: "\($it[4]):50000"}}}}},
	} | '"$with_control_service" --args "$2" "${@:4}" >"$dir/topology.json"
	printf '[general]\nid = "br"\nconfig_dir = "/etc/scion"\n' >"$dir/br.toml"
	# As upstream's package leaves them: closed to all but its own user.
	chown -R 65534 "$dir/keys"
	chmod 700 "$dir/keys"
}

neighbour_answers() { at router scion ping --count 1 --timeout 300ms 1-ff00:0:110,127.0.0.1; }

@test "Fulmar takes the place of upstream's router, and gives it back" {
	guide_setup upstream.md router control daemon dispatcher scion scion-pki
	lay_wire
	upstream_as router 1-ff00:0:111 '[]' 192.0.2.2 1-ff00:0:110 parent 192.0.2.1
	upstream_as core 1-ff00:0:110 '["core"]' 192.0.2.1 1-ff00:0:111 child 192.0.2.2
	for machine in router core; do at $machine systemctl enable --now scion-router@br 3>&-; done
	certify "$MACHINE_ROOTS"/{router,core}/etc/scion
	# run_services starts its programs by this.
	# shellcheck disable=SC2317
	background() { start_at "$@" && disown; }
	for machine in router core; do run_services "$MACHINE_ROOTS/$machine/etc/scion" 127.0.0.1 $machine; done

	follow 1.
	follow 2.
	patience=60 eventually neighbour_answers
	follow 3.
	follow 4.
	at router fulmar status --config /etc/scion/br.toml --json >status.json
	holds status.json '.engine == "xdp" and any(.links[]; .interface == 1 and .up and .rate != null and .received > 0)'
	holds voice.json '.egress == 1'

	follow "Moving back"
	eventually neighbour_answers
	followed_it_all
}
