#!/usr/bin/env bats
# What braccept does not compare, judged by upstream SCION's own libraries: SCMP's tags, EPIC and STUN. The router has
# one core link, and runs on the loopback device of a network namespace of its own.

bats_require_minimum_version 1.5.0
load helpers

setup_file() (
	source "$BATS_TEST_DIRNAME/../scripts/lib.bash"
	go -C "$BATS_TEST_DIRNAME/upstream" build -buildvcs=false -o "$BATS_FILE_TMPDIR/judge" ./judge
)

setup() { lab_setup; }

teardown() {
	if [[ ${router:-} ]]; then kill "$router" && wait "$router"; fi
	lab_teardown
}

inside() { nsenter --target "$router" --net "$@"; }

router_is() { inside fulmar status --config router.toml --json >status.json && holds status.json "$1"; }

# start IP AUTHENTICATION [OPTION]...: IP is 127.0.0.1 or [::1], and AUTHENTICATION true or false.
start() {
	ip=$1
	mkdir keys
	for key in keys/master0.key keys/master1.key; do head -c 16 /dev/urandom | base64 >$key; done
	cat >topology.json <<-END
		{"isd_as": "1-ff00:0:110", "mtu": 1400, "attributes": ["core"], "dispatched_ports": "31000-32767",
		 "border_routers": {"br": {"internal_addr": "$ip:30042", "interfaces": {"1": {"isd_as": "2-ff00:0:220",
		   "link_to": "core", "mtu": 1400, "underlay": {"local": "$ip:50001", "remote": "$ip:50002"}}}}}}
	END
	cat >router.toml <<-END
		general = { id = "br", config_dir = "." }
		features.experimental_scmp_authentication = $2
		router = { scmp_rate = ${scmp_rate:-1000}, bfd.disable = true }
		agent = { state_dir = "state", runtime_dir = "run" }
	END
	unshare --net sh -c 'ip link set lo up && exec "$@"' sh \
		fulmar run --config router.toml --engine socket "${@:3}" >router.log 2>&1 3>&- &
	router=$!
	eventually router_is '.engine == "socket"'
}

# judged EXPECTED [FLAG]... COMMAND: unless the flags say otherwise, the judge is the neighbour and has the right keys.
judged() {
	local got patience=10s
	[[ $1 != nothing ]] || patience=200ms
	got=$(inside "$BATS_FILE_TMPDIR/judge" -router "$ip:50001" -local "$ip:50002" -host "$ip:31000" -patience $patience \
		-master keys/master0.key -drkey keys/master0.key "${@:2}")
	[[ $got == "$1" ]] || fail "${*:2}: got \"$got\", not \"$1\""
}

bad_mac='ParameterProblem(InvalidHopFieldMAC)'

authenticates() {
	start "$1" true
	judged "$bad_mac authentic" error
	judged "$bad_mac forged" -drkey keys/master1.key error
	judged "$bad_mac forged" -drkey zero error
}

@test "an SCMP error verifies under the real DRKey and no other, over IPv4" { authenticates 127.0.0.1; }

@test "an SCMP error verifies under the real DRKey and no other, over IPv6" { authenticates '[::1]'; }

@test "--scmp-zero-key signs as upstream's router does" {
	start 127.0.0.1 true --scmp-zero-key
	judged "$bad_mac authentic" -drkey zero error
	judged "$bad_mac forged" error
}

@test "without the feature nothing is signed" {
	start 127.0.0.1 false
	judged "$bad_mac unsigned" error
	judged "TracerouteReply unsigned" traceroute
}

@test "a traceroute reply is signed only if the request's tag is right and fresh" {
	start '[::1]' true
	judged "TracerouteReply authentic" traceroute
	judged "TracerouteReply unsigned" -forge traceroute
	judged "TracerouteReply unsigned" -age 10m traceroute
}

checks_epic() {
	start "$1" false
	judged "EchoReply unsigned" epic
	judged nothing -forge epic
	judged nothing -age 1m epic
	eventually router_is '.slow_path == {epic_forwarded: 1, bad_epic_tag: 1, stale_epic: 1}'
}

@test "an EPIC packet is delivered only if its tag is right and fresh, over IPv4" { checks_epic 127.0.0.1; }

@test "an EPIC packet is delivered only if its tag is right and fresh, over IPv6" { checks_epic '[::1]'; }

answers_stun() {
	start "$1" false
	judged "$ip:40000" -router "$ip:30042" -local "$ip:40000" stun
	judged nothing -router "$ip:30042" -local "$ip:40000" -forge stun
	judged nothing stun
	eventually router_is '.slow_path == {stun_answered: 1, bad_stun: 1} and .links[1].received == 1'
}

@test "STUN tells a host its address, and a neighbour nothing, over IPv4" { answers_stun 127.0.0.1; }

@test "STUN tells a host its address, and a neighbour nothing, over IPv6" { answers_stun '[::1]'; }

@test "errors about a missing service keep to router.scmp_rate too" {
	scmp_rate=10 start 127.0.0.1 false
	judged "DestinationUnreachable unsigned" -count 100 service
	eventually router_is '.slow_path | .scmp_sent + .rate_limited == 100 and .rate_limited > 0'
}

@test "the keys and packets that agent/wire is tested against are upstream's" {
	"$BATS_FILE_TMPDIR/judge" vectors | diff - "$BATS_TEST_DIRNAME/../agent/wire/tests/upstream.txt"
}
