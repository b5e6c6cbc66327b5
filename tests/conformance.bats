#!/usr/bin/env bats
# `fulmar trace` with both engines: against the reference router's vectors, on real captures, and on bad input.

bats_require_minimum_version 1.5.0
load helpers
load vectors

setup() { lab_setup; }
teardown() { lab_teardown; }

conforms() {
	require_vectors
	vector_cases | fulmar trace --engine "$1" --jsonl >results
	assert_conforms results
	holds results 'map(select(.verdict == "forward")) | length > 0 and all(.fast_path)' --slurp
}

@test "XDP answers every vector as the reference did, and forwards without the agent" { conforms xdp; }

# bats test_tags=no-bpf
@test "the native build does too" { conforms native; }

# bats test_tags=no-bpf
@test "a wrong byte or priority would not conform" {
	conforms native
	for fault in '.packet_out |= "ff" + .[2:]' '.priority |= not'; do
		jq --compact-output --slurp "first(.[] | select(.priority)) |= ($fault) | .[]" results >wrong
		run -1 assert_conforms wrong
		((${#lines[@]} == 1))
	done
}

# a_case [JQ FILTER]: a packet from a host, with a hop MAC of zeros.
a_case() {
	jq --null-input --compact-output '{name: "forged", ingress: {from: "host"}, now: {sec: 1800000000, nsec: 0},
		router: {master_key: ("5ec4e7" * 6), isd_as: "1-ff00:0:110", interfaces: [{id: 1, link_type: "child", owner: "self"}]},
		packet_in: ("000000011112000001000000" + "0001ff0000000111" + "0001ff0000000110" + "0a0000020a000001"
			+ "00002000" + "010000006b49d200" + "003f00000001000000000000" + "003f00010000000000000000")} | '"${1:-.}"
}

@test "cases are read through a byte order mark, CRLF, blank lines and a missing last newline" {
	printf '\xef\xbb\xbf%s\r\n\r\n%s' "$(a_case)" "$(a_case '.name = "a\n\"b\"" | .packet_in = ""')" >cases
	for engine in xdp native; do
		fulmar trace --engine $engine --jsonl <cases >results
		holds results '. == [
			{name: "forged", verdict: "scmp", scmp_type: 4, scmp_code: 51, scmp_pointer: 48, reason: "bad_mac", fast_path: false},
			{name: "a\n\"b\"", verdict: "drop", reason: "truncated", fast_path: true}]' --slurp
	done
}

# bad_line TEXT LINE: after a good case, the line is refused with that text.
bad_line() {
	{ a_case && echo "$2"; } >cases
	local status=0
	fulmar trace --jsonl <cases >results 2>error || status=$?
	[[ $status == 2 && $(<error) == *"line 2: "*"$1"* && $(<error) != *5ec4e7* ]] || fail "$status: $(<error)"
	holds results 'map(.name) == ["forged"]' --slurp
}

@test "a bad line is refused by its number and field, after the answers before it" {
	bad_line "expected" "nonsense"
	bad_line "a line of its own" "$(a_case)$(a_case)"
	bad_line "missing field \`now\`" "$(a_case 'del(.now)')"
	bad_line "packet_in" "$(a_case '.packet_in = "abc"')"
	bad_line "packet_in" "$(a_case '.packet_in = "00" * 65536')"
	bad_line "router.master_key" "$(a_case '.router.master_key += "zz"')"
	bad_line "router.interfaces[0].link_type" "$(a_case '.router.interfaces[0].link_type = "uncle"')"
	bad_line "the limit is 255" "$(a_case '.router.interfaces |= [.[0] + {id: range(1; 256)}]')"
	bad_line "no such link" "$(a_case '.ingress = {from: "external", interface: 2}')"
	bad_line "limit of 1048576 bytes" "$(a_case '.name = "x" * 1048576')"
}

# capture FILE [TCPDUMP OPTION]...: alice's first ten packets of a reserved flow, as she sends them.
capture() {
	on alice timeout 20 tcpdump -Z root --immediate-mode -c 10 -w "$1" "${@:2}" 'udp and greater 1000' 2>"$1.log" 3>&- &
	local tcpdump=$!
	eventually grep -q listening "$1.log"
	send alice bob --rate 2mbit --size 1000 --time 200ms --reservation a.res >/dev/null
	wait $tcpdump
}

reserved_line() {
	network line
	serve bob
	grant a 0 1 10mbit a.res
	config=$(fulmar lab config a)
	device=$(on alice ip -json link show | jq --raw-output 'first(.[] | select(.link_type == "ether")).ifname')
}

words() {
	local word
	for word; do
		printf '%b' "$(printf '\\x%02x' $((word & 255)) $((word >> 8 & 255)) $((word >> 16 & 255)) $((word >> 24 & 255)))"
	done
}

# as_pcapng FILE [SECONDS]: prints a little-endian pcap with times in microseconds as a pcapng, that much later.
as_pcapng() {
	local at=24 seconds micros len padding
	words 0x0a0d0d0a 28 0x1a2b3c4d 1 -1 -1 28 1 20 1 0 20
	while read -r seconds micros len _ < <(od -An -tu4 -j $at -N 16 "$1"); do
		micros=$(((seconds + ${2:-0}) * 1000000 + micros)) padding=$((-len & 3))
		words 6 $((32 + len + padding)) 0 $((micros >> 32)) $micros "$len" "$len"
		dd if="$1" iflag=skip_bytes,count_bytes skip=$((at + 16)) count="$len" status=none
		head -c $padding /dev/zero
		words $((32 + len + padding))
		at=$((at + 16 + len))
	done
}

@test "a capture gets the verdicts that the running router gave, at the time that it was made" {
	reserved_line
	capture micro.pcap -i "$device"
	capture nano.pcap -i "$device" --time-stamp-precision nano
	as_pcapng micro.pcap >flow.pcapng
	(($(counted a reserved) >= 20))
	tcpdump -Z root -r flow.pcapng >/dev/null

	for file in micro.pcap nano.pcap flow.pcapng; do
		fulmar trace --config "$config" --engine xdp --json $file >results
		holds results 'length == 10 and all(.reason == "reserved" and .egress_interface == 1 and .fast_path)' --slurp
		fulmar trace --config "$config" --engine native --json $file | cmp - results
	done
	run -0 fulmar trace --config "$config" micro.pcap
	[[ ${lines[9]} == "    10  forward on interface 1 with priority (reserved)" ]]
	as_pcapng micro.pcap 10 >late.pcapng
	run -0 fulmar trace --config "$config" late.pcapng
	[[ ${lines[9]} == "    10  forward on interface 1 (stale)" ]]

	head -c 16 /dev/urandom | base64 >"$(dirname "$config")/keys/master0.key"
	run -0 fulmar trace --config "$config" micro.pcap
	[[ ${lines[0]} == *"SCMP type 4 code 51 (bad_mac)" ]]
	run -0 fulmar trace --config "$(fulmar lab config b)" micro.pcap
	[[ ${lines[0]} == *"leave to the kernel (not_scion)" ]]
}

@test "a capture that cannot be judged is refused, with the cause" {
	reserved_line
	capture whole.pcap -i "$device"
	capture any.pcap -i any
	capture headers.pcap -i "$device" -s 200
	head -c 3000 whole.pcap >cut.pcap
	: >empty.pcap
	for refusal in "any.pcap: *capture on one device" "headers.pcap: frame 1: *tcpdump -s 0" "cut.pcap: frame 3: " \
		"empty.pcap: this is no pcap" "network.toml: this is no pcap" "absent.pcap: No such file"; do
		run -2 fulmar trace --config "$config" "${refusal%%:*}"
		# shellcheck disable=SC2053 # a pattern
		[[ $output == *$refusal* ]] || fail "$output"
	done
}
