#!/usr/bin/env bats
# The AF_XDP engine with real packets on the oldest supported kernel.

bats_require_minimum_version 1.5.0
load ../helpers

@test "on Linux 6.1 the workers forward, XDP takes over from them, and jumbo frames arrive or are refused at start" {
	cd "$BATS_TEST_DIRNAME/../.."
	run -0 --separate-stderr scripts/guest --kernel 6.1 --fulmar "$(type -P fulmar)" --module veth --module bridge \
		--module sch_ingress --module cls_bpf --program ip --program ethtool --program sysctl \
		--file tests/engines/afxdp-guest.sh tests/engines/afxdp-guest.sh
	# shellcheck disable=SC2154 # set by run
	[[ $stderr == *"has an MTU of 9000, and before Linux 6.3"* ]]

	all=$BATS_TEST_TMPDIR/all
	jq --slurp '{flows: map(select(.sent)), routers: map(select(.afxdp))}' <<<"$output" >"$all"
	holds "$all" '.flows | length == 4 and all(.sent > 0 and .received == .sent)'
	holds "$all" '[.routers[].devices[0].mode] == ["generic", "native"]'
	holds "$all" '.routers[0].afxdp.sent >= .flows[0].sent and .routers[1].afxdp.sent >= .flows[2].sent'
}
