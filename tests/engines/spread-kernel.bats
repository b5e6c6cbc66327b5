#!/usr/bin/env bats
# xdp.spread with real packets on the oldest supported kernel.

load ../helpers

@test "on Linux 6.1 a CPU's queue forwards, in native and in generic mode" {
	cd "$BATS_TEST_DIRNAME/../.."
	scripts/guest --kernel 6.1 --fulmar "$(type -P fulmar)" --module veth --module bridge --module sch_ingress \
		--module cls_bpf --program ip --program ethtool --program sysctl --program pgrep \
		--file tests/engines/spread-guest.sh tests/engines/spread-guest.sh | jq --slurp >"$BATS_TEST_TMPDIR/all"
	holds "$BATS_TEST_TMPDIR/all" 'length == 4 and all(.[0, 2]; .sent > 0 and .received == .sent) and all(.[1, 3]; .woken > 5)'
}
