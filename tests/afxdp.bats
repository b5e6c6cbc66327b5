#!/usr/bin/env bats
# The AF_XDP engine forwards, keeps its buffers, and leaves the work to XDP whenever it has no socket.
# The tests share one lab, and each leaves it forwarding.

bats_require_minimum_version 1.5.0
load helpers

setup_file() {
	lab_setup
	export scratch mtu=9000
	# Before 6.3 the engine refuses an MTU whose frames can span pages.
	printf '%s\n' 6.3 "$(uname -r)" | sort --check=quiet --version-sort || mtu=3400
	network line 'engine="afxdp"' mtu=$mtu
	serve bob
}

setup() { cd "$scratch" || return; }
teardown_file() { lab_teardown; }

engine_is() { router_status core | jq .afxdp | holds /dev/stdin "$1"; }

sent_by_workers() { router_status core | jq .afxdp.sent; }

# workers_carry [OPTION]...: a flow arrives whole, and it was the core's workers that sent it on.
workers_carry() {
	local before
	before=$(sent_by_workers)
	delivers alice bob "$@"
	engine_is ".sent - $before >= $(jq .sent flow.json)"
}

buffers_are_whole() {
	eventually engine_is '.buffers | .total > 0 and .sending == 0 and .free + .receiving == .total'
	engine_is 'all(.queues[]; .invalid == 0)'
}

# refuses TEXT [PREFIX]...: the core's agent, run under that prefix, does not start and says TEXT.
refuses() {
	run ! on core timeout 20 "${@:2}" fulmar run --engine afxdp --config "$(fulmar lab config core)"
	[[ $output == *"$1"* ]] || fail "$output"
}

# serve_ssh NODE ADDRESS: lets root in with ssh.key. The server sees a scratch folder as root's home.
serve_ssh() {
	mkdir -p home/.ssh
	dropbearkey -t ed25519 -f ssh.key | grep '^ssh-' >home/.ssh/authorized_keys
	background "$1" sshd.log unshare --mount sh -c "mount --bind home ~root && exec dropbear -FEs -r ssh.key -P sshd.pid -p $2:22"
}

@test "workers forward plain and reserved packets, from a socket on every queue" {
	workers_carry
	grant core 1 2 10mbit core.res
	workers_carry --reservation core.res
	holds flow.json ".sent == $(counted core reserved)"

	queues=$(on core ethtool --show-channels ext1 | awk '/^RX:/ { count = $2 } END { print count }')
	engine_is "[.queues[] | select(.device == \"ext1\").queue] | sort == [range($queues)]"
	engine_is 'all(.queues[]; .mode == "copy") and .memory_bytes / (.queues | length) < 64e6'
	[[ $(on core fulmar status --config "$(fulmar lab config core)") =~ ext1\ +0\ +copy ]]
	buffers_are_whole
}

@test "BFD and frames that are longer than a buffer stay in XDP" {
	workers_carry --size 3000
	(($(counted core bfd) > 0))
	engine_is '.handed_over == 0'
	((mtu == 9000)) || return 0

	before=$(sent_by_workers)
	delivers alice bob --size 8800
	engine_is ".sent - $before < $(jq .sent flow.json) and .handed_over == 0"
	# Frames of 3,520 B fill a page of a veth, and those of 3,840 B a buffer.
	for size in 3366 3367 3686 3687; do delivers alice bob --size $size; done
}

@test "every buffer is there after a link flap under traffic" {
	start_sending alice bob --rate 20mbit --size 300 --time 1s >/dev/null 2>&1
	packets_reach bob
	on core ip link set dev ext2 down
	eventually link_is core 2 '.up == false'
	on core ip link set dev ext2 up
	wait $! || true
	eventually links_are_up core b
	eventually workers_carry
	buffers_are_whole
}

@test "no packet is lost as the sockets are opened anew, or as the agent restarts" {
	start_steady_flow
	memory=$(router_status core | jq .afxdp.memory_bytes)
	for device in $(router_status core | jq --raw-output '.devices[].name'); do on core ip link set dev "$device" mtu 1500; done
	eventually engine_is ".memory_bytes == $memory / 2"
	restart core
	steady_flow_was_whole
	workers_carry
	buffers_are_whole
}

@test "with the agent killed, XDP forwards and SSH works; then the workers take over again" {
	address=$(link_status core 1 | jq --raw-output '.local | split(":")[0]')
	serve_ssh core "$address"
	ssh=(on a timeout 1m dbclient -y -y -i ssh.key "root@$address")
	eventually "${ssh[@]}" true
	"${ssh[@]}" "touch $scratch/opened; until [ -e $scratch/killed ]; do sleep 0.05; done; echo survived" >session.log 3>&- &
	session=$!
	eventually test -e opened

	fulmar lab stop --kill core
	touch killed
	delivers alice bob
	wait $session
	[[ $(<session.log) == survived ]]
	[[ $("${ssh[@]}" echo new </dev/null) == new ]]

	fulmar lab start core
	workers_carry
}

@test "busy workers share out the flows, and every buffer comes home" {
	configure core afxdp spread true
	configure core afxdp busy_poll true
	restart core
	# Each flow has its own ID, and goes to either worker.
	spreads() { workers_carry && engine_is '.busy_poll and .spread > 0'; }
	eventually spreads
	buffers_are_whole

	configure core afxdp spread false
	configure core afxdp busy_poll false
	restart core
}

@test "a start that cannot work names what is missing and the fix, and XDP goes on" {
	fulmar lab stop core
	refuses CAP_NET_RAW setpriv --bounding-set -net_raw
	refuses CAP_IPC_LOCK prlimit --memlock=65536 setpriv --bounding-set -ipc_lock

	configure core afxdp mode '"zero-copy"'
	refuses 'cannot run in zero-copy mode'
	configure core afxdp mode '"auto"'

	configure core afxdp cpus '[1023]'
	refuses 'afxdp.cpus names CPU 1023'
	configure core afxdp cpus '[0, 1]'
	eventually on core ethtool --set-channels ext1 tx 1
	refuses 'ethtool -L ext1 combined 2'
	delivers alice bob

	configure core afxdp cpus '[]'
	fulmar lab start core
	workers_carry
}
