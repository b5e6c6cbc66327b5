#!/usr/bin/env bats
# `fulmar grant` as an operator uses it. No router runs.

bats_require_minimum_version 1.5.0
load helpers

# Interfaces 1 and 2 can each protect 16 Mbit/s, and interface 3 has no rate.
setup() {
	cd "$BATS_TEST_TMPDIR" || return
	mkdir keys
	head -c 16 /dev/urandom | base64 | tee keys/master0.key >keys/master1.key
	jq --null-input '{isd_as: "1-ff00:0:110", mtu: 1472, border_routers: {br: {internal_addr: "192.0.2.1:30001",
		interfaces: [range(1; 4) | {key: tostring, value: {isd_as: "1-ff00:0:\(.)", link_to: "child", mtu: 1472,
			underlay: {local: "198.51.100.1:5000\(.)", remote: "198.51.100.2:5000\(.)"}}}] | from_entries}}}' >topology.json
	cat >router.toml <<-'END'
		general = { id = "br", config_dir = "." }
		links.1.rate = "20mbit"
		links.2.rate = "20mbit"
		agent.state_dir = "state"
	END
}

granted() { fulmar grant --config router.toml --list --json | jq length; }

# refused STATUS TEXT INGRESS EGRESS BANDWIDTH FILE [OPTION]...
refused() {
	run "-$1" issue "${@:3}"
	[[ $output == *"$2"* ]] || fail "$output"
}

issue() {
	fulmar grant --config router.toml --ingress "$1" --egress "$2" --bandwidth "$3" --out "$4" --duration 10m "${@:5}"
}

@test "a reservation's key goes into a private file and nowhere else" {
	issue 1 2 10mbit a.res --json >terms.json
	holds terms.json '.res_id == 0 and .ingress == 1 and .egress == 2 and .bandwidth_bps == 10240000 and .duration == 600'
	[[ $(stat --format %a a.res) == 600 ]]

	fulmar grant --config router.toml --list >list.txt
	grep -q '10.24 Mbit/s' list.txt
	[[ $(grep --recursive --files-with-matches "$(jq --raw-output .key a.res)" .) == ./a.res ]]
}

@test "a link is never oversold, also by commands that run at once" {
	local holders=() holder
	for holder in {1..12}; do
		issue 1 2 2048kbit "$holder.res" &>/dev/null &
		holders+=($!)
	done
	wait "${holders[@]}" || true
	jq --slurp . ./*.res >all.json
	holds all.json 'map(.res_id) | sort == [range(7)]'

	refused 1 'interface 2 has 1.664 Mbit/s left as egress' 0 2 2mbit late.res
	issue 0 2 2mbit later.res --start "$(($(date +%s) + 700))"
}

@test "capacity returns when a reservation ends, by the agent's clock" {
	issue 1 2 15mbit a.res
	refused 1 'interface 1 has' 1 2 15mbit b.res
	echo 'agent.clock_offset = "11m"' >>router.toml
	issue 1 2 15mbit b.res
	[[ $(granted) == 1 ]]
}

@test "a refusal names its cause, takes no capacity and loses no key" {
	issue 1 2 1mbit a.res
	cp a.res original

	refused 2 'has no interface 9; it has 0, 1, 2, 3' 1 9 1mbit b.res
	refused 2 'under [links.3]' 1 3 1mbit b.res
	refused 2 'is not a bandwidth' 1 2 10 b.res
	refused 2 'would have ended' 1 2 1mbit b.res --start 2020-01-01T00:00:00Z
	refused 2 'a.res exists' 1 2 1mbit a.res
	refused 1 'missing/b.res: cannot write it' 1 2 1mbit missing/b.res
	run -2 fulmar grant --config router.toml
	[[ $(granted) == 1 && ! -e b.res ]]
	cmp a.res original

	issue 1 2 1mbit a.res --force
	holds a.res '.res_id == 1'
}
