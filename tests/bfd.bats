#!/usr/bin/env bats
# A link stays up for as long as it can forward, and goes down when it cannot. The judges are upstream's routers, with
# their default of 3 x 200 ms: `a` is the neighbour of core1, which is Fulmar, and core2 its sibling.
# shellcheck disable=SC2154 # upstream.bash sets variables.

bats_require_minimum_version 1.5.0
load helpers
load upstream

setup() { lab_setup; }
teardown() { lab_teardown; }

# between_upstream [VARIABLE=VALUE]...
between_upstream() {
	network star "$@"
	use_upstream a core2
	eventually links_are_up core1 b
	serve bob
	eventually delivers alice bob
	changes=$(upstream_bfd_changes a core2)
}

upstream_saw_no_flap() {
	local now
	now=$(upstream_bfd_changes a core2)
	[[ $now == "$changes" ]] || fail "the sessions' state changes went from" "$changes" to "$now"
}

# A flap shows only after 600 ms of silence.
outlast_detection() { sleep 1; }

both_see_core1_down() { upstream_links_are a 0 && upstream_metric core2 sibling_reachable | holds /dev/stdin '. == [0]'; }

@test "a reload that adds a link loses no packet and flaps no link" {
	between_upstream
	cp "$(as_dir core1)"/{topology.json,core1.toml} .
	edit_topology core1 'del(.border_routers.core1.interfaces["3"])'
	sed -i '/^\[links.3\]/,/^$/d' "$(fulmar lab config core1)"
	fulmar lab reload core1
	eventually link_is c 1 '.bfd == "down"'

	start_steady_flow
	cp topology.json core1.toml "$(as_dir core1)"
	fulmar lab reload core1
	eventually links_are_up core1 c

	outlast_detection
	steady_flow_was_whole
	upstream_saw_no_flap
	serve carol
	delivers alice carol
}

@test "a restart loses no packet and flaps no link" {
	between_upstream
	start_steady_flow

	restart core1
	restart core1

	outlast_detection
	steady_flow_was_whole
	upstream_saw_no_flap
}

@test "kill -9 and a start 5 s later lose no packet and flap no link" {
	between_upstream
	own_changes=$(bfd_changes c)
	start_steady_flow

	fulmar lab stop --kill core1
	sleep 5
	fulmar lab start core1

	outlast_detection
	steady_flow_was_whole
	upstream_saw_no_flap
	never_flapped c "$own_changes"
}

@test "without a grace time, the same kill takes the links down" {
	between_upstream 'router.bfd.grace="0s"'
	start_steady_flow

	fulmar lab stop --kill core1
	patience=5 eventually both_see_core1_down
	fulmar lab start core1
	eventually upstream_links_are a 1

	end_steady_flow
	holds steady.json '.received < .sent'
	run ! upstream_saw_no_flap
}

@test "past the grace time the links go down, and a start brings them back" {
	between_upstream 'router.bfd.grace="4s"'

	fulmar lab stop --kill core1
	sleep 1.5
	upstream_saw_no_flap
	patience=10 eventually both_see_core1_down

	fulmar lab start core1
	eventually delivers alice bob
}

# cut_at NAMESPACE PORT: the bridge there passes nothing through that port, and every device keeps its carrier.
cut_at() { on "$1" ip link set dev "$2" nomaster; }
mend_at() { on "$1" ip link set dev "$2" master bridge; }

now_ms() { date +%s%3N; }

@test "a cut link is reported within twice the detection time, by both engines" {
	network star 'engines.b="socket"'
	# Three of these make 3 s, beside which the time that asking takes is small.
	for router in core2 b; do
		configure $router router.bfd desired_min_tx_interval '"1s"'
		restart $router
	done
	eventually links_are_up core2 b

	cut_at wire.core2.2 end0
	start=$(now_ms)
	eventually link_is core2 2 '.bfd == "down" and .up == false'
	eventually link_is b 1 '.bfd == "down" and .up == false'
	took=$(($(now_ms) - start))

	((took < 6000)) || fail "it took $took ms"
	on core2 ip -json link show dev ext2 | holds /dev/stdin '.[0].operstate == "UP"'
}

@test "scion ping is told of a cut link, and of a cut between siblings" {
	network star
	start_services
	await_path alice "$(scion_address bob)"
	# From here on it keeps its path, which it would not be given again after the first error.
	background alice ping.log "$upstream/scion" ping --sciond "$(daemon_address alice)" --interval 100ms --count 600 \
		"$(scion_address bob)"
	replies() { grep --count 'bytes from' ping.log; }
	has_more_replies_than() { (($(replies) > $1)); }
	eventually has_more_replies_than 0

	cut_at wire.core2.2 end0
	eventually grep -F 'external interface is down {interface=2; isd_as=1-ff00:0:110}' ping.log
	mend_at wire.core2.2 end0
	eventually has_more_replies_than "$(replies)"

	cut_at switch.core to-core2
	eventually grep -F 'internal connectivity is down {egress=2; ingress=1; isd_as=1-ff00:0:110}' ping.log
	mend_at switch.core to-core2
	eventually has_more_replies_than "$(replies)"
}
