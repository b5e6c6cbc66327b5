# Two namespaces, and the contenders that take turns at forwarding between them. Needs root, lib.bash and
# scripts/build-rig.
#
#   tester                            router
#   link1 10.0.1.2  ───────────────▶  link1 10.0.1.1   interface 1
#     ▲ recycle (XDP)                   │ the contender
#   link2 10.0.2.2  ◀───────────────  link2 10.0.2.1   interface 2
#
# A contender is a pair of functions, start_NAME and stop_NAME.
# shellcheck shell=bash disable=SC2154

source "$repo/scripts/dpdk.bash"

fulmar=${FULMAR:-$repo/build/fulmar} generator=$repo/build/rig object=$repo/build/rig.bpf.o
read -r worker_cpu tester_cpu < <(sed -n 's/^Cpus_allowed_list:\s*//p' /proc/self/status | grep -o '[0-9]*' | sed -n '1p;$p' | xargs)
# Room for 1,500 B of payload.
mtu=1700
router=fulmar-rig-$$-router tester=fulmar-rig-$$-tester
work=$(mktemp -d -t fulmar-rig.XXXXXX)
daemon=
dpdk_keeps_to "$work" "$work/pins"

in_router() { nsenter --net="/run/netns/$router" "$@"; }
in_tester() { nsenter --net="/run/netns/$tester" "$@"; }

stop_daemon() {
	[[ $daemon ]] || return 0
	kill "$daemon" 2>/dev/null || true
	wait "$daemon" || true
	daemon=
}

clean_up() {
	stop_daemon
	ip netns delete "$router" || true
	ip netns delete "$tester" || true
	umount --quiet "$work/pins" || true
	rm -rf "$work"
}
trap clean_up EXIT

make_network() {
	local namespace n
	for namespace in "$router" "$tester"; do
		ip netns add "$namespace"
		ip netns exec "$namespace" sysctl --quiet --ignore net.ipv6.conf.default.disable_ipv6=1
		ip -n "$namespace" link set lo up
	done
	# link0 is the internal interface, and carries nothing. loop.bpf.c relies on the indexes 10 and 11.
	for n in 0 1 2; do
		ip -n "$router" link add "link$n" index $((9 + n)) address "02:00:00:00:0$n:01" type veth \
			peer name "link$n" index $((9 + n)) address "02:00:00:00:0$n:02" netns "$tester"
		set_up_end "$router" "$n" 1 2
		set_up_end "$tester" "$n" 2 1
	done
	# A veth takes redirected frames only with an XDP program or GRO, and a contender may have no program.
	in_router ethtool --features link1 gro on
}

# set_up_end NAMESPACE LINK HOST PEER
set_up_end() {
	ip -n "$1" address add "10.0.$2.$3/24" dev "link$2"
	ip -n "$1" link set "link$2" arp on mtu $mtu up
	ip -n "$1" neighbour replace "10.0.$2.$4" lladdr "02:00:00:00:0$2:0$4" dev "link$2"
}

configure() {
	mkdir "$work"/{keys,pins}
	mount -t bpf bpf "$work/pins"
	for key in "$work"/keys/master{0,1}.key; do (umask 077 && head -c 16 /dev/urandom | base64 >"$key"); done
	jq --null-input '
		def link($n; $isd_as; $link_to):
			{$isd_as, $link_to, mtu: 1672, underlay: {local: "10.0.\($n).1:50000", remote: "10.0.\($n).2:50000"}};
		{isd_as: "1-ff00:0:111", mtu: 1672, dispatched_ports: "31000-32767", border_routers: {br: {
			internal_addr: "10.0.0.1:30042",
			interfaces: {"1": link(1; "1-ff00:0:110"; "parent"), "2": link(2; "1-ff00:0:112"; "child")}
		}}}' >"$work/topology.json"
	cat >"$work/upstream.toml" <<-END
		general = { id = "br", config_dir = "$work" }
		router.bfd.disable = true
	END
	# The same packets circle for a whole run, so they must stay fresh. The rate turns admission on and is never reached.
	cat "$work/upstream.toml" - >"$work/fulmar.toml" <<-END
		links.2.rate = "100gbit"
		hummingbird.freshness = "1h"
		xdp = { mode = "native", pin_dir = "$work/pins" }
		agent = { state_dir = "$work/state", runtime_dir = "$work/run" }
		afxdp.cpus = [$worker_cpu]
		$(dpdk_table link1 link2)
		cpus = [$worker_cpu]
	END
}

# wait_until COMMAND...: for as long as the daemon lives, or half a minute.
wait_until() {
	local deadline=$((SECONDS + 30))
	until "$@" &>/dev/null; do
		if ! kill -0 "$daemon" 2>/dev/null || ((SECONDS > deadline)); then die "never true: $*: $(tail "$work/log")"; fi
		sleep 0.1
	done
}

# start_daemon READY COMMAND...: runs COMMAND in the router's namespace, and waits until READY succeeds.
start_daemon() {
	: >"$work/log"
	nsenter --net="/run/netns/$router" "${@:2}" &>"$work/log" </dev/null &
	daemon=$!
	wait_until "$1"
}

start_redirect() {
	packets=reserved
	ip -n "$router" link set link1 xdpdrv object "$object" program bare_redirect
}

stop_redirect() { ip -n "$router" link set link1 xdpdrv off; }

upstream_listens() { in_router ss --no-header --udp --all src 10.0.1.1:50000 | grep -q .; }

start_upstream() {
	packets=plain
	start_daemon upstream_listens "$upstream_router" --config "$work/upstream.toml"
}

stop_upstream() { stop_daemon; }

fulmar_status() { in_router "$fulmar" status --config "$work/fulmar.toml" --json; }

fulmar_is_ready() { fulmar_status | jq --exit-status '.links[] | select(.interface == 2) | .up and .resolved'; }

# start_fulmar [OPTION]...
start_fulmar() {
	packets=reserved
	start_daemon fulmar_is_ready "$fulmar" run --config "$work/fulmar.toml" "$@"
}

# Checks that every packet counted had priority, and adds the agent's memory to the result.
stop_fulmar() {
	local status peak_kb
	status=$(fulmar_status)
	jq --exit-status --argjson result "$result" '
		.reasons.reserved >= $result.forwarded
		and (.links[] | select(.interface == 2) | .sent | .best_effort == 0 and .demoted == 0)' <<<"$status" >/dev/null ||
		die "not every packet was forwarded as reserved: $result $status"
	peak_kb=$(awk '$1 == "VmHWM:" { print $2 }' "/proc/$daemon/status")
	result=$(jq ".agent_bytes = $peak_kb * 1024" <<<"$result")
	stop_daemon
}

start_xdp() { start_fulmar --engine xdp; }

stop_xdp() {
	stop_fulmar
	in_router "$fulmar" detach --config "$work/fulmar.toml" &>"$work/log" || die "$(<"$work/log")"
}

start_afxdp() { start_fulmar --engine afxdp; }

stop_afxdp() { stop_xdp; }

bare_afxdp_is_ready() { [[ $(ip -n "$router" link show link1) == *prog/xdp* ]]; }

start_bare_afxdp() {
	packets=reserved
	start_daemon bare_afxdp_is_ready taskset --cpu-list "$worker_cpu" "$repo/build/bare_afxdp" "$object" link1 link2
}

stop_bare_afxdp() { stop_daemon; }

start_dpdk() {
	behind_tap "$router" link1
	behind_tap "$router" link2
	start_fulmar --engine dpdk
}

stop_dpdk() {
	local n
	stop_fulmar
	for n in 1 2; do
		ip -n "$router" link delete "tap_link$n"
		set_up_end "$router" $n 1 2
	done
}

testpmd_is_ready() { grep -q 'Port statistics' "$work/log"; }

start_testpmd() {
	packets=reserved
	start_daemon testpmd_is_ready timeout 1m stdbuf -oL dpdk-testpmd \
		--no-pci --no-huge -m 512 --no-shconf --no-telemetry --lcores "0@$tester_cpu,1@$worker_cpu" \
		--vdev net_af_xdp1,iface=link1,busy_budget=0 --vdev net_af_xdp2,iface=link2,busy_budget=0 \
		-- --forward-mode io --max-pkt-len $((mtu + 18)) --total-num-mbufs 16384 --stats-period 60
}

stop_testpmd() { stop_daemon; }

start_socket() { start_fulmar --engine socket; }

stop_socket() { stop_fulmar; }

# generate OPTION...: loads the contender, and prints the generator's report.
generate() {
	# An XDP loop stays on the CPU that first fed it, so this keeps it to one core.
	in_tester taskset --cpu-list "$tester_cpu" "$generator" --object "$object" --device link2 \
		--key "$work/keys/master0.key" --packets "$packets" "$@"
}
