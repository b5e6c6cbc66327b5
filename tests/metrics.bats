#!/usr/bin/env bats
# The metrics and HTTP endpoints are upstream's, as a scrape of its router shows, and ours move with real traffic.

bats_require_minimum_version 1.5.0
load helpers
load upstream

setup() {
	lab_setup
	# Where scripts/install leaves promtool.
	PATH=$PATH:${XDG_CACHE_HOME:-$HOME/.cache}/fulmar/bin
}

teardown() { lab_teardown; }

status_pages=http://127.0.0.1:30442
api=http://127.0.0.1:31142/api/v1

# request NODE CURL_ARGUMENT...
request() { on "$1" curl --silent --show-error --noproxy '*' --max-time 15 "${@:2}"; }

# code NODE CURL_ARGUMENT...: prints the status of the answer.
code() { request "$@" --output /dev/null --write-out '%{http_code}'; }

scrape() { request "$1" --fail "$status_pages/metrics"; }

# total NODE NAME [LABEL=VALUE]...: the sum of the series that have these labels. There must be one.
total() {
	scrape "$1" | jq --raw-input --null-input --exit-status --args '
		$ARGS.positional as [$name] | ($ARGS.positional[1:] | map(sub("=(?<value>.*)"; "=\"\(.value)\""))) as $labels
		| [inputs | select(startswith($name + "{") and ($labels - split("[{,}]"; "") == [])) | split(" ")[-1] | tonumber]
		| add' "${@:2}"
}

# total_is CONDITION NODE NAME [LABEL=VALUE]...
total_is() { total "${@:2}" | holds /dev/stdin ". $1" || fail "of ${*:2}"; }

# lab_with_metrics NETWORK [VARIABLE=VALUE]...
lab_with_metrics() {
	network "$@"
	for router in $(fulmar lab show --json | jq --raw-output '.nodes[] | select(.config).name'); do
		configure "$router" metrics prometheus '"127.0.0.1:30442"'
		configure "$router" api addr '"127.0.0.1:31142"'
		restart "$router"
	done
}

# Files for a router on alice's loopback, where it has no neighbours. They suit upstream's router too.
lone_router_files() {
	echo 'version = 1
		as.a = { isd_as = "1-ff00:0:1", core = true, hosts = ["alice"] }' >network.toml
	fulmar lab up network.toml >/dev/null
	cp -r "$(as_dir a)/keys" .
	jq --null-input '
		def link($n; $link_to): {isd_as: "1-ff00:0:11\($n)", $link_to, mtu: (1400 + $n), remote_interface_id: 9,
			underlay: {local: "127.0.\($n).1:50000", remote: "127.0.\($n).2:50000"}};
		{isd_as: "1-ff00:0:110", mtu: 1472, dispatched_ports: "all",
		 control_service: {cs1: {addr: "127.0.0.11:30252"}, cs2: {addr: "127.0.0.12:30252"}},
		 discovery_service: {cs1: {addr: "127.0.0.11:30252"}},
		 border_routers: {
			br1: {internal_addr: "127.0.0.1:30042", interfaces: {
				"1": (link(1; "parent") | .bfd.desired_min_tx_interval = "1500ms"),
				"2": (link(2; "child") | .bfd = {disable: true, detect_mult: 5})}},
			br2: {internal_addr: "127.0.0.2:30042", interfaces: {"3": link(3; "peer"), "4": link(4; "child")}}}}' >topology.json
	cat >upstream.toml <<-END
		general = { id = "br1", config_dir = "$PWD" }
		metrics.prometheus = ":30442"
		api.addr = "localhost:31142"
	END
	cat upstream.toml - >fulmar.toml <<<'agent = { state_dir = "state", runtime_dir = "run" }'
}

start_lone() {
	background alice router.log "$@"
	eventually request alice --fail "$api/info"
	eventually scrape alice
	lone=$(request alice "$api/info" | awk '$1 == "pid:" { print $2 }')
}

is_gone() { ! kill -0 "$1"; }

stop_lone() { kill "$lone" && eventually is_gone "$lone"; }

run_lone=(fulmar run --engine socket --config fulmar.toml)

# observe NAME: records what the lone router shows after a datagram of junk in each of four size classes.
observe() {
	for size in 63 64 1000 8192; do
		# Its next header is UDP, without which upstream would not count it as processed.
		head -c $size /dev/zero | tr '\0' '\21' >junk
		on alice bash -c 'cat >/dev/udp/127.0.0.1/30042' <junk
	done
	eventually total_is '== 4' alice router_dropped_pkts_total reason=invalid
	# How much BFD has been sent depends on the moment.
	scrape alice | grep -E '^(# TYPE )?router_' | sed -E '/type="other"|^router_bfd_sent/ s/ [^ ]+$//' | sort >"$1.series"
	request alice "$api/interfaces" | jq --sort-keys 'map_values(sort_by(.interface_id))' >"$1.interfaces"
	for url in "$status_pages/log/level" "$api/log/level"; do
		request alice "$url"
		request alice "$url" -X PUT --data level=debug
		request alice "$url" -X PUT --json '{"level": "ERROR"}'
		code alice "$url" -X PUT --json '{"level": "loud"}'
		code alice "$url" -X PUT --json '{}'
		code alice "$url" -X PUT --data other=1
		code alice "$url" -X DELETE
		request alice "$url"
	done >"$1.answers"
	for url in "$status_pages"/{,info,config,topology} "$api"/{info,config,absent}; do code alice "$url"; done >>"$1.answers"
}

@test "on the same files, every series, interface and answer is upstream's" {
	lone_router_files
	need_upstream router
	# shellcheck disable=SC2154 # need_upstream sets it.
	start_lone "$upstream/router" --config upstream.toml
	observe upstream
	stop_lone
	start_lone "${run_lone[@]}"
	observe ours

	[[ $(grep -c '^# TYPE' upstream.series) == 16 ]]
	for kind in series interfaces answers; do diff "upstream.$kind" "ours.$kind"; done
}

# Prints the series of SCION traffic that have moved in the routers between alice, bob and carol.
series_in_use() {
	delivers alice bob --size 700
	delivers alice carol --size 300
	for router in a mid1 mid2 b c; do
		scrape "$router" | grep -E '^router_(output.*type="(in|out|.*_transit)"|input.*"(256_511|512_1023)")' |
			sed -En "/ 0$/! s/(.*) .*/$router \1/p"
	done | sort
}

@test "the same flows move the same series as in upstream's routers" {
	lab_with_metrics internet
	serve bob carol
	eventually links_are_up a mid1 mid2 b c
	series_in_use >ours
	use_upstream a mid1 mid2 b c
	series_in_use >theirs
	for type in in out in_transit out_transit br_transit; do grep -q "type=\"$type\"" theirs; done
	diff theirs ours
}

@test "promtool accepts the metrics, but for one of upstream's names, and the manual lists them" {
	lone_router_files
	start_lone "${run_lone[@]}"
	scrape alice >scraped
	grep -v router_service_instance_count scraped | promtool check metrics
	run ! promtool check metrics <scraped
	[[ $output == 'router_service_instance_count non-histogram and non-summary metrics should not have "_count" suffix' ]]

	mapfile -t names < <(awk '$2 == "TYPE" && $3 !~ /^process_/ { print $3 }' scraped)
	((${#names[@]} > 16))
	for name in "${names[@]}"; do grep -qF "\`$name\`" "$BATS_TEST_DIRNAME/../docs/metrics.md" || fail "the manual lacks $name"; done
}

counters_move() {
	lab_with_metrics line "engine=\"$1\"" 'rate="2mbit"'
	serve bob
	eventually links_are_up a core b
	total_is '== 1' core fulmar_build_info "engine=$1"
	total_is '== 2' core router_interface_up
	total_is '== 250000' a fulmar_link_rate_bytes_per_second interface=1

	grant a 0 1 500kbit a.res
	send alice bob --rate 200kbit --size 600 --time 500ms --reservation a.res >flow.json
	holds flow.json '.sent > 0 and .received == .sent'
	sent=$(jq .sent flow.json)
	total_is "== $sent" core router_input_pkts_total interface=1 neighbor_isd_as=1-ff00:0:111 sizeclass=512_1023
	total_is "== $sent" core router_output_pkts_total interface=2 type=br_transit sizeclass=512_1023
	total_is "/ $sent | . >= 512 and . < 1024" b router_output_bytes_total interface=internal type=in sizeclass=512_1023
	total_is "== $(counted a reserved) and . > 0" a fulmar_sent_packets_total interface=1 class=priority
	total_is "== $(counted a reserved)" a fulmar_received_packets_total interface=internal reason=reserved
	total_is ">= $sent" core fulmar_sent_packets_total interface=2 class=best_effort
	total_is '> 0' a fulmar_cache_misses_total interface=internal cache=key
	total_is '== 0' a fulmar_refused_packets_total

	# Beyond the reservation, and beyond the link.
	send alice bob --rate 10mbit --time 300ms --reservation a.res --overuse >/dev/null
	total_is "== $(link_status a 1 | jq .sent.demoted) and . > 0" a fulmar_demoted_packets_total interface=1
	refused=$(link_status a 1 | jq .sent.refused)
	total_is "== $refused and . > 0" a fulmar_refused_packets_total interface=1
	total_is "== $(counted a link_full) and . > 0" a router_dropped_pkts_total interface=internal reason=busy_forwarder

	total_is '> 0' core router_bfd_sent_packets_total interface=1
	total_is '> 0' core router_bfd_received_packets_total interface=1
	changes=$(total core router_bfd_state_changes_total interface=2)
	on b ip link set ext1 down
	eventually total_is '== 0' core router_interface_up interface=2
	eventually total_is "> $changes" core router_bfd_state_changes_total interface=2
	request core "$api/interfaces" | holds /dev/stdin '[.interfaces[].state] == ["up", "down"]'
}

@test "counters move with traffic on the xdp engine" { counters_move xdp; }

@test "counters move with traffic on the socket engine" { counters_move socket; }

@test "metrics and pages follow a reload, and hold no key" {
	lone_router_files
	start_lone "${run_lone[@]}"
	jq 'del(.border_routers.br1.interfaces["2"], .control_service.cs1) | .control_service.cs2.addr = "127.0.0.13:30252"' \
		topology.json >edited.json
	cp edited.json topology.json
	kill -HUP "$lone"
	eventually total_is '== 1' alice fulmar_reloads_total result=done
	total_is '== 1' alice router_service_instance_count service=CS
	total_is '== 5' alice router_service_instance_changes_total service=CS
	total_is '== 1' alice router_service_instance_changes_total service=DS
	run ! total alice router_input_pkts_total interface=2

	echo '{' >topology.json
	kill -HUP "$lone"
	eventually total_is '== 1' alice fulmar_reloads_total result=refused
	request alice "$status_pages/topology" | diff - edited.json
	cp edited.json topology.json
	request alice "$status_pages/config" >shown.toml
	diff <(fulmar check --config shown.toml --json) <(fulmar check --config fulmar.toml --json)

	request alice --fail "$status_pages"/{,info,config,topology,metrics} "$api"/{info,config,interfaces} >pages
	for key in keys/*.key; do
		run -1 grep -F -e "$(<"$key")" -e "$(base64 -d "$key" | od -An -tx1 | tr -d ' \n')" pages
	done
}

@test "a level that is PUT decides what is logged" {
	lone_router_files
	start_lone "${run_lone[@]}"
	reloads=0
	for level in error info; do
		request alice --fail -X PUT --data "level=$level" "$api/log/level"
		kill -HUP "$lone"
		eventually total_is "== $((++reloads))" alice fulmar_reloads_total result=done
	done
	[[ $(grep -c reloaded router.log) == 1 ]]
}

@test "a port alone is served on IPv4 and IPv6, and a port in use is refused by its key" {
	lone_router_files
	start_lone "${run_lone[@]}"
	[[ $(code alice 'http://[::1]:30442/metrics') == 200 ]]
	sed -i s/br1/br2/ fulmar.toml
	run -1 on alice timeout 20 "${run_lone[@]}"
	[[ $output == *"cannot listen on :30442 (metrics.prometheus): Address already in use"* ]]
	sed -i /^metrics/d fulmar.toml
	run -1 on alice timeout 20 "${run_lone[@]}"
	[[ $output == *"cannot listen on localhost:31142 (api.addr): Address already in use"* ]]
}

accepted() { on alice ss --no-header --tcp --processes state established 'sport = 30442' | grep -c fulmar; }

has_accepted() { [[ $(accepted) == "$1" ]]; }

@test "long requests are refused, and silent clients are few and are sent away" {
	lone_router_files
	start_lone "${run_lone[@]}"
	[[ $(code alice -X PUT --json "$(printf '%-1024s' '{"level": "info"}')" "$api/log/level") == 200 ]]
	[[ $(code alice -X PUT --json "$(printf '%-1025s' '{"level": "info"}')" "$api/log/level") == 413 ]]
	[[ $(code alice --header "Padding: $(printf '%020000d' 0)" "$api/info") == 431 ]]

	# shellcheck disable=SC2016
	background alice silent.log bash -c 'for n in {1..20}; do exec {n}<>/dev/tcp/127.0.0.1/30442; done; echo open; sleep 60'
	eventually grep -q open silent.log
	eventually has_accepted 16
	on alice fulmar status --config fulmar.toml >/dev/null
	[[ $(code alice "$api/info") == 200 ]]
	# It waits its turn, which comes only when they are sent away.
	[[ $(code alice "$status_pages/metrics") == 200 ]]
}
