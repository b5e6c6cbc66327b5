#!/usr/bin/env bats
# Gateways authenticate each other and their routers, on tests/networks/gateways.toml. For alice's gateway there often
# stands tests/upstream/peer, which signs and verifies with upstream SCION's libraries.

bats_require_minimum_version 1.5.0
load helpers
load ip

setup_file() {
	(
		source "$BATS_TEST_DIRNAME/../scripts/lib.bash"
		go -C "$BATS_TEST_DIRNAME/upstream" build -buildvcs=false -o "$BATS_FILE_TMPDIR/peer" ./peer
	)
	lab_setup
	export scratch
	network gateways
	for node in a core b alice bob; do cp "$(fulmar lab config $node)" "$node.toml"; done
}

teardown_file() { lab_teardown; }

setup() { cd "$scratch" || return; }

gateway_is() { router_status "$1" | holds /dev/stdin ".gateway | $2"; }
is_reserved() { gateway_is "$1" '.peers[0].state == "reserved"'; }
has_logged() { [[ $(fulmar lab log "$1") == *"$2"* ]]; }

# runs_with NODE [TABLE KEY VALUE]: starts it afresh, with the configuration that the lab wrote and that one change.
runs_with() {
	cp "$1.toml" "$(fulmar lab config "$1")"
	(($# == 1)) || configure "$@"
	fulmar lab stop "$1" 2>/dev/null || true
	fulmar lab start "$1"
}

# bob_faces_peer [AUTHENTICATION]: bob.txt gets what bob's gateway delivers.
bob_faces_peer() {
	fulmar lab stop alice 2>/dev/null || true
	runs_with bob ${1:+gateway.peers.alice authentication "\"$1\""}
	rm -f bob.txt
	background bob bob.txt tcpdump -n -l -A --immediate-mode -i fulmar0 udp port 9999
	eventually grep -q "^listening on" bob.txt
}

# peer VERDICT [PACKET]...: $far, if set, is the router under whose AS's key bob's probe is judged.
peer() {
	local got
	got=$(on alice "$BATS_FILE_TMPDIR/peer" -listen "$(fulmar lab address alice):30256" \
		-own "$(as_dir a)/keys/master0.key" -far "$(as_dir "${far:-b}")/keys/master0.key" "${@:2}")
	[[ $got == "$1" ]] || fail "bob's probe is $got, not $1"
}

# The gateway may merge datagrams, and the capture then has several texts in a line.
delivered() { [[ $(grep -Po '<\K[a-z-]{5,}(?=>)' bob.txt | sort | xargs) == "$*" ]] || fail "$(cat bob.txt)"; }

@test "upstream's library verifies a gateway's tags, and the gateway verifies its" {
	bob_faces_peer
	far=core peer forged
	peer authentic signed
	eventually delivered signed
	gateway_is bob '.refused == {} and (.peers[0] | .authentication == "required" and .unverified == 0)'
}

@test "forged, altered, stale, unsigned and replayed packets are refused by name, and delivered without authentication" {
	local packets=(wrong-key altered stale unsigned signed again)
	bob_faces_peer
	peer authentic "${packets[@]}"
	eventually gateway_is bob '.refused == {bad_tag: 2, stale: 1, unsigned: 1, replayed: 1} and .peers[0].received == 1'
	eventually delivered signed

	bob_faces_peer off
	peer unsigned "${packets[@]}"
	eventually delivered altered signed signed stale unsigned wrong-key
}

@test "a packet from before a restart is a replay" {
	bob_faces_peer
	peer authentic signed
	eventually delivered signed
	bob_faces_peer
	peer authentic again
	eventually gateway_is bob '.refused == {replayed: 1} and .peers[0].received == 0'
}

@test "a peer that cannot sign is refused until authentication is optional" {
	runs_with alice gateway.peers.bob authentication '"off"'
	runs_with bob
	eventually gateway_is bob '.refused.unsigned > 0 and .peers[0].state == "unreachable"'
	has_logged bob 'to "optional"'

	runs_with bob gateway.peers.alice authentication '"optional"'
	eventually is_reserved alice
	eventually is_reserved bob
	pings alice 192.168.2.1
	gateway_is bob '.refused == {} and .peers[0].unverified > 10'
}

@test "gateways whose clocks are a minute apart, on either side of midnight, find each other at once" {
	local to_midnight=$((86400 - $(date +%s) % 86400))
	# Clocks this far from the routers' spoil paths and reservations, unless the routers' are set too.
	for router in a core b; do runs_with $router agent clock_offset "\"${to_midnight}s\""; done
	runs_with alice agent clock_offset "\"$((to_midnight - 50))s\""
	runs_with bob agent clock_offset "\"$((to_midnight + 10))s\""
	for host in alice bob; do eventually gateway_is $host '.peers[0].state != "unreachable"'; done
	eventually pings alice 192.168.2.1
	gateway_is bob '.peers[0].unverified == 0 and .refused.bad_tag == null'
}

@test "with authentic_scmp only signed errors and traceroute replies are heeded" {
	# With another period the core's reservation keys are not alice's, so it answers her reserved probes with errors.
	sed -i 's/^secret_period = .*/secret_period = "2s"/' core.toml
	for node in a core b bob alice; do runs_with $node; done
	eventually gateway_is alice '.scmp_heeded > 0'

	runs_with alice gateway authentic_scmp true
	eventually gateway_is alice '.refused.unauthentic_scmp > 5 and .scmp_heeded == 0'

	for router in a core b; do runs_with $router features experimental_scmp_authentication true; done
	runs_with alice gateway authentic_scmp true
	# To name the core it must believe the replies of all three ASes, and the core's error.
	eventually gateway_is alice '.peers[0].vanishes_at == "1-ff00:0:110" and .refused.unauthentic_scmp == null'
}
