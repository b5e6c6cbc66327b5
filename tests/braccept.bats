#!/usr/bin/env bats
# Upstream SCION's own acceptance test for border routers, on each engine.

bats_require_minimum_version 1.5.0
load helpers

setup() { cd "$BATS_TEST_TMPDIR" || return; }

braccept() { "$BATS_TEST_DIRNAME/../scripts/braccept" "$1" . "${@:2}" 3>&-; }

# accepted MODE CONDITION: every case passes, on a router whose status meets the condition.
accepted() {
	run -0 braccept "$1" --scmp-zero-key
	[[ ${lines[-1]} == "55 passed, 0 failed" ]]
	holds router_nobfd/status.json "$2"
	holds router/status.json "$2"
}

@test "55 of 55 with native XDP" { accepted native '[.devices[].mode] == [range(5) | "native"]'; }

@test "55 of 55 with generic XDP" { accepted generic '[.devices[].mode] == [range(5) | "generic"]'; }

@test "55 of 55 on the socket engine" { accepted socket '.engine == "socket" and .devices == []'; }

@test "with real DRKeys, only the case that signs with the zero key fails" {
	run -1 braccept socket
	[[ ${lines[-2]} == "failed: SCMPTracerouteIngressWithSPAO"* && ${lines[-1]} == "54 passed, 1 failed" ]]
}
