#!/usr/bin/env bats
# The pitfalls that take a machine of their own: a clock to set, virtio NICs, VLAN devices or an older kernel.
# Each case is a function of in-guest.bash.

bats_require_minimum_version 1.5.0

tests=$(realpath "$BATS_TEST_DIRNAME/..")

# in_guest KERNEL CASE [OPTION]...: QEMU runs in an empty network namespace, so its taps lead nowhere.
# The guest's clock counts instructions, so a busy machine makes a case slower and never fails it.
in_guest() {
	local name options=(--accel tcg --clock counted --timeout 1800 --fulmar "${FULMAR:-$tests/../build/fulmar}")
	for name in bash jq ip tc ss ethtool sysctl timeout nice realpath sed grep; do options+=(--program "$name"); done
	for name in veth bridge 8021q virtio_pci virtio_net sch_ingress sch_tbf cls_bpf; do options+=(--module "$name"); done
	for name in helpers.bash doctor.bash networks pitfalls; do options+=(--file "$tests/$name"); done
	PATH=$PATH:/usr/sbin:/sbin unshare --net "$tests/../scripts/guest" --kernel "$1" "${options[@]}" "${@:3}" \
		bash "$tests/pitfalls/in-guest.bash" "$2" 3>&-
}

# virtio KERNEL: with the three NICs that `virtio_devices` describes.
virtio() {
	local nic=0 tap=tap,script=no,downscript=no,vhost=off options=() shape
	for shape in 1:ctrl_guest_offloads=on 1:ctrl_guest_offloads=off 4:mq=on,vectors=10; do
		options+=(--qemu -netdev --qemu "$tap,id=n$nic,queues=${shape%%:*}")
		options+=(--qemu -device --qemu "virtio-net-pci,romfile=,netdev=n$((nic++)),${shape#*:}")
	done
	in_guest "$1" virtio_devices "${options[@]}"
}

@test "the cases refuse to run outside a guest" {
	run -2 bash "$tests/pitfalls/in-guest.bash" true
	[[ $output == *"only in a guest"* ]]
}

@test "reservations keep their priority through steps of the wall clock, which a stopped agent cannot follow" {
	in_guest 6.12 clock_steps
}

@test "virtio's refusals and queues are foretold on Linux 6.1" { virtio 6.1; }

@test "virtio's refusals and queues are foretold on Linux 6.12" { virtio 6.12; }

@test "jumbo frames that Linux 6.1 drops in native mode are found, and arrive in generic mode" {
	in_guest 6.1 jumbo_frames
}

@test "doctor looks through a VLAN, and finds what strips its tags" { in_guest 6.12 vlan_tags; }
