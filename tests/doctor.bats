#!/usr/bin/env bats
# Each test stages a fault, shows the damage, finds it with `fulmar doctor`, and mends it as that says.

bats_require_minimum_version 1.5.0
load helpers
load doctor

setup() { lab_setup; }
teardown() { lab_teardown; }

wire=wire.a.1
# All but `clock` and `traffic`, which depend on this machine and on what the lab has dropped while it came up.
checks=kernel,capabilities,agent,driver,mode,peer,mtu,offloads,queues,admission,neighbours

pair() { network pair "$@" && serve bob; }

far_address() { link_status a 1 | jq --raw-output '.remote | sub(":[0-9]+$"; "") | ltrimstr("[") | rtrimstr("]")'; }

# The kernel gives up on a neighbour in a fraction of a second.
impatient() { on a sysctl -q net.ipv{4,6}.neigh.ext1.{retrans_time_ms=100,delay_first_probe_time=0}; }

footprint() {
	on a ip -details -oneline link show | grep -o '^[0-9]*: [^ ]*\|prog/xdp id [0-9]*\|mtu [0-9]*'
	on a tc qdisc show
	on a ethtool --show-features ext1
}

@test "a sound router gets every check and no complaint, and doctor changes nothing and costs no packet" {
	pair
	start_steady_flow
	before=$(footprint)
	healthy $checks
	found ok ext1 'runs in the driver'
	found ok 'interface 1' "answers from $(on b ip -json link show ext1 | jq --raw-output '.[0].address')"
	found ok "the router's program" 'verified in [1-9][0-9]+ of'

	run -0 --separate-stderr on a fulmar doctor --config "$(fulmar lab config a)" --watch 0s
	for check in ${checks//,/ } clock traffic; do grep -Eq "^(ok|note|warning) +$check " <<<"$output" || fail "$output"; done
	[[ ${lines[-1]} == "0 errors, "* && $output != *$'\e'* && $(footprint) == "$before" ]]
	steady_flow_was_whole
}

@test "a veth whose peer has no GRO swallows what XDP forwards" {
	pair
	on $wire ethtool --features end0 gro off >/dev/null
	sends_in_vain
	# By the kernel's version, the frames count against the device that they came by or the one that they were for.
	losses_show() { notices warning int0 'dropped after they arrived' || found warning ext1 'dropped instead of sent'; }
	eventually losses_show
	doctor peer
	found error ext1 'end0 has neither GRO nor native XDP'
	end_stream
	cp finding.json peer.json

	# As in a container, which cannot look into the host's namespace.
	wrapper='setpriv --bounding-set -sys_admin' doctor peer
	if drivers_tell; then found error ext1 'its peer has neither GRO'; else found unknown ext1 'cannot enter'; fi

	mv peer.json finding.json && mend
	healthy peer
	eventually delivers alice bob
}

@test "an MTU below the topology's drops long packets, here or at a veth's peer" {
	pair
	on a ip link set dev ext1 mtu 1280
	start_stream --size 1300
	eventually counts_more too_big 0
	eventually notices warning router 'too long for their egress device'
	doctor mtu
	found error 'interface 1' 'promises 1472 bytes, and ext1 carries 1252'
	end_stream
	mend
	healthy mtu
	eventually delivers alice bob --size 1300

	on $wire ip link set dev end0 mtu 1280
	doctor mtu
	found warning ext1 'its peer end0 drops what is over 1280'
	mend
	healthy mtu
}

@test "a next hop that is wrong, silent or out of reach is named, over IPv6" {
	pair 'underlay="ipv6"'
	far=$(far_address)
	impatient
	healthy neighbours

	on a ip neighbour replace "$far" dev ext1 lladdr 02:00:00:00:00:99 nud permanent
	doctor neighbours
	found note 'interface 1' 'static address 02:00:00:00:00:99'
	[[ $(on a ip neighbour show "$far") == *PERMANENT* ]]
	on a ip neighbour delete "$far" dev ext1
	eventually healthy neighbours

	# The kernel still holds the entry to be good.
	on $wire ip link set dev end1 down
	doctor neighbours
	found error 'interface 1' "$far on ext1 does not answer neighbour discovery"

	on a ip -6 route flush dev ext1
	doctor neighbours
	found error 'interface 1' "no route to $far"

	on $wire ip link set dev end0 down
	doctor driver
	found error ext1 'no carrier'
	on a ip address flush dev ext1
	doctor neighbours
	found error 'interface 1' 'no device has its address'
}

entry_is() { [[ $(on a ip neighbour show "$1") == *"$2"* ]]; }

@test "the agent has a stale neighbour entry checked, which XDP's own traffic never does" {
	pair
	far=$(far_address) near=$(link_status a 1 | jq --raw-output '.local | split(":")[0]')
	impatient
	# b must not put the entry right by asking for a.
	on b ip neighbour replace "$near" dev ext1 nud permanent lladdr "$(on a ip -json link show ext1 | jq -r '.[0].address')"
	eventually delivers alice bob
	fulmar lab stop a
	on a ip neighbour replace "$far" dev ext1 lladdr 02:00:00:00:00:99 nud stale
	delivers alice bob
	entry_is "$far" '02:00:00:00:00:99 STALE'

	fulmar lab start a
	eventually entry_is "$far" "$(on b ip -json link show ext1 | jq --raw-output '.[0].address')"
	eventually delivers alice bob
}

@test "a missing capability and a low memlock limit are named, and only AF_XDP needs locked memory" {
	pair
	wrapper='setpriv --bounding-set -all' doctor kernel,capabilities,neighbours
	found error 'this process' 'lacks CAP_BPF CAP_NET_ADMIN CAP_PERFMON$'
	found unknown programs 'may not load'
	found unknown 'interface 1' 'cannot ask'
	wrapper='setpriv --bounding-set -all' healthy capabilities --engine socket
	take_off
	wrapper='setpriv --bounding-set -net_raw' doctor capabilities --engine afxdp
	found error 'this process' 'lacks CAP_NET_RAW$'

	# The lab has small rings, which fit under the hard limit of any machine.
	limited() { echo "prlimit --memlock=$(($1 << 10)) setpriv --bounding-set -ipc_lock"; }
	wrapper=$(limited 0) healthy kernel,capabilities
	wrapper=$(limited 64) doctor capabilities --engine afxdp
	found error 'locked memory' 'the limit is 64 KiB'
	needed=$(jq '.text | capture("locks (?<size>[0-9]+)").size | tonumber' finding.json)
	wrapper=$(limited $((needed - 4))) cannot_start LimitMEMLOCK --engine afxdp
	wrapper=$(limited "$needed") healthy capabilities --engine afxdp
	# shellcheck disable=SC2046 # several words
	background a agent.log $(limited "$needed") fulmar run --config "$(fulmar lab config a)" --engine afxdp
	eventually router_status a
}

@test "doctor foretells the fall back to generic mode, and its cause" {
	pair
	take_off
	healthy mode
	found ok ext1 'would run in the driver'
	on a ip link add name wide numrxqueues 2 numtxqueues 2 type veth peer name narrow numrxqueues 1 numtxqueues 1
	move_link narrow
	doctor mode
	found note int0 'would run in generic mode.*because it must on narrow'
	found warning narrow 'would run in generic mode.*its peer sends on 2 queues'
	fulmar lab start a
	modes_are generic
	doctor mode
	found warning narrow 'XDP runs in generic mode.*its peer sends on 2 queues'
	mend
	take_off
	fulmar lab start a
	modes_are native

	take_off
	on a ip link add name switch up type bridge
	run -0 on a fulmar doctor --device switch --only mode
	[[ $output == *'would run in generic mode, which is slower: a bridge device has no XDP'* ]]
	run -1 on a fulmar doctor --device switch --only mode --strict
}

@test "what keeps the agent from a device is found before it starts" {
	pair
	take_off
	fulmar object >other.o
	# shellcheck disable=SC2154 # helpers.bash sets it.
	on a "${own_bpffs[@]}" ip link set dev ext1 xdp obj other.o sec xdp.frags
	program=$(on a ip -json link show ext1 | jq '.[0].xdp.prog.id')
	cannot_start "$program"
	doctor mode
	found error ext1 "XDP program $program \\(.+\\), which is not ours"
	on a ip link set dev ext1 xdp off

	on a tc qdisc replace dev ext1 clsact && on a tc qdisc delete dev ext1 clsact
	on a tc qdisc add dev ext1 ingress
	doctor admission
	found error ext1 'ingress qdisc'

	configure a xdp pin_dir "\"$PWD/pins\""
	configure a xdp spread '[1023]'
	doctor kernel
	found error pins 'not on a BPF file system'
	found error "the router's program" 'CPU 1023'
}

@test "a rate that the device cannot carry, or that one core may not, is pointed out" {
	pair
	take_off
	on a ip tuntap add name slow mode tap
	on a ethtool --change slow speed 10 duplex full
	move_link slow
	doctor admission
	found error 'interface 1' 'its rate is 100.*slow runs at 10 '
	configure a links.1 rate '"10mbit"'
	healthy admission

	configure a links.1 rate '"10gbit"'
	doctor queues
	found note 'interface 1' 'one core gets all'
	configure a xdp spread '[0, 1]'
	doctor queues
	holds doctor.json 'all(.findings[]; .subject != "interface 1")'
}

@test "AF_XDP follows a change in the number of queues, and too few for its workers are named" {
	pair 'engine="afxdp"'
	on $wire ethtool --set-channels end0 tx 1
	take_off
	eventually on a ethtool --set-channels ext1 rx 1 tx 1
	configure a afxdp cpus '[0, 1]'
	doctor queues --engine afxdp
	found error ext1 'it has 1 queue, and afxdp.cpus names 2 workers'

	configure a afxdp cpus '[0]'
	fulmar lab start a
	sockets_on_link '[0]'
	mend
	eventually sockets_on_link '[0, 1]'
	healthy queues
	found ok ext1 'a socket on 2 of 2 queues'
	eventually delivers alice bob
}

@test "a link that BFD holds down, a refused reload, a shifted clock and a missing agent are reported" {
	pair
	configure a router.bfd disable false
	configure a agent clock_offset '"30s"'
	restart a
	echo 'nonsense' >>"$(as_dir a)/topology.json"
	run ! fulmar lab reload a
	sed -i '$d' "$(as_dir a)/topology.json"
	doctor agent,clock
	found error 'interface 1' 'BFD does not hear'
	found warning agent 'refused its last reload.*topology.json'
	found warning agent.clock_offset 'by 30s'
	router_status a | holds /dev/stdin .reload_refused

	configure a xdp mode '"generic"'
	doctor mode
	found warning ext1 'but XDP still runs in the driver'

	fulmar lab stop a
	doctor agent,mode --engine socket
	found warning agent 'not running, and XDP works on alone'
	found error ext1 'still there'
}

@test "a guard's devices are checked without a router" {
	pair
	cat >guard.toml <<-EOT
		agent.state_dir = "state"
		keys = { as = "1-ff00:0:111", master = "$(as_dir b)/keys/master0.key" }
		guard.services.one.listen = ["$(on bob ip -4 -json address show eth0 | jq -r '.[0].addr_info[0].local'):7000"]
		guard.services.two.listen = ["192.0.2.1:7000"]
	EOT
	run -1 --separate-stderr on bob fulmar doctor --config guard.toml --json --watch 0s
	echo "$output" >doctor.json
	found ok eth0 'would run in the driver'
	found ok "the guard's program" verified
	found ok veth works
	found error 192.0.2.1 'no device has this address'
}

@test "slips are refused, and no name can steer the terminal or the shell" {
	run -2 fulmar doctor --config absent.toml
	[[ $output == *'there is no absent.toml'*--device* ]]
	run -2 fulmar doctor --device eth0 --only everything
	run -2 fulmar doctor --device eth0 --watch 11m

	# shellcheck disable=SC2016 # a name, and a script
	name=$'\e''$(>hit)' run -0 unshare --net bash -ec '
		! fulmar doctor --only driver --device absent --device lo || exit
		! fulmar doctor --only mode --device absent || exit
		ip link add name "$name" type veth peer name other
		! fulmar doctor --only driver --device "$name" || exit
		bash -ec "$(fulmar doctor --only driver --device "$name" --json | jq -r ".findings[0].command")"
		ip link set other up
		fulmar doctor --only driver --device "$name"'
	[[ $output == *'absent: there is no such device'*'lo: XDP needs an Ethernet device'*'it is down'* ]]
	[[ $output != *$'\e'* && ! -e hit ]]
}
