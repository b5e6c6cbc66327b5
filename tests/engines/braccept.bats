#!/usr/bin/env bats
# Upstream SCION's own acceptance test for border routers, on the engine that FULMAR_ENGINE names.

bats_require_minimum_version 1.5.0
load ../helpers

@test "every case passes, but for the jumbo frame that DPDK's driver for veth cannot carry" {
	cd "$BATS_TEST_TMPDIR"
	run "$BATS_TEST_DIRNAME/../../scripts/braccept" "$FULMAR_ENGINE" . --scmp-zero-key 3>&-
	if [[ $FULMAR_ENGINE == dpdk ]]; then
		[[ ${lines[-2]} == "failed: JumboPacket" && ${lines[-1]} == "54 passed, 1 failed" ]]
	else
		[[ $status == 0 && ${lines[-1]} == "55 passed, 0 failed" ]]
	fi
	# The workers took the cases, and not the kernel.
	holds router_nobfd/status.json ".$FULMAR_ENGINE | .received > 50 and .sent > 10"
}
