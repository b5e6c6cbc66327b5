# The cases of guests.bats: bash in-guest.bash CASE
# shellcheck shell=bash
set -eEu -o pipefail

# One of them sets the clock. Only scripts/guest starts a kernel with this word on its command line.
if [[ ! -e /job/command || " $(</proc/cmdline)" != *" live=tty"* ]]; then
	echo "this runs only in a guest of scripts/guest" >&2
	exit 2
fi

source "$(dirname "$0")/../helpers.bash"
source "$(dirname "$0")/../doctor.bash"
trap 'echo "line $LINENO failed: $BASH_COMMAND" >&2' ERR
patience=120

# A flow that emulation can carry arrives whole.
crosses() { send alice bob --rate "${rate:-200kbit}" --time 400ms "$@" >flow.json && holds flow.json '.sent > 0 and .received == .sent'; }

has_priority() {
	local before
	before=$(counted a reserved)
	crosses --reservation a.res && holds flow.json ".sent == $(counted a reserved) - $before"
}

step_clock() { date -s "@$(($(date +%s) + $1))" >/dev/null; }

clock_steps() {
	network pair
	serve bob
	doctor clock
	found warning time 'nothing synchronises the clock'
	grant a 0 1 10mbit a.res --duration 2h
	eventually has_priority

	# A policer on the wall clock would owe the last step's half hour.
	for step in 3600 -1800; do
		step_clock $step
		eventually has_priority
	done

	holds <(router_status a) '.reasons.over_rate == null'
	stale=$(counted a stale) reserved=$(counted a reserved)
	fulmar lab stop a
	step_clock 600
	crosses --reservation a.res
	fulmar lab start a
	holds flow.json ".sent == $(counted a stale) - $stale and $(counted a reserved) == $reserved"
	doctor traffic
	found note router 'lost their priority for their timestamp'
	has_priority
}

# move_to NIC: it takes the name and the address of the link of `a`, which is left detached.
move_to() {
	take_off
	ip link set dev "$1" netns "$FULMAR_LAB/ns/a"
	move_link "$1"
	on a ip -batch - <<-EOT
		link set ext1 down
		link set ext1 name before-$1
		link set $1 down
		link set $1 name ext1 up
	EOT
}

queues() { on a ethtool --show-channels ext1 | awk '/^Combined:/ { count = $2 } END { print count }'; }

# eth0 has one queue. eth1 cannot switch its offloads off, as in VirtualBox. eth2 has four queues.
virtio_devices() {
	more_network=$'[engines]\nb = "socket"' network pair 'engine="afxdp"'
	move_to eth0
	doctor mode,queues
	found ok ext1 'would run in the driver'
	found note ext1 'too few to spare one for each CPU'
	fulmar lab start a
	modes_are native

	move_to eth1
	doctor mode
	found warning ext1 'would run in generic mode.*the hypervisor merges packets'
	fulmar lab start a
	modes_are generic
	doctor mode
	found warning ext1 'XDP runs in generic mode.*the hypervisor merges packets'

	move_to eth2
	before=$(queues)
	doctor queues
	found ok ext1 "^$before queue"
	fulmar lab start a
	modes_are native
	(($(queues) > before))
	eventually sockets_on_link "[range($(queues))]"
	healthy queues

	# Multi-buffer XDP came to virtio with Linux 6.3.
	take_off
	on a ip link set dev ext1 mtu 9000
	configure a xdp mode '"native"'
	doctor mode
	if drivers_tell; then
		found ok ext1 'would run in the driver'
	else
		found error ext1 'its MTU is 9000, and XDP in virtio_net takes 3498 at the most'
		cannot_start 'refuses the program in native mode'
		mend
	fi
	fulmar lab start a
	modes_are native
}

jumbo_frames() {
	network pair mtu=9000
	serve bob
	modes_are native
	eventually crosses --size 500
	sends_in_vain --size 8000
	doctor mtu,traffic
	end_stream
	found error ext1 'native XDP before Linux 6.3 drops redirected frames of over 3498'
	eventually crosses --size 3390

	for router in a b; do
		fulmar lab stop $router
		configure $router xdp mode '"generic"'
		fulmar lab start $router
	done
	healthy mtu
	rate=2mbit eventually crosses --size 8000
}

vlan_tags() {
	network pair
	serve bob
	for router in a b; do
		address=$(on $router ip -4 -oneline address show dev ext1 | awk '{ print $4 }')
		on $router ip -batch - <<-EOT
			link add link ext1 name tagged up type vlan id 7
			address flush dev ext1
			address add $address dev tagged
		EOT
	done
	eventually crosses
	healthy mode,neighbours,mtu
	found ok ext1 'runs in the driver'
	doctor offloads
	found warning ext1 'its peer end0 takes VLAN tags out'
	mend
	healthy offloads

	# The report comes back by the link, so XDP now reads tags alone.
	fulmar lab stop a
	eventually crosses
}

lab_setup
"$1"
