#!/usr/bin/env bats
# The machines of vagrant/ as QEMU guests joined by virtio NICs, provisioned by Vagrant, and the demos across them.

bats_require_minimum_version 1.5.0
source "$BATS_TEST_DIRNAME/guests.bash"

setup_file() {
	guests_setup
	# A flood that emulation can carry.
	sed -i 's/^rate = "10mbit"/rate = "2mbit"/' "$VAGRANT_CWD/network.toml"
	fulmar lab machines "$VAGRANT_CWD/network.toml" >"$VAGRANT_CWD/machines.json"
	FULMAR_DEB=$(DEB_FOLDER=$VM_DIR "$tests/../scripts/deb" "$(type -P fulmar)")
	export FULMAR_DEB
	boot_guests
	vagrant provision 3>&-
}

teardown_file() { guests_teardown; }

setup() { cd "$BATS_TEST_TMPDIR" || return; }

demo() { vm_run bob fulmar-demo --json "$@"; }

status_of() { vm_run "$1" fulmar status --config /etc/fulmar/fulmar.toml --json; }

priority_sent() { status_of office | jq '.links[] | select(.interface == 1).sent.priority'; }

survives() {
	holds "$1" '.ok and .quiet.loss == 0 and .unreserved.load >= 3 and .unreserved.loss > 0.3
		and .reserved.load >= 3 and .reserved.sent > 20 and .reserved.received == .reserved.sent'
	echo "# $(jq --compact-output '{unreserved, reserved}' "$1")" >&3
}

@test "a reserved flow survives a flood that ruins an unreserved one, in XDP on virtio NICs" {
	demo flood >flood.json
	survives flood.json

	for router in office site; do
		vm_run $router ip -json link show | holds /dev/stdin '[.[] | select(.xdp.mode == 1).ifname] | sort == ["ext1", "int0"]'
		[[ $(vm_run $router ethtool --driver ext1) == "driver: virtio_net"* ]]
	done
	vm_run mallory pgrep --count --exact fulmar | grep -x 0
}

@test "a reservation bought on the market does too, and Vagrant's command runs both demos again" {
	demo market >market.json
	survives market.json
	holds market.json '.delivered == 3 and .price_mist > 0'

	run -0 vagrant provision --provision-with flood,market 3>&-
	[[ $output == *"without a reservation, and 0 of "*"She paid"*"without a reservation, and 0 of "* ]]
}

@test "clocks that have drifted apart cost a reservation its priority, and the demo sets them first" {
	vm_run office fulmar grant --config /etc/fulmar/fulmar.toml --ingress 0 --egress 1 --bandwidth 1mbit --duration 10m \
		--out /run/skew.json
	vm_run office cat /run/skew.json | vm_run alice install -m 600 /dev/stdin /run/skew.json
	vm_run bob systemd-run --collect --unit fulmar-demo fulmar perf server --listen 1-ff00:0:112,10.0.2.101:31000 --time 5m
	gains_priority() {
		before=$(priority_sent)
		vm_run alice fulmar perf client 1-ff00:0:112,10.0.2.101:31000 --path /etc/fulmar/paths/site_1.json \
			--reservation /run/skew.json --rate 100kbit --size 200 --time 1s || return 2
		(($(priority_sent) > before))
	}
	patience=120 eventually gains_priority
	vm_run alice date --set "+2 minutes"
	run -1 gains_priority
	vm_run transit date --set "-3 hours"

	demo flood >flood.json 2>told
	survives flood.json
	grep "The clock of alice was off by 1[12][0-9]... ms" told
	grep "The clock of transit was off by -10[78]..... ms" told
}

@test "after two days' sleep, when the paths have expired, the demo deploys the network afresh" {
	vm_run alice cat /etc/fulmar/paths/site_1.json >old.json
	demo --time $(($(vm_run bob date +%s) + 2 * 86400)) market >market.json
	survives market.json
	run -1 cmp --silent old.json <(vm_run alice cat /etc/fulmar/paths/site_1.json)
}

@test "the demos refuse a wrong name, a wrong guest, a second run at once and a stale list of machines" {
	run -2 demo flod
	run -1 vm_run alice /opt/fulmar-lab/demo flood
	[[ $output == *"not the conductor"* ]]
	run -1 vm_run bob flock /run/fulmar-lab.lock fulmar-demo flood
	[[ $output == *"another demo"* ]]

	vm_run bob sed -i.kept 's/"2mbit"/"3mbit"/' /opt/fulmar-lab/network.toml
	run vm_run bob fulmar-deploy
	vm_run bob mv /opt/fulmar-lab/network.toml{.kept,}
	[[ $status == 1 && $output == *"machines.json has not"* ]]
}

# Its serial door does not open a second time, so from here on only the conductor reaches transit.
@test "a router that is provisioned again and rebooted finds its NICs and queues, and forwards" {
	vagrant provision transit 3>&-
	boot_id() { vm_run bob ssh -F /dev/null -i /opt/fulmar-lab/key -o StrictHostKeyChecking=no 10.2.3.1 cat /proc/sys/kernel/random/boot_id; }
	has_rebooted() { now=$(boot_id) && [[ $now != "$first_boot" ]]; }
	first_boot=$(boot_id)
	vm_run transit systemd-run --on-active 1 systemctl reboot
	patience=600 eventually has_rebooted

	demo flood >flood.json
	survives flood.json
}

@test "provisioned again without admission, the link's own queue ruins the reserved flow too, and the demo fails" {
	sed -i '/^rate = "2mbit"/a settings.admission = false' "$VAGRANT_CWD/network.toml"
	vagrant provision bob 3>&-

	run -1 --separate-stderr demo flood
	holds /dev/stdin '(.ok | not) and .reserved.load >= 3 and .reserved.loss > 0.03' <<<"$output"
	echo "# $(jq --compact-output '{reserved}' <<<"$output")" >&3
}
