#!/usr/bin/env bats
# The BPF object on the oldest supported kernel, and under other loaders than the agent.

bats_require_minimum_version 1.5.0
load vectors

setup() {
	repo=$BATS_TEST_DIRNAME/..
	object=$repo/build/fulmar.bpf.o
	namespaces=()
}

teardown() {
	for namespace in "${namespaces[@]}"; do ip netns delete "$namespace"; done
}

on_6_1() { "$repo/scripts/guest" --kernel 6.1 --fulmar "${FULMAR:-$repo/build/fulmar}" "$@"; }

# Makes the namespaces $router and $peer, each with one end of a veth named wire.
make_wire() {
	router=fulmar-kernel-$$-router peer=fulmar-kernel-$$-peer
	local namespace host=0
	for namespace in "$router" "$peer"; do
		ip netns add "$namespace"
		namespaces+=("$namespace")
	done
	ip -n "$router" link add wire type veth peer name wire netns "$peer"
	for namespace in "${namespaces[@]}"; do
		ip -n "$namespace" address add "192.0.2.$((++host))/24" dev wire
		ip -n "$namespace" address add "2001:db8::$host/64" dev wire nodad
		ip -n "$namespace" link set wire up
	done
}

# Runs a shell command in $router. Its bpffs is its own, so whatever it pins goes when it ends.
with_bpffs() { ip netns exec "$router" bash -ec "mount -t bpf bpf /sys/fs/bpf; $1"; }

# Nothing listens in $router, so the kernel counts each datagram that reaches it with a sound checksum.
datagrams_reached() {
	ip netns exec "$router" nstat --json --ignore --noupdate --zeros |
		jq --exit-status --argjson each "$1" '.kernel | .UdpNoPorts == $each and .Udp6NoPorts == $each'
}

assert_attached_and_passes_everything() {
	[[ $(ip -n "$router" -json -details link show wire | jq --raw-output '.[0].xdp.prog.name') == fulmar ]]

	# A well-formed SCION packet with a two-hop path and false MACs, which a configured router would drop.
	local scion=0000000111110008010000000001ff00000001120001ff0000000111c0000201c0000202
	scion+=00002000010000016b11b93d003f00000001aaaaaaaaaaaa003f00020000bbbbbbbbbbbb7918791800080000
	# shellcheck disable=SC2001 # a replacement cannot name its match before bash 5.2
	printf '%b' "$(sed 's/../\\x&/g' <<<"$scion")" >"$BATS_TEST_TMPDIR/packet"

	local address port
	for address in 192.0.2.1 2001:db8::1; do
		ip netns exec "$peer" ping -q -c 3 -i 0.01 -w 10 "$address"
		for port in 30041 30042 50000; do
			ip netns exec "$peer" bash -c "cat >/dev/udp/$address/$port" <"$BATS_TEST_TMPDIR/packet"
		done
	done
	for _ in {1..100}; do
		datagrams_reached 3 && return
		sleep 0.05
	done
	false
}

@test "a guest runs Linux 6.1 with no network device, and hands back input, output, errors and status" {
	run -3 --separate-stderr on_6_1 --input <(echo 'a "line"') \
		sh -c 'uname -r; ls /sys/class/net; cat; echo oops >&2; exit 3'
	[[ $output == 6.1.*$'\nlo\na "line"' ]]
	# shellcheck disable=SC2154 # set by run
	[[ $stderr == oops ]]
}

@test "Linux 6.1 verifies every program within its budget" {
	run -0 --separate-stderr on_6_1 fulmar trace --verifier --json
	jq --raw-output '.programs[] | "# \(.name): \(.instructions) instructions, \(.stack_bytes) B of stack"' <<<"$output" >&3
	jq --exit-status --slurpfile budgets "$repo/kernel/budgets.json" '$budgets[0] as $budget
		| (.programs | map(.name)) == ($budget | keys) and all(.programs[]; . as $used
			| all("instructions", "stack_bytes"; 0 < $used[.] and $used[.] <= $budget[$used.name][.]))' <<<"$output"
}

@test "test-kernel has git bisect skip a kernel that is not there, and stop at bad usage" {
	refuses() { run "-$1" "$repo/scripts/test-kernel" --out "$BATS_TEST_TMPDIR/out" "${@:3}" && [[ $output == *"$2"* ]]; }
	refuses 125 'there is no kernel' "$BATS_TEST_TMPDIR/vmlinuz"
	refuses 125 'build the kernel first' "$BATS_TEST_TMPDIR"
	refuses 128 'name a kernel'
	refuses 128 'unknown option' --fast yes 6.1
	refuses 128 'there is no tests/nothing.bats' 6.1 nothing
	refuses 128 '--timeout is from' --timeout soon 6.1
	refuses 128 '--accel is' --accel fast 6.1
	refuses 128 'there is no program' --program no-such-program 6.1 none
	refuses 128 'must give instructions' --budgets /dev/null 6.1
	refuses 128 "no test's name matches" --filter '^no such test$' 6.1
}

@test "kernel/suites names tests that exist, and kernel/features options of the fragment" {
	while read -r suite _ pattern; do
		sed -n 's/^@test "\(.*\)" {.*/\1/p' "$repo/tests/$suite.bats" | grep -E -- "$pattern"
	done < <(grep '^[a-z]' "$repo/kernel/suites")
	while read -r option _; do
		grep -x "CONFIG_$option=y" "$repo/kernel/fulmar.config"
	done < <(grep '^[A-Z]' "$repo/kernel/features")
}

@test "on Linux 6.1 the program agrees with every conformance vector" {
	require_vectors
	on_6_1 --input <(vector_cases) fulmar trace --engine xdp --jsonl >"$BATS_TEST_TMPDIR/results"
	assert_conforms "$BATS_TEST_TMPDIR/results"
}

@test "the comparison with the vectors notices a changed byte, a lost priority and a missing answer" {
	require_vectors
	right=$(jq '[.packets[] | select(.version_dependent | not) | {name} + .expect]' "$VECTORS")
	assert_conforms <(jq '.[]' <<<"$right")

	run -1 assert_conforms <(jq '.[0].packet_out += "00" | .[]' <<<"$right")
	[[ $output == *"packet_out is"* ]]
	run -1 assert_conforms <(jq '.[0].priority |= not | .[]' <<<"$right")
	[[ $output == *"priority is"* ]]
	run -1 assert_conforms <(jq '.[1:][]' <<<"$right")
	[[ $output == *"answers do not match"* ]]
}

@test "bpftool attaches the object, which passes everything until it is configured" {
	make_wire
	with_bpffs "bpftool prog loadall ${object@Q} /sys/fs/bpf/programs
		bpftool net attach xdpdrv pinned /sys/fs/bpf/programs/fulmar dev wire"
	assert_attached_and_passes_everything
}

@test "ip link attaches the object, which passes everything until it is configured" {
	make_wire
	with_bpffs "ip link set wire xdpdrv object ${object@Q} section xdp.frags"
	assert_attached_and_passes_everything
}
