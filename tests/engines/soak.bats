#!/usr/bin/env bats
# The engine that FULMAR_ENGINE names loses no buffer, through overload, failing links and 100 million packets.

load ../helpers

setup_file() {
	export packets=${FULMAR_SOAK:-100000000}
	"$BATS_TEST_DIRNAME/../../scripts/soak-engine" "$FULMAR_ENGINE" "$packets" >"$BATS_FILE_TMPDIR/stages" 3>&-
}

# after STAGE CONDITION: on the engine's status, with what the tester counted as `forwarded`.
after() {
	jq --arg stage "$1" 'select(.stage == $stage) | {forwarded} + .status[.status.engine]' "$BATS_FILE_TMPDIR/stages" |
		holds /dev/stdin "$2"
}

all_is_accounted_for() {
	after "$1" '.buffers | .total > 0 and .free + .receiving + .sending == .total'
	after "$1" '.received == .sent + .unsent + .passed + .unpassed + .handed_over + .shed + .dropped'
}

@test "after a loss of carrier under load" {
	after 'no carrier' '.sent > 10000'
	all_is_accounted_for 'no carrier'
}

@test "after a device went down" {
	# An AF_XDP worker may learn of it before its ring fills, so the engine's own tests fill one.
	[[ $FULMAR_ENGINE == afxdp ]] || after 'device down' '.unsent > 0'
	all_is_accounted_for 'device down'
}

@test "after all the packets, which the workers forwarded" {
	after soaked ".forwarded >= $packets and .sent >= .forwarded"
	all_is_accounted_for soaked
	# On DPDK `sending` is what the pool lacks, so a leak would show only here.
	after soaked '.buffers.sending <= 256'
}
