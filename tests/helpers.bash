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
	cd / && fulmar lab down 2>/dev/null && rm -rf "$scratch"
}

# network NAME [VARIABLE=VALUE]...: builds tests/networks/NAME.toml, with VALUE for each line `VARIABLE = ...`.
network() {
	local file=$tests/networks/$1.toml edit edits=(-e '')
	for edit in "${@:2}"; do
		grep -q "^${edit%%=*} = " "$file" || fail "$file has no line for ${edit%%=*}" || return
		edits+=(-e "s|^${edit%%=*} = .*|${edit%%=*} = ${edit#*=}|")
	done
	sed "${edits[@]}" "$file" >network.toml
	fulmar lab up network.toml >/dev/null
}

fail() {
	echo "$*" >&2
	return 1
}

# holds FILE CONDITION [JQ OPTION]...: the JSON in FILE meets a condition written in jq.
holds() {
	jq --exit-status "${@:3}" "$2" "$1" >/dev/null || fail "$1 does not meet: $2 ${*:3}"$'\n'"$(jq -c . "$1")"
}

# eventually COMMAND...: tries a command until it succeeds, for up to 20 s.
eventually() {
	local deadline=$((SECONDS + 20))
	until "$@" >/dev/null 2>&1; do
		((SECONDS < deadline)) || { "$@" && return || fail "still not true after 20 s: $*" || return; }
		sleep 0.05
	done
}

# on NODE COMMAND...
on() { fulmar lab exec "$@"; }

# router_status ROUTER
router_status() { on "$1" fulmar status --config "$(fulmar lab config "$1")" --json; }

# link_status ROUTER INTERFACE
link_status() { router_status "$1" | jq --argjson id "$2" 'first(.links[] | select(.interface == $id))'; }

# link_is ROUTER INTERFACE CONDITION
link_is() { link_status "$1" "$2" | holds /dev/stdin "$3"; }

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
# forwarded, and $path_file replaces the shortest path. Its priority keeps its rate up on a busy machine.
client_command() {
	client=(fulmar lab exec "$1" nice -n -10 ${cpu:+taskset --cpu-list "$cpu"} fulmar perf client --json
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

# set_clock ROUTER OFFSET: restarts its agent with a clock that is off by that much.
set_clock() {
	fulmar lab stop "$1"
	sed -i -e '/^clock_offset = /d' -e "/^\[agent\]/a clock_offset = \"$2\"" "$(fulmar lab config "$1")"
	fulmar lab start "$1"
}
