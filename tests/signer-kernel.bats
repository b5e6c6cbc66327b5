#!/usr/bin/env bats
# The signer and the guard with real packets on the oldest supported kernel.

load helpers

@test "on Linux 6.1 requests with options and offloaded ones are signed, verified and answered" {
	cd "$BATS_TEST_DIRNAME/.."
	(
		source scripts/lib.bash
		go -C tests/upstream build -buildvcs=false -o "$BATS_TEST_TMPDIR/datagram" ./datagram
	)
	scripts/guest --kernel 6.1 --fulmar "$(type -P fulmar)" --module veth --module sch_ingress --module cls_bpf \
		--program ip --program ethtool --program nsenter --program "$BATS_TEST_TMPDIR/datagram" \
		--file tests/signer-guest.sh tests/signer-guest.sh >"$BATS_TEST_TMPDIR/exchanges"
	jq --slurp . "$BATS_TEST_TMPDIR/exchanges" >"$BATS_TEST_TMPDIR/all"
	holds "$BATS_TEST_TMPDIR/all" 'map(.whole) == [1, 10, 1, 10, 1, 1]'
}
