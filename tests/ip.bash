# Ordinary IP in a lab: kernel routes, delay, iperf3 and ping. Needs helpers.bash.
# shellcheck shell=bash

# address_on NODE DEVICE
address_on() { on "$1" ip -json address show dev "$2" scope global | jq --raw-output '[.[0].addr_info[].local | values][0]'; }

# route_via NODE PREFIX ROUTER DEVICE: NODE sends that prefix to ROUTER's address on DEVICE, and ROUTER's kernel forwards.
route_via() {
	on "$3" sysctl --quiet net.ipv4.ip_forward=1
	on "$1" ip route replace "$2" via "$(address_on "$3" "$4")"
}

# On tests/networks/bottleneck.toml, plain IP between mallory and victim.
route_across_bottleneck() {
	local victim mallory
	victim=$(fulmar lab address victim) mallory=$(fulmar lab address mallory)
	route_via mallory "$victim" botnet int0
	route_via botnet "$victim" transit ext3
	route_via transit "$victim" site ext1
	route_via victim default site int0
	route_via site "$mallory" transit ext2
	route_via transit "$mallory" botnet ext1
}

# delay SWITCH HOST MILLISECONDS: holds up what a host sends to its LAN, by whole milliseconds.
# It does without netem, which not every kernel has.
delay() {
	local lan
	lan=$(on "$1" ip -json link show "to-$2" | jq --raw-output '.[0].master')
	on "$1" ip -batch - <<-EOT
		tuntap add near mode tap
		tuntap add far mode tap
		link add delayed up type bridge
		link set to-$2 master delayed
		link set near master delayed up
		link set far master $lan up
	EOT
	rm -rf hub
	# Both programs end when their input does.
	background "$1" hub.log nice -n -10 sh -c "sleep 120 | vde_switch --hub --tap near --sock $PWD/hub"
	eventually test -S hub/ctl
	background "$1" delay.log nice -n -10 sh -c "sleep 120 | wirefilter -v $PWD/hub:tap://far -d LR$3"
}

iperf_listens() { [[ $(on "$1" ss --no-header --tcp --listening "sport = $2") ]]; }

# iperf_server HOST [PORT]
iperf_server() {
	background "$1" "iperf.$1.${2:-5201}.log" iperf3 --server --port "${2:-5201}"
	eventually iperf_listens "$1" "${2:-5201}"
}

# iperf FROM ADDRESS [OPTION]...: prints iperf3's report.
iperf() { on "$1" timeout 1m iperf3 --json --connect-timeout 5000 --client "${@:2}"; }

# tcp_rate FROM ADDRESS SECONDS [OPTION]...: the bits a second that one cubic flow delivers, after its first second.
tcp_rate() {
	iperf "$1" "$2" --congestion cubic --omit 1 --time "${@:3}" | jq --exit-status .end.sum_received.bits_per_second
}

# pings FROM ADDRESS [OPTION]...: all of $ping_count are answered, or five of five. Each has its own process, because ping
# ignores -W once it has a reply.
pings() {
	for _ in $(seq "${ping_count:-5}"); do
		on "$1" ping -n -c 1 -W 2 "${@:3}" "$2" >/dev/null || fail "$1 cannot ping ${*:2}" || return
	done
}

# round_trip FROM ADDRESS: the mean of twenty pings, in milliseconds.
round_trip() { on "$1" ping -n -q -c 20 -i 0.02 "$2" | awk -F / '/^rtt/ { print $5 }'; }

# wireguard HOST ADDRESS HOST ADDRESS MTU: a tunnel of wireguard-go between two hosts that reach each other at those
# addresses. Inside it they are 172.16.0.1 and 172.16.0.2.
wireguard() {
	local hosts=("$1" "$3") addresses=("$2" "$4") keys=("$(wg genkey)" "$(wg genkey)") end host device
	for end in 0 1; do
		# Its control socket is named after the device, in a folder that all namespaces share.
		host=${hosts[end]} device=wg$$.$end
		background "$host" "$device.log" wireguard-go --foreground "$device"
		eventually on "$host" wg set "$device" listen-port 51820
		on "$host" wg set "$device" private-key /dev/stdin peer "$(wg pubkey <<<"${keys[1 - end]}")" \
			endpoint "${addresses[1 - end]}:51820" allowed-ips 172.16.0.0/30 <<<"${keys[end]}"
		on "$host" ip address add "172.16.0.$((end + 1))/30" dev "$device"
		on "$host" ip link set "$device" mtu "$5" up
	done
	eventually pings "$1" 172.16.0.2
}

# The lab ends wireguard-go before it can remove its sockets.
wireguard_teardown() { rm -f "/var/run/wireguard/wg$$".[01].sock; }
