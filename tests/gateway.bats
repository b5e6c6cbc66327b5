#!/usr/bin/env bats
# Unmodified programs between two gateways, on tests/networks/gateways.toml.

bats_require_minimum_version 1.5.0
load helpers
load ip

setup() { lab_setup; }
teardown() { lab_teardown && wireguard_teardown; }

gateway() { router_status "$1" | jq .gateway; }

# gateway_is HOST CONDITION
gateway_is() { gateway "$1" | holds /dev/stdin "$2"; }

# peer_is HOST CONDITION
peer_is() { gateway_is "$1" ".peers[0] | $2"; }

both_reserve() { peer_is "${1:-alice}" '.state == "reserved"' && peer_is "${2:-bob}" '.state == "reserved"'; }

has_logged() { [[ $(fulmar lab log "$1") == *"$2"* ]]; }

gateways() {
	network gateways "$@"
	eventually both_reserve
}

# behind GATEWAY DEVICE HOST SITE: gives HOST the address 9 in site 1 or 2, and has the gateway's kernel route for it.
behind() {
	local other=$((3 - $4))
	on "$1" sysctl --quiet net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1
	on "$1" ip -batch - <<-EOT
		address add fd0$4::2/64 dev $2 nodad
		route add 192.168.$4.9 dev $2
	EOT
	on "$3" ip -batch - <<-EOT
		address add 192.168.$4.9/24 dev eth0
		address add fd0$4::9/64 dev eth0 nodad
		route add 192.168.$other.0/24 via 192.168.$4.1
		route add fd0$other::/64 via fd0$4::2
	EOT
}

# capture HOST DEVICE FILTER: into HOST.txt, until the lab ends.
capture() {
	background "$1" "$1.txt" tcpdump -n -l -A --immediate-mode -i "$2" "$3"
	eventually grep -q "^listening on" "$1.txt"
}

# transfers FROM ADDRESS [OPTION]...: half a megabyte of TCP. Each needs a server of its own, since one that has just
# served may still be busy, or between two listening sockets.
transfers() {
	iperf "$@" --bytes 500K >transfer.json || true
	holds transfer.json '.error == null and .end.sum_received.bytes > 0'
}

@test "IPv4 and IPv6 pass both ways, over reservations in every AS" {
	gateways

	pings alice 192.168.2.1
	pings alice fd02::1
	pings bob 192.168.1.1
	pings bob fd01::1
	for host in alice bob; do
		peer_is $host '.sent == {reserved: 20, best_effort: 0, excess: 0} and .received == 20'
		gateway_is $host '.refused == {}'
	done

	# Probes have priority too, but come nowhere near this many.
	on alice ping -q -f -c 1000 -w 20 192.168.2.1
	for router in a core b; do (($(counted $router reserved) >= 2040)); done

	iperf_server bob
	transfers alice 192.168.2.1
	iperf_server bob 5202
	transfers alice fd02::1 --reverse --port 5202

	fulmar lab stop alice
	run ! on alice ip route get 192.168.2.1
}

# goes_as CLASS COMMAND...: what alice sends meanwhile is all `reserved`, or all `best_effort`.
goes_as() {
	local before
	before=$(gateway alice | jq '.peers[0].sent')
	on alice "${@:2}" &>/dev/null || true
	eventually peer_is alice ".sent.$1 > $before.$1 and (.sent | del(.$1)) == ($before | del(.$1))"
}

# knock_goes_as CLASS PROTOCOL ADDRESS PORT: one datagram, or one attempt to connect.
knock_goes_as() { goes_as "$1" bash -c "echo >/dev/$2/$3/$4"; }

@test "rules choose by protocol, port, DSCP and prefix" {
	gateways 'rules=[{ protocol = "udp", ports = "10000-10010" }, { dscp = 46 },\
		{ source = "192.168.1.4/31" }, { protocol = "icmp", destination = "fd02::5/128" }]'
	on alice ip address add 192.168.1.5 dev lo
	on bob ip address add fd02::5 dev lo

	knock_goes_as best_effort udp 192.168.2.1 9999
	knock_goes_as reserved udp 192.168.2.1 10000
	knock_goes_as reserved udp fd02::1 10010
	knock_goes_as best_effort udp fd02::1 10011
	knock_goes_as best_effort tcp 192.168.2.1 10000

	goes_as reserved ping -c 1 -Q 184 192.168.2.1
	goes_as reserved ping -c 1 -Q 184 fd02::1
	goes_as best_effort ping -c 1 -Q 180 192.168.2.1
	goes_as best_effort ping -c 1 fd02::1

	goes_as reserved ping -c 1 -I 192.168.1.5 192.168.2.1
	goes_as best_effort ping -c 1 192.168.2.1
	goes_as reserved ping -c 1 fd02::5
	knock_goes_as best_effort udp fd02::5 9999
}

# packets_for SIZE ADDRESS: how many SCION packets carry an IP packet of that size, which may not be fragmented.
packets_for() {
	local before header=28
	[[ $2 != *:* ]] || header=48
	before=$(arrivals bob)
	on alice ping -q -f -c 200 -w 20 -M "do" -s $(($1 - header)) "$2" >/dev/null || return
	echo $((($(arrivals bob) - before) / 200))
}

@test "the MTU fits the path, and TCP from behind the gateway is clamped to it" {
	gateways
	behind alice eth0 carol 1
	mtu=$(gateway alice | jq .mtu)
	((mtu > 1280))
	on alice ip -json link show fulmar0 | holds /dev/stdin ".[0].mtu == $mtu"
	[[ $(packets_for "$mtu" 192.168.2.1) == 1 ]]

	capture carol eth0 'tcp dst portrange 5201-5202 and (ip6[53] == 2 or tcp[tcpflags] == tcp-syn)'
	capture bob fulmar0 'tcp dst portrange 5201-5202 and (ip6[53] == 2 or tcp[tcpflags] == tcp-syn)'
	iperf_server bob
	transfers carol 192.168.2.1
	iperf_server bob 5202
	transfers carol fd02::1 --port 5202
	grep -q "IP .*mss 1460," carol.txt
	grep -q "IP .*mss $((mtu - 40))," bob.txt
	eventually grep -q "IP6 .*mss 1440," carol.txt
	eventually grep -q "IP6 .*mss $((mtu - 60))," bob.txt

	run -1 on carol ping -n -c 1 -M "do" -s $((mtu - 27)) 192.168.2.1
	[[ $output == *"mtu = $mtu"* ]]
}

@test "IPv6 packets of 1280 bytes cross a path with less room" {
	gateways mtu=1280
	gateway_is alice '.mtu == 1280'

	[[ $(packets_for 1280 fd02::1) == 2 && $(packets_for 1000 fd02::1) == 1 ]]
	iperf_server bob
	transfers alice fd02::1
	(($(counted core too_big) == 0))
}

answers() { grep -c "bytes from" ping.log; }
has_more_answers_than() { (($(answers) > $1)); }

@test "no ping is lost while secrets, reservations and paths are renewed" {
	# Paths and reservations change at each multiple of four hours, and a gateway asks for paths every 30 s.
	gateways "settings.agent.clock_offset=\"$((14400 - ($(date +%s) + 20) % 14400))s\""
	background alice ping.log ping -n -i 0.01 192.168.2.1
	eventually has_more_answers_than 0
	first=$(gateway alice | jq '.peers[0]')
	holds /dev/stdin '.renewals == 0' <<<"$first"

	patience=40 eventually peer_is alice ".renewals > 0 and .reserved_until > $first.reserved_until"
	for host in alice bob; do patience=40 eventually peer_is $host '.renewals >= 2'; done
	eventually has_more_answers_than $(($(answers) + 50))

	awk -F 'icmp_seq=' '/bytes from/ { count++; if ($2 + 0 > last) last = $2 + 0 } END { exit count != last }' ping.log
	for host in alice bob; do peer_is $host '.sent.best_effort == 0 and .path_changes == 0'; done
	for router in a core b; do router_status $router | holds /dev/stdin 'all(.links[]; .sent.demoted == 0)'; done
}

@test "when a path fails the gateways move to another, and with none left they say so" {
	gateways
	peer_is alice '.paths == 2'
	used=$(gateway alice | jq --raw-output '.peers[0].path | capture("#0>(?<egress>[0-9]+)").egress')
	spare=$((3 - used))

	on a ip link set "ext$used" down
	eventually peer_is alice ".state == \"reserved\" and .path_changes > 0 and (.path | contains(\"#0>$spare \"))"
	eventually pings alice 192.168.2.1

	on a ip link set "ext$spare" down
	eventually peer_is alice '.state == "unreachable"'
	eventually has_logged alice "does not answer on any path"

	on a ip link set "ext$used" up
	eventually both_reserve
	eventually pings alice 192.168.2.1
}

# refused_as HOST REASON COUNT
refused_as() { eventually gateway_is "$1" ".refused.$2 == $3"; }

# junk FROM [OPTION]...: sends bob's gateway perf's packets, which are no frames. $junk is the sender, which waits for a report.
junk() {
	fulmar lab exec "$1" fulmar perf client "$(fulmar lab address bob --port 30256)" --path "$(fulmar lab path alice bob)" \
		--time 20ms "${@:2}" &>/dev/null 3>&- &
	junk=$!
}

@test "packets from outside the peer's prefixes, from a stranger and malformed ones are refused by name" {
	gateways
	capture bob fulmar0 icmp
	on alice ip address add 192.168.7.7 dev lo

	run -1 on alice ping -c 3 -i 0.01 -W 0.1 -I 192.168.7.7 192.168.2.1
	refused_as bob foreign_source 3
	on alice ip route add 192.168.7.0/24 dev fulmar0
	run -1 on alice ping -c 3 -i 0.01 -W 0.1 192.168.7.8
	refused_as alice no_route 3

	junk carol
	eventually gateway_is bob '.refused | keys == ["foreign_source", "unknown_peer"]'
	fulmar lab stop alice
	junk alice --bind "$(fulmar lab address alice):30256"
	eventually gateway_is bob '.refused.malformed > 0 and .peers[0].received == 0'
	kill "$junk"
	wait "$junk" || true

	# Alice now believes that bob's site is larger than it is.
	sed -i 's|192.168.2.0/24|192.168.2.0/23|' "$(fulmar lab config alice)"
	fulmar lab start alice
	eventually both_reserve
	run -1 on alice ping -c 3 -i 0.01 -W 0.1 192.168.3.1
	refused_as bob foreign_destination 3

	pings alice 192.168.2.1
	eventually grep -q "192.168.1.1 > 192.168.2.1" bob.txt
	run ! grep -E '192\.168\.(7\.7|3\.1)' bob.txt
}

@test "the gateway does not encrypt, and WireGuard runs inside it" {
	gateways 'rules=[{ protocol = "udp", ports = "51820" }]'
	# The MTU that wg-quick would choose. Fragments have no ports, and would miss the rule.
	wireguard alice 192.168.1.1 bob 192.168.2.1 $(($(gateway alice | jq .mtu) - 80))
	capture bob eth0 udp

	pings alice 172.16.0.2 -p "$(printf private | od -An -tx1 | tr -d ' ')"
	iperf_server bob
	transfers alice 172.16.0.2 --bitrate 5M
	peer_is alice '.sent | .reserved > 100 and .best_effort == .excess'

	pings alice 192.168.2.1 -p "$(printf public | od -An -tx1 | tr -d ' ')"
	eventually grep -q public bob.txt
	run ! grep private bob.txt
}

@test "gateways on the routers' own machines serve the hosts behind them" {
	sed -e 's/gateway\.alice/gateway.a/; s/gateway\.bob/gateway.b/; s/^between = .*/between = ["a", "b"]/' \
		"$BATS_TEST_DIRNAME/networks/gateways.toml" >shared.toml
	fulmar lab up shared.toml
	eventually both_reserve a b
	behind a int0 alice 1
	behind b int0 bob 2

	pings a 192.168.2.1
	eventually pings alice fd02::9
	pings bob 192.168.1.9
	for host in a b; do peer_is $host '.sent | .reserved >= 15 and .best_effort == 0'; done
	iperf_server bob
	transfers alice 192.168.2.9
	iperf_server bob 5202
	transfers alice fd02::9 --reverse --port 5202
}
