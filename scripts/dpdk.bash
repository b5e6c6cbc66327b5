# Puts a router's veths under the dpdk engine, through DPDK's net_af_xdp driver.
# shellcheck shell=bash

# behind_tap NAMESPACE VETH: moves its MAC address, MTU, IPv4 address and neighbours to a new TAP, tap_VETH.
behind_tap() {
	local commands
	commands=$({ ip -n "$1" -json address show dev "$2" && ip -n "$1" -json neighbour show dev "$2" nud permanent; } |
		jq --raw-output --slurp --arg veth "$2" --arg tap "tap_$2" '
			"address flush dev \($veth)", "link set \($veth) arp off", "tuntap add dev \($tap) mode tap",
			(.[0][0] | "link set \($tap) address \(.address) mtu \(.mtu) up",
				(.addr_info[] | "address add \(.local)/\(.prefixlen) dev \($tap)")),
			(.[1][] | "neighbour add \(.dst) lladdr \(.lladdr) dev \($tap)")')
	ip -n "$1" -batch - <<<"$commands"
}

# dpdk_table VETH...: prints the router's [dpdk].
dpdk_table() {
	local veth
	echo '[dpdk]'
	echo 'eal = ["--no-pci", "--no-huge", "-m", "512", "--no-shconf", "--no-telemetry"]'
	for veth; do echo "ports.tap_$veth.device = \"net_af_xdp_$veth,iface=$veth,busy_budget=0\""; done
}

# dpdk_keeps_to FOLDER PINS: where DPDK and libxdp put what they would leave in /run and /sys/fs/bpf.
dpdk_keeps_to() { export RUNTIME_DIRECTORY=$1 LIBXDP_BPFFS=$2 LIBXDP_SKIP_DISPATCHER=1; }
