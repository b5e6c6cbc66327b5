# What the tests that run a lab share. Files go into a scratch directory, which is also the working directory.
# shellcheck shell=bash

tests=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
PATH=$(dirname "$(realpath -m "${FULMAR:-$tests/../build/fulmar}")"):$PATH:/usr/sbin:/sbin

# Not under TMPDIR, which can be too deep for the routers' sockets.
lab_setup() {
	scratch=$(mktemp -d /tmp/fulmar.XXXXXX)
	export FULMAR_LAB=$scratch/lab
	cd "$scratch" || return
}

# Ends whatever still runs in the lab too.
lab_teardown() {
	rm -f "$scratch/steady.on"
	cd / && fulmar lab down 2>/dev/null && rm -rf "$scratch"
}

# network NAME [VARIABLE=VALUE]...: builds tests/networks/NAME.toml, with VALUE for each line `VARIABLE = ...`.
# $more_network, if set, is added at its end.
network() {
	local file=$tests/networks/$1.toml edit edits=(-e '')
	for edit in "${@:2}"; do
		grep -q "^${edit%%=*} = " "$file" || fail "$file has no line for ${edit%%=*}" || return
		edits+=(-e "s|^${edit%%=*} = .*|${edit%%=*} = ${edit#*=}|")
	done
	sed "${edits[@]}" "$file" - <<<"${more_network:-}" >network.toml
	fulmar lab up network.toml >/dev/null
}

fail() {
	echo "$*" >&2
	return 1
}

# holds FILE CONDITION [JQ OPTION]...: the JSON in FILE meets a condition written in jq.
holds() {
	local json
	json=$(cat "$1") || return
	# With `input`, an empty file fails; jq 1.6 would otherwise call it a success.
	jq --exit-status --null-input "${@:3}" "input | ($2)" <<<"$json" >/dev/null ||
		fail "$1 does not meet: $2 ${*:3}"$'\n'"$(jq -c . <<<"$json")"
}

# eventually COMMAND...: tries a command until it succeeds, for up to $patience seconds, or 20.
eventually() {
	local deadline=$((SECONDS + ${patience:-20}))
	until "$@" >/dev/null 2>&1; do
		((SECONDS < deadline)) || { "$@" && return || fail "still not true after ${patience:-20} s: $*" || return; }
		sleep 0.05
	done
}

# Goes before a command that must keep a flood up on a busy machine. Where the kernel shares the CPUs among sessions, `nice`
# counts only within one, so the command gets a session of its own that comes first.
# shellcheck disable=SC2016
ahead=(setsid sh -c '[ ! -e /proc/self/autogroup ] || echo -10 >/proc/self/autogroup; exec "$@"' -)

# run_demo NAME [COMMAND]...: runs it into demo.json and story.txt, and sets `demo_lab` to its lab. COMMAND must exec a `fulmar`.
run_demo() {
	local program=("${@:2}")
	"${program[@]:-fulmar}" demo "$1" --json >demo.json 2>story.txt 3>&- &
	demo_lab=/run/fulmar-demo.$!
	wait $! && return
	fulmar lab down --dir "$demo_lab" # In case it crashed.
	fail "$(cat story.txt demo.json)"
}

# flood_demo NAME [COMMAND]...: the same, ahead of other work. If it finds that the machine was too busy, it gets two more
# tries. A demo that counts a protected flow's packets reports their loss before that.
flood_demo() {
	local program=("${@:2}")
	for _ in 1 2 3; do
		run_demo "$1" "${ahead[@]}" "${program[@]:-fulmar}" && return
		grep -q 'try again when the machine is less busy' story.txt || break
	done
	return 1
}

# Goes before an `ip` that loads an object. Without a BPF file system at the usual place, it would write into any that it
# finds, such as another suite's, or mount one on the machine.
# shellcheck disable=SC2016,SC2034
own_bpffs=(unshare --mount sh -c 'mount -t bpf bpf /sys/fs/bpf && exec "$@"' -)

# on NODE COMMAND...
on() { fulmar lab exec "$@"; }

# background NODE LOG COMMAND...: runs it there until the lab ends, or for five minutes.
background() {
	fulmar lab exec "$1" timeout 5m "${@:3}" >"$2" 2>&1 3>&- &
	disown
}

# router_status ROUTER
router_status() { on "$1" fulmar status --config "$(fulmar lab config "$1")" --json; }

# link_status ROUTER INTERFACE
link_status() { router_status "$1" | jq --argjson id "$2" 'first(.links[] | select(.interface == $id))'; }

# link_is ROUTER INTERFACE CONDITION
link_is() { link_status "$1" "$2" | holds /dev/stdin "$3"; }

# links_are_up ROUTER...
links_are_up() {
	local router
	for router; do router_status "$router" | holds /dev/stdin 'all(.links[]; .up)' || return; done
}

# never_flapped ROUTER CHANGES: its BFD sessions are up, and have changed state as often as when `bfd_changes` printed that.
bfd_changes() { router_status "$1" | jq '[.links[].bfd_changes] | add'; }
never_flapped() { links_are_up "$1" && router_status "$1" | holds /dev/stdin "[.links[].bfd_changes] | add == $2"; }

# counted ROUTER REASON: how many packets it has counted under that reason.
counted() { router_status "$1" | jq --arg reason "$2" '.reasons[$reason] // 0'; }

# grant ROUTER INGRESS EGRESS BANDWIDTH FILE [OPTION]...: for ten minutes, unless an option says otherwise.
grant() {
	local duration=(--duration 10m)
	[[ " ${*:6} " != *" --duration "* ]] || duration=()
	fulmar grant --config "$(fulmar lab config "$1")" --ingress "$2" --egress "$3" --bandwidth "$4" --out "$5" \
		--force "${duration[@]}" "${@:6}" >/dev/null
}

perf_port=31000

is_listening() { [[ $(on "$1" ss --no-header --udp --listening "sport = $perf_port") ]]; }

# serve HOST...: starts a perf server on each, which ends with the lab or after two minutes.
serve() {
	local host
	for host; do
		fulmar lab exec "$host" fulmar perf server --listen "$(fulmar lab address "$host" --port $perf_port)" \
			--time 2m >"$host.log" 2>&1 3>&- &
		disown
	done
	for host; do eventually is_listening "$host"; done
}

# Sets `client` to the command line of a perf client. $cpu, if set, is where it runs and so where its packets are
# forwarded, and $path_file replaces the shortest path. Its priority keeps its rate up on a busy machine,
# and with $comes_first also against other sessions.
client_command() {
	client=(${comes_first:+"${ahead[@]}"} fulmar lab exec "$1" nice -n -10 ${cpu:+taskset --cpu-list "$cpu"} fulmar perf client --json
		"$(fulmar lab address "$2" --port $perf_port)" --path "${path_file:-$(fulmar lab path "$1" "$2")}" "${@:3}")
}

# send FROM TO [OPTION]...: runs a perf client, and prints its report.
send() {
	client_command "$@"
	"${client[@]}"
}

# start_sending FROM TO [OPTION]...: the same in the background; $! is the client.
start_sending() {
	client_command "$@"
	"${client[@]}" 3>&- &
}

# delivers FROM TO [OPTION]...: a short flow arrives whole. The server's report takes the same path back.
delivers() {
	send "$1" "$2" --rate 5mbit --time 200ms "${@:3}" >flow.json
	holds flow.json '.sent > 0 and .received == .sent'
}

# arrivals HOST: how many frames its kernel has received.
arrivals() { on "$1" ip -json -statistics link show dev eth0 | jq '.[0].stats64.rx.packets'; }

has_more_than() { (($(arrivals "$1") > $2)); }

# packets_reach HOST: waits for some more of a flow.
packets_reach() { eventually has_more_than "$1" $(($(arrivals "$1") + 30)); }

# start_steady_flow [OPTION]...: from alice to bob, who must be serving. Returns once it arrives. It is a relay of short
# flows that overlap, so it lasts as long as the test needs on a machine of any speed, or for a minute.
start_steady_flow() {
	client_command alice bob --rate 500kbit --size 500 --time 2s "$@"
	touch steady.on
	{
		for _ in {1..60}; do
			[[ -e steady.on ]] || break
			{ "${client[@]}" || echo '{"failed": true}'; } &
			sleep 1
		done
		[[ ! -e steady.on ]] || echo '{"failed": true}'
		wait
	} >>steady.jsonl 3>&- &
	steady=$!
	packets_reach bob
}

# Sums it up in steady.json. It has `failed` if a report is missing, or if it ran out before the test did.
end_steady_flow() {
	packets_reach bob && rm steady.on && wait "$steady" || return
	jq --slurp '{sent: map(.sent) | add, received: map(.received) | add, failed: any(.failed)}' steady.jsonl >steady.json
}

steady_flow_was_whole() { end_steady_flow && holds steady.json '(.failed | not) and .sent > 0 and .received == .sent'; }

# as_dir ROUTER: the folder with its configuration, topology.json and keys.
as_dir() { dirname "$(fulmar lab config "$1")"; }

# edit_topology ROUTER FILTER [JQ OPTION]...: rewrites the topology.json of its AS with jq.
edit_topology() {
	local file edited
	file=$(as_dir "$1")/topology.json
	edited=$(jq "${@:3}" "$2" "$file") && echo "$edited" >"$file"
}

# configure ROUTER TABLE KEY VALUE: sets a key in its configuration, as the lab writes it.
configure() {
	local file
	file=$(fulmar lab config "$1")
	grep -qxF "[$2]" "$file" || echo "[$2]" >>"$file"
	sed -i -e "/^\[$2\]/,/^\[/ { /^$3 = /d }" -e "/^\[$2\]/a $3 = $4" "$file"
}

# restart ROUTER [OPTION]...
restart() { fulmar lab stop "$@" && fulmar lab start "$1"; }

# set_clock ROUTER OFFSET: restarts its agent with a clock that is off by that much.
set_clock() {
	configure "$1" agent clock_offset "\"$2\""
	restart "$1"
}
