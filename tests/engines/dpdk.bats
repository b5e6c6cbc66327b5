#!/usr/bin/env bats
# The dpdk engine on veths, without huge pages: its TAPs, queues and buffers, and what it says when it cannot start.
# shellcheck disable=SC2154

bats_require_minimum_version 1.5.0
load ../helpers
load ../scenarios
load ../ip

export FULMAR_ENGINE=dpdk

setup() { lab_setup; }
teardown() { lab_teardown; }

line() { network line "$@" && serve bob; }

engine_is() { router_status "$1" | jq .dpdk | holds /dev/stdin "$2"; }

# refuses PATTERN SED_SCRIPT: core does not start with its configuration so edited, and says that.
refuses() {
	sed -e "$2" "$(fulmar lab config core)" >"$(as_dir core)/edited.toml"
	run ! on core env RUNTIME_DIRECTORY="$scratch" LIBXDP_BPFFS="$FULMAR_LAB/bpf" LIBXDP_SKIP_DISPATCHER=1 \
		timeout 30 fulmar run --engine dpdk --config "$(as_dir core)/edited.toml"
	[[ $output == *$1* ]] || fail "expected: $1"$'\n'"$output"
}

# behind_pcap ROUTER DEVICE: turns a veth into a port on net_pcap, as an admin would a NIC: its TAP gets its address.
behind_pcap() {
	local address
	address=$(on "$1" ip -json address show dev "$2" scope global | jq --raw-output '.[0].addr_info[0] | "\(.local)/\(.prefixlen)"')
	on "$1" ip -batch - <<-EOT
		address flush dev $2
		link set $2 down
		link set $2 name dpdk-$2 arp off addrgenmode none
		link set dpdk-$2 up
		tuntap add $2 mode tap
		address add $address dev $2
		link set $2 mtu 9000 up
	EOT
	configure "$1" "dpdk.ports.$2" device "\"net_pcap_$2,rx_iface_in=dpdk-$2,tx_iface=dpdk-$2\""
}

# role NODE TABLE: starts another agent there, with the keys of AS 64500.
role() {
	cat >"$1.toml" <<-EOT
		keys = { as = 64500, master = "$(as_dir b)/keys/master0.key" }
		xdp.pin_dir = "$FULMAR_LAB/bpf"
		agent = { state_dir = "$1.state", runtime_dir = "$1.run" }
		$2
	EOT
	background "$1" "$1.role.log" fulmar run --config "$1.toml"
	eventually on "$1" fulmar status --config "$1.toml"
}

says() { on bob bash -c "echo $1 >/dev/udp/$address/7000"; }

is_heard() { says "$1" && grep -qx "$1" arrived; }

guard_counted() { on b fulmar status --config b.toml --json | holds /dev/stdin ".guard.reasons.$1 > 0"; }

@test "the workers forward plain and reserved packets, also from IPv4 to IPv6 and back" {
	more_network=$'[as.c]\nisd_as = "1-ff00:0:113"\nhosts = ["carol"]\n[[link]]\nfrom = "core#3"\nto = "c#1"\ntype = "child"\nunderlay = "ipv6"' line
	serve carol
	grant core 1 2 10mbit core.res
	delivers alice bob --reservation core.res
	link_is core 2 ".sent.priority >= $(jq .sent flow.json) and .sent.relayed == 0"
	engine_is core ".sent >= $(jq .sent flow.json) and .unsent == 0 and all(.ports[]; .driver == \"net_af_xdp\" and .up)"
	delivers alice carol
	link_is core 3 ".sent.best_effort >= $(jq .sent flow.json) and .sent.relayed == 0"
	on core fulmar status --config "$(fulmar lab config core)" | grep -E '^ext3 +net_af_xdp +up'
}

@test "what is not SCION reaches the kernel, which answers and routes through the TAPs" {
	bottleneck 40mbit
	route_across_bottleneck
	pings mallory "$(fulmar lab address victim)" -s 1472
	iperf_server victim
	iperf mallory "$(fulmar lab address victim)" --bytes 1M | holds /dev/stdin '.end.sum_received.bytes > 0'
	eventually engine_is transit '.passed > 500 and .buffers.sending <= 256'
	link_is transit 2 '.sent.kernel > 100'
}

@test "a flood that the kernel routes costs a reserved flow nothing, unless kernel_traffic is off" {
	bottleneck 20mbit
	route_across_bottleneck
	iperf_server victim
	background mallory flood.log iperf3 --client "$(fulmar lab address victim)" --udp --bitrate 60M --length 1200 --time 30
	eventually has_more_than victim 1000
	flow --reservation alice.res >protected.json
	holds protected.json '.sent > 0 and .received == .sent and .queue_drops == 0'
	link_is transit 2 '.sent.kernel_refused > 1000'

	configure transit links.2 kernel_traffic false
	fulmar lab reload transit
	flow --reservation alice.res >exposed.json
	holds exposed.json '.loss >= 0.03 and .queue_drops > 0'
}

@test "a guard on a TAP drops what is unsigned and passes what is signed, while the workers forward" {
	line
	address=$(address_on b int0)
	background b sink.log socat -u UDP4-RECV:7000 OPEN:arrived,creat,append
	eventually is_heard unguarded

	role b "guard.services.sink = { listen = [\"$address:7000\"], unsigned = \"drop\" }"
	says unsigned
	eventually guard_counted unsigned_dropped
	role bob "signer = { devices = [\"eth0\"], destination = [{ prefix = \"$address/32\", port = 7000, as = 64500 }] }"
	eventually is_heard signed
	guard_counted verified
	run ! grep unsigned arrived
	delivers alice bob
}

@test "two workers share a link's flows, and the buffers come back after an overload and a link flap" {
	line 'rate="10gbit"'
	# net_af_xdp takes only one of a veth's queues. net_af_packet copies frames, so the kernel must refuse its own.
	on core sysctl --quiet net.ipv4.conf.dpdk-{int0,ext1,ext2}.rp_filter=1
	sed -i -e 's/net_af_xdp/net_af_packet/' -e 's/busy_budget=0/qpairs=2/' "$(fulmar lab config core)"
	configure core dpdk cpus "[$(two_cpus | tr ' ' ,)]"
	configure core dpdk spread true
	restart core
	eventually links_are_up a core b
	for _ in {1..8}; do send alice bob --rate 200mbit --size 100 --time 200ms >/dev/null; done
	on core ip link set ext2 down
	eventually link_is core 2 '.up | not'
	on core ip link set ext2 up
	eventually links_are_up a core b
	eventually delivers alice bob
	engine_is core ".workers == $(two_cpus | wc -w) and (.workers == 1 or .spread > 0) and .received > 5000"
	# A driver keeps the last burst that it sent until it sends the next.
	eventually engine_is core '.buffers | .free > 0 and .sending <= 256'
}

@test "the router comes back after a kill, and a stop gives the ports back" {
	line
	restart core --kill
	eventually links_are_up a core b
	eventually delivers alice bob
	on core ip -json link show dpdk-ext1 | holds /dev/stdin '.[0].xdp'
	on core tc filter show dev ext1 egress | grep -q bpf
	fulmar lab stop core
	on core ip -json link show dpdk-ext1 | holds /dev/stdin '.[0].xdp | not'
	[[ ! $(on core tc filter show dev ext1 egress) ]]
}

@test "jumbo frames cross a driver that carries them, and are refused at start by one that does not" {
	run ! network line mtu=9000
	[[ $output == *'has an MTU of 9000, and the driver net_af_xdp carries'* ]]

	FULMAR_ENGINE=xdp line mtu=9000
	fulmar lab stop core
	on core fulmar detach --config "$(fulmar lab config core)"
	configure core dpdk eal '["--no-pci", "--no-huge", "-m", "256", "--no-shconf", "--no-telemetry"]'
	configure core dpdk busy_poll false
	behind_pcap core ext1
	behind_pcap core ext2
	background core core.log env RUNTIME_DIRECTORY="$scratch" fulmar run --engine dpdk --config "$(fulmar lab config core)"
	eventually links_are_up a core b
	eventually delivers alice bob --size 8500
	engine_is core ".sent >= $(jq .sent flow.json) and all(.ports[]; .driver == \"net_pcap\")"
}

@test "a missing library, driver, huge page, queue or TAP is named with its fix" {
	line
	fulmar lab stop core
	mkdir empty
	refuses 'absent.so*make dpdk' '/^\[dpdk\]/a library = "absent.so"'
	refuses 'no port for net_absent_ext1*librte-net-' 's/net_af_xdp_ext1/net_absent_ext1/'
	refuses 'needs free huge pages*vm.nr_hugepages' "s|\"--no-huge\"|\"--huge-dir=$scratch/empty\"|"
	refuses 'no memory for*raise -m' 's/"-m", "[0-9]*"/"-m", "16"/'
	refuses 'ext1 needs 9*dpdk.ports.ext1.queues' '/^\[dpdk.ports.ext1/a queues = 9'
	refuses 'could not set up a receive queue*the queues that its arguments name' 's/busy_budget=0/start_queue=9/'
	refuses 'ip tuntap add dev absent mode tap' 's/dpdk.ports.ext1/dpdk.ports.absent/'
	refuses 'add a table \[dpdk.ports.TAP\]' '/^\[dpdk.ports/,/^device/d'
	fulmar lab start core
	eventually links_are_up a core b
	eventually delivers alice bob
}
