#!/usr/bin/env bats
# The guard as an admin runs it: policies, RPKI, reloads, restarts, and beside a router. Its client is of its own AS,
# so both derive their keys from one master key.
# shellcheck disable=SC2034,SC2154,SC2016

bats_require_minimum_version 1.5.0
load helpers
load guard
load lifecycle

setup_file() {
	internet_up client server outsider
	mkdir keys
	echo AAECAwQFBgcICQoLDA0ODw== | tee keys/master0.key >keys/master1.key
	start server sink socat -u UDP6-RECV:7000,rcvbuf=1000000 OPEN:arrived,creat,append
	write_config client <<-EOT
		$(own_keys)
		[signer]
		devices = ["eth0"]
		destination = [
			{ prefix = "$(ip4 server)/32", port = 7000, as = $server_as },
			{ prefix = "$(ip6 server)/128", port = 7000, as = $server_as },
		]
	EOT
	start_agent client
	eventually status_is client '.signer.keys | .missing == 0 and .ready > 0'
	jq --null-input --arg ip "$(ip4 server)" '{isd_as: "1-ff00:0:110", dispatched_ports: "31000-32767",
		border_routers: {br: {internal_addr: "\($ip):30042", interfaces: {}}}}' >topology.json
}

teardown_file() { internet_down; }

setup() {
	cd "$scratch" || return
	truncate --size=0 arrived server.log
}

teardown() {
	touch enough
	stop router
	[[ ! -e router.toml ]] || at server fulmar detach --config router.toml
	rm -f router.toml
	remove_agent server
	nothing_is_left
}

own_keys() { printf '[keys]\nas = %s\nmaster = "%s"\n' "$server_as" "$scratch/keys/master0.key"; }

# configure GUARD SERVICE: the keys of the two tables.
configure() {
	write_config server <<-EOT
		$(own_keys)
		[guard]
		$1
		[guard.services.sink]
		listen = ["$(ip4 server):7000", "[$(ip6 server)]:7000"]
		$2
	EOT
}

guard() { configure "$@" && start_agent server; }

logged() { (($(grep -c "$2" server.log) >= $1)); }

reload() {
	local before
	before=$(grep -c reloaded server.log) || true
	configure "$@" && signal server HUP && eventually logged $((before + 1)) reloaded
}

count() { agent_status server | jq --arg reason "$1" '.guard.services.sink.reasons[$reason] // 0'; }

# send NODE ADDRESS TEXT [COUNT] [PORT]
send() { at "$1" bash -c 'for ((n = 0; n < $2; n++)); do echo "$1" >"/dev/udp/$0/$3"; done' "$2" "$3" "${4:-1}" "${5:-7000}"; }

# judged NODE REASON [ADDRESS]: a datagram from there, whose text is the reason, is counted under it.
judged() {
	local before
	before=$(count "$2")
	send "$1" "${3:-$(ip4 server)}" "$2"
	eventually status_is server ".guard.services.sink.reasons.$2 == $before + 1"
}

# arrived TEXT...: the service has got these and no others.
arrived() { eventually has_got "$*"; }

has_got() { [[ $(xargs <arrived) == "$1" ]] || fail "the service got: $(xargs <arrived)"; }

nothing_is_left() {
	[[ $(at server ip -json link show | jq -c 'map(.xdp // .ifname)') == '["lo","eth0"]' ]] &&
		[[ -z $(at server tc filter show dev eth0 egress) && $(at server tc qdisc show) != *clsact* ]] &&
		[[ -z $(in_lab find /sys/fs/bpf -path '/sys/fs/bpf/server/*') ]]
}

# Numbered datagrams from client, and unsigned ones from outsider, until `end_traffic` or for a minute.
begin_traffic() {
	rm -f enough ./*.sent
	local node
	for node in client outsider; do
		start $node $node.stream bash -c 'exec 5<> <(:)
			for ((n = 0; n < 30000; n++)); do
				[[ -e enough ]] && break
				echo "$0 $n" >"/dev/udp/$1/7000"
				read -rt 0.002 -u 5
			done
			echo $n >"$0.sent"' $node "$(ip4 server)"
	done
	traffic_flows
}

has_lines() { (($(grep -c "$1" arrived) >= $2)); }

traffic_flows() { eventually has_lines client $(($(wc -l <arrived) + 20)); }

# Every signed datagram has arrived, without its trailer, and no other.
end_traffic() {
	traffic_flows
	touch enough
	eventually test -s client.sent -a -s outsider.sent
	eventually has_lines client "$(<client.sent)"
	diff <(sort -k2n arrived) <(seq -f 'client %.0f' 0 $(($(<client.sent) - 1)))
	(($(<outsider.sent) > 20))
}

start_router() {
	printf 'general.id = "br"\nxdp.pin_dir = "/sys/fs/bpf/server"\nagent = {state_dir = "router", runtime_dir = "router"}\n' >router.toml
	start server router fulmar run --config router.toml --engine "${FULMAR_ENGINE:-xdp}"
	eventually router_sees_its_port
}

router_sees_its_port() {
	local before
	before=$(at server fulmar status --config router.toml --json | jq -e '.links[0].received') || return
	send outsider "$(ip4 server)" 'no SCION' 1 30042
	at server fulmar status --config router.toml --json | holds /dev/stdin ".links[0].received > $before and .devices != []"
}

@test "unsigned packets are dropped, passed, allowed or only reported, and signed ones arrive" {
	guard '' 'unsigned = "drop"'
	status_is server '.guard.devices == [{name: "eth0", mode: "native", behind_router: false}]'
	judged outsider unsigned_dropped
	judged outsider unsigned_dropped "$(ip6 server)"
	judged client verified
	judged client verified "$(ip6 server)"
	arrived verified verified

	reload '' 'unsigned = "pass"'
	judged outsider unsigned_passed
	reload '' $'unsigned = "drop"\nallow = ["203.0.113.0/24"]'
	judged outsider unsigned_passed
	judged outsider unsigned_dropped "$(ip6 server)"
	reload "report_only = true"$'\n'"block = [$server_as]" 'unsigned = "drop"'
	judged outsider unsigned_dropped
	judged client as_blocked
	arrived verified verified unsigned_passed unsigned_passed unsigned_dropped as_blocked
}

@test "rates hold unsigned prefixes, ASes and listed prefixes to their burst" {
	local case node reason start
	guard '' 'prefix_rate = 3'
	for case in 'outsider unsigned_limited' 'client as_limited as_rate = 3' \
		'client source_limited prefix_rates = {"192.0.2.0/24" = 3}'; do
		read -r node reason case <<<"$case"
		reload "$case" 'prefix_rate = 3'
		start=$SECONDS
		send "$node" "$(ip4 server)" "$reason" 200
		eventually has_lines "$reason" 3
		eventually status_is server ".guard.reasons.$reason + $(grep -c "$reason" arrived) == 200"
		(($(grep -c "$reason" arrived) <= 3 * (SECONDS - start + 2)))
	done
}

@test "sources are blocked and admitted by AS and by prefix" {
	guard 'block = ["192.0.2.0/24"]' $'unsigned = "pass"\nadmit = ["192.0.2.2", "2001:db8:1::/48"]'
	judged client source_blocked
	judged outsider source_blocked
	judged client verified "$(ip6 server)"
	reload '' 'admit = ["AS64511"]'
	judged client as_blocked
	reload '' "admit = [\"AS$server_as\"]"
	judged client verified
	arrived verified verified
}

publish() { printf '%s\n' "$@" >vrps.new && mv vrps.new vrps; }

@test "an AS signs only for addresses that the RPKI export leaves it, and a bad export keeps the old one" {
	local rpki="rpki = \"$scratch/vrps\""
	publish '{"roas": [{"asn": "AS64511", "prefix": "192.0.2.0/24", "maxLength": 24}]}'
	guard "$rpki" ''
	judged client not_owner
	judged client verified "$(ip6 server)"

	publish 'ASN,IP Prefix,Max Length,Trust Anchor' AS64511,192.0.2.0/24,24,a "AS$server_as,192.0.0.0/16,16,a" AS0,2001:db8::/32,48,a
	eventually status_is server '.guard.rpki.records == 3'
	judged client verified
	judged client not_owner "$(ip6 server)"

	publish '{"roas": [{"asn": 1, "pre'
	eventually status_is server '.guard.rpki | .records == 3 and .refused == 1 and (.last_error | test("vrps: .*line 2"))'
	judged client not_owner "$(ip6 server)"
	run -2 fulmar check --config "$(config_of server)"
	[[ $output == *guard.rpki*vrps* ]]

	publish AS0,2001:db8::/32,48,a
	reload "$rpki"$'\n'"owners = {\"2001:db8:1::/48\" = [$server_as]}" ''
	eventually status_is server '.guard.rpki | .records == 2 and .last_error == null'
	judged client verified "$(ip6 server)"
	arrived verified verified verified
}

@test "reloads, a kill and a restart lose no signed packet and let no other in; after detach all get in" {
	guard '' 'unsigned = "drop"'
	begin_traffic
	reload 'as_rate = 1000000' 'unsigned = "drop"'
	configure '' 'unsigned = "everything"' && signal server HUP
	eventually logged 1 'reload refused.*guard.services.sink.unsigned'
	configure 'devices = ["eth9"]' 'unsigned = "pass"' && signal server HUP
	eventually logged 1 'reload refused.*no device "eth9"'
	configure 'devices = ["eth0", "lo"]' 'unsigned = "pass"' && signal server HUP
	eventually logged 1 'reload refused.*lo is not an Ethernet'
	stop server KILL
	traffic_flows
	guard '' 'unsigned = "drop"'
	end_traffic
	status_is server ".guard.reasons | .verified == $(<client.sent) and .unsigned_dropped == $(<outsider.sent)"

	run -1 at server fulmar detach --config "$(config_of server)"
	stop server
	run -0 at server fulmar detach --config "$(config_of server)"
	[[ $output == 'detached "guard" from 1 device' ]]
	send outsider "$(ip4 server)" unguarded
	eventually has_lines unguarded 1
}

@test "a router comes, restarts and goes on the guard's device, which stays guarded" {
	guard '' 'unsigned = "drop"'
	begin_traffic
	start_router
	eventually status_is server '.guard.devices[0].behind_router'
	stop router && stop server
	start_router
	traffic_flows
	start_agent server
	traffic_flows
	stop router && stop server
	at server fulmar detach --config router.toml
	traffic_flows
	start_agent server
	status_is server '.guard.devices[0].behind_router == false'
	end_traffic
}

@test "a guard comes and goes behind a router, and no second guard takes its place" {
	start_router
	guard '' 'unsigned = "drop"'
	judged outsider unsigned_dropped
	judged client verified
	eventually router_sees_its_port
	sed 's/server\.state/other.state/' "$(config_of server)" >other.toml
	run -1 at server fulmar run --config other.toml
	[[ $output == *"eth0 already has another agent's guard"* ]]
	remove_agent server
	send outsider "$(ip4 server)" unguarded
	arrived verified unguarded
	eventually router_sees_its_port
}

@test "an upgrade and a lost tc filter leave the guard at work" {
	guard '' 'unsigned = "drop"'
	begin_traffic
	at server fulmar upgrade --config "$(config_of server)"
	end_traffic
	at server tc qdisc delete dev eth0 clsact
	eventually at server sh -c 'tc filter show dev eth0 egress | grep fulmar_sign'
}

@test "a guard and another's program never take each other's place behind a router" {
	compile_foreign xdp.frags 1
	in_lab bpftool prog load "$PWD/foreign.o" /sys/fs/bpf/theirs
	start_router
	guard '' ''
	echo 'xdp.next.eth0 = "/sys/fs/bpf/theirs"' >>router.toml
	run -2 at server fulmar reload --config router.toml
	says "xdp.next.eth0 = *a guard or signer runs behind the router"
	remove_agent server
	at server fulmar reload --config router.toml
	configure '' ''
	run -1 at server fulmar run --config "$(config_of server)"
	says "the router on eth0 runs another program behind itself"
}

@test "a device that is made anew is guarded again" {
	at server ip link add spare type veth peer spare2
	guard 'devices = ["eth0", "spare"]' ''
	at server ip link delete spare
	eventually status_is server '.guard | (.trouble | test("spare")) and (.devices | length) == 1'
	at server ip link add spare type veth peer spare2
	eventually status_is server '.guard | .trouble == null and (.devices | length) == 2'
	at server ip -json link show spare | holds /dev/stdin '.[0].xdp'
	at server ip link delete spare
}

@test "status and metrics report the guard, alone and in a router's file, with three capabilities" {
	local router name
	publish AS1,10.0.0.0/8,8,a
	for router in '' $'[general]\nid = "br"\nconfig_dir = "'$scratch'"'; do
		configure "rpki = \"$scratch/vrps\"" $'unsigned = "drop"\n[metrics]\nprometheus = "127.0.0.1:9100"\n'"$router"
		[[ -z $router ]] || sed -i "s/^as = .*/as = \"1-ff00:0:110\"/" "$(config_of server)"
		start server server setpriv --bounding-set=-all,+bpf,+net_admin,+perfmon fulmar run --config "$(config_of server)"
		eventually agent_status server
		judged outsider unsigned_dropped
		at server curl --silent --fail --noproxy '*' http://127.0.0.1:9100/metrics >scraped
		grep -Fx 'fulmar_guard_packets_total{reason="unsigned_dropped",service="sink"} 1' scraped
		grep -Fx 'fulmar_guard_packets_total{reason="replay",service="sink"} 0' scraped
		[[ -z $router ]] || grep ^router_ scraped
		while read -r name; do
			grep -qF "\`$name\`" "$tests/../docs/metrics.md" || fail "the manual lacks $name"
		done < <(awk '$2 == "TYPE" && $3 ~ /^fulmar_/ { print $3 }' scraped)
		run -0 at server fulmar status --config "$(config_of server)"
		[[ $output == *'guard on eth0 (native'* ]]
		grep -E '^sink .* drop +0 +0 +1$' <<<"$output"
		remove_agent server
		nothing_is_left
	done
}

@test "on Linux 6.1 a guard drops unsigned packets alone, behind a router and after it" {
	mkdir guest && cp -r keys topology.json guest
	echo 'general.id = "br"' >guest/router.toml
	cat >guest/guard.toml <<-EOT
		keys = { as = $server_as, master = "keys/master0.key" }
		guard = { capacity = 1024, flows = 1024, services.a = { listen = ["$(ip4 server):53"], unsigned = "drop" } }
	EOT
	run -0 --separate-stderr "$tests/../scripts/guest" --fulmar "$(type -P fulmar)" --file guest --program ip \
		--module veth --module sch_ingress --module cls_bpf --timeout 200 -- sh -ec '
		cd guest
		ip=/usr/local/bin/ip
		$ip netns add peer && $ip link add wire up type veth peer wire netns peer && $ip address add "$0/24" dev wire
		$ip -n peer address add 198.51.100.9/24 dev wire && $ip -n peer link set wire up
		ready() { until fulmar status --config "$1" >/dev/null 2>&1; do kill -0 $! && sleep 0.2 || exit 1; done; }
		ask() {
			$ip netns exec peer timeout 1 nslookup -type=a example.org "$0" >/dev/null 2>&1 || true
			fulmar status --config guard.toml --json
		}
		fulmar run --config guard.toml >&2 &
		ready guard.toml && ask
		fulmar run --config router.toml >&2 &
		ready router.toml && ask
		kill $! && wait $! && fulmar detach --config router.toml >&2 && ask' "$(ip4 server)"
	jq --slurp 'map(.guard.reasons.unsigned_dropped)' <<<"$output" | holds /dev/stdin '0 < .[0] and .[0] < .[1] and .[1] < .[2]'
}
