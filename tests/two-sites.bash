# The two boxes of docs/two-sites.md, set up by the guide's own files and commands. Load helpers.bash first.
#
#   pbx  192.168.10.2 --+                                    +-- phone  192.168.20.2
#                       office 192.0.2.1 == wire == 192.0.2.2 branch
#   desk 10.1.0.2 ------+                                    +-- server 10.2.0.2
#
# The wire is a FIFO of 50 ms at the guide's rate. The kernel routes between desk and server. Each machine has its own
# devices, processes, /etc, /run and BPF file system, and ends by itself after five minutes.
# shellcheck shell=bash disable=SC2034,SC2154

guide=$tests/../docs/two-sites.md
voice_port=10000
declare -gA machines=()

sites_setup() {
	scratch=$(mktemp -d /tmp/fulmar.XXXXXX)
	cd "$scratch" || return
	from_guide network >network.toml
}

sites_teardown() {
	local machine
	for machine in "${!machines[@]}"; do power_off "$machine"; done
	cd / && rm -rf "$scratch"
}

# from_guide TITLE: the block of code whose first line is a comment that starts so.
from_guide() {
	awk -v title="# $1" '/^```/ { inside = 0 } inside { print; found = 1 } index($0, title) == 1 { inside = 1 }
		END { exit !found }' "$guide"
}

# The guide's rate, in bit/s.
link_rate() { echo $(($(sed -n 's/^rate = "\([0-9]*\)mbit"/\1/p' network.toml) * 1000000)); }

# at MACHINE COMMAND...
at() {
	local ns=/proc/${machines[$1]}/ns
	nsenter --net="$ns/net" --mount="$ns/mnt" --pid="$ns/pid_for_children" env --chdir "$scratch" "${@:2}"
}

# start_at MACHINE LOG COMMAND...: runs it there until it or the machine ends; $! waits for it.
start_at() { at "$1" "${@:3}" >>"$2" 2>&1 3>&- & }

power_on() {
	rm -f "$1.on"
	# shellcheck disable=SC2016
	unshare --net --mount --pid --kill-child --mount-proc sh -ec '
		for dir in /etc /run /var/lib /usr/local/bin; do mount -n -t tmpfs none $dir; done
		mount -n -t bpf none /sys/fs/bpf
		ln -s "$2" /usr/local/bin/fulmar
		ip link set lo up
		: >"$1.on"
		exec sleep 5m' - "$1" "$(command -v fulmar)" >>"$1.log" 2>&1 3>&- &
	machines[$1]=$!
	disown
	eventually test -e "$1.on"
}

# Its processes, pins and devices go with it.
power_off() {
	kill -KILL "${machines[$1]}"
	unset "machines[$1]"
}

# cable MACHINE DEVICE MACHINE DEVICE
cable() {
	nsenter --net="/proc/${machines[$1]}/ns/net" ip link add "$2" up type veth peer "$4" netns "${machines[$3]}"
	at "$3" ip link set "$4" up
}

# lan BOX HOST NETWORK: the box is NETWORK.1, and routes for the host at NETWORK.2.
lan() {
	cable "$1" "$2" "$2" eth0
	at "$1" ip address add "$3.1/24" dev "$2"
	at "$2" ip address add "$3.2/24" dev eth0
	at "$2" ip route add default via "$3.1"
}

# boot BOX: an ordinary router with no Fulmar running, and the machines behind it.
boot() {
	local n=1 hosts=(pbx desk) machine
	[[ $1 == office ]] || n=2 hosts=(phone server)
	for machine in "$1" "${hosts[@]}"; do power_on "$machine"; done
	at "$1" sysctl -qw net.ipv4.ip_forward=1
	lan "$1" "${hosts[0]}" "192.168.${n}0"
	lan "$1" "${hosts[1]}" "10.$n.0"

	cable "$1" wan wire "$1"
	at wire tc qdisc add dev "$1" root tbf rate "$(link_rate)bit" burst 16k latency 50ms overhead 24
	# A veth without GRO drops the frames that XDP redirects into it.
	at wire ethtool --features "$1" gro on
	at wire ip link set "$1" master bridge
	at "$1" ip address add "192.0.2.$n/30" dev wan
	at "$1" ip route add "10.$((3 - n)).0.0/24" via "192.0.2.$((3 - n))"
}

# reboot_box BOX: only its bundle outlasts this, and Fulmar is not started.
reboot_box() {
	local machine hosts=(pbx desk)
	[[ $1 == office ]] || hosts=(phone server)
	at wire ip link delete "$1"
	for machine in "$1" "${hosts[@]}"; do power_off "$machine"; done
	boot "$1"
	at "$1" cp -a "bundles/$1" /etc/fulmar
}

# Steps 1 and 2 of the guide, with network.toml as it now is.
install_bundles() {
	# shellcheck disable=SC2317
	rsync() {
		local source=${*: -2:1} target=${*: -1}
		target=${target#root@}
		at "${target%%:*}" cp -a "$source." "${target#*:}"
	}
	eval "$(from_guide 'On your own machine')" >init.log
	unset -f rsync
}

# start_fulmar BOX: as the unit does, but ahead of the other suites.
start_fulmar() {
	start_at "$1" "$1.log" "${ahead[@]}" sh -c "echo \$\$ >/run/main.pid; exec fulmar run"
	disown
	eventually at "$1" fulmar status
}

# stop_fulmar BOX [SIGNAL]
stop_fulmar() {
	at "$1" sh -c "kill -${2:-TERM} \$(cat /run/main.pid)"
	eventually at "$1" sh -c "! kill -0 \$(cat /run/main.pid)"
}

# box_is BOX CONDITION: on its status.
box_is() { at "$1" fulmar status --json | holds /dev/stdin "$2"; }

trunk_is_up() {
	local box
	for box in office branch; do eventually box_is "$box" '.gateway.peers[0].state == "reserved"' || return; done
}

build_sites() {
	power_on wire
	at wire ip link add bridge up type bridge mcast_snooping 0
	boot office
	boot branch
	install_bundles
}

# Follows the whole guide.
sites_up() {
	build_sites
	start_fulmar office
	start_fulmar branch
	trunk_is_up
}

# iperf_server MACHINE PORT: for one client.
iperf_server() {
	start_at "$1" "$1.log" "${ahead[@]}" iperf3 --server --one-off --port "$2"
	disown
	eventually at "$1" sh -c "ss --no-header --tcp --listening 'sport = $2' | grep -q ."
}

# received MACHINE DEVICE bytes|packets
received() { at "$1" ip -json -statistics link show dev "$2" | jq ".[0].stats64.rx.$3"; }

has_received() { (($(received "$1" "$2" "$3") > $4)); }

# start_calls SECONDS: ten G.711 calls' worth from pbx to phone, reported in calls.json. Returns once they arrive, and
# $calls waits for their end.
start_calls() {
	local before
	iperf_server phone $voice_port
	# After a pause of the machine iperf3 sends all that it owes at once, far above the reservation. Phones do not.
	at pbx tc qdisc replace dev eth0 root tbf rate 1mbit burst 2k limit 1m
	before=$(received phone eth0 packets)
	at pbx "${ahead[@]}" nice -n -10 iperf3 --client 192.168.20.2 --port $voice_port --udp --length 172 --bitrate 688k \
		--time "$1" --json >calls.json 3>&- &
	calls=$!
	eventually has_received phone eth0 packets $((before + 50))
}

# meter SECONDS: two readings, that far apart, of the time, the bytes that desk has offered, and those that the link has
# carried with Ethernet's overhead. It goes first on a busy machine, or the three would be of different moments.
meter() {
	# shellcheck disable=SC2016
	local counters='FNR == 1 { box++ } box == 1 && $1 == "desk:" { offered = $2 } box == 2 && $1 == "wan:" { carried = $2 + 24 * $3 }
		END { printf "[%s, %.0f, %.0f]\n", now, offered, carried }'
	# shellcheck disable=SC2016
	"${ahead[@]}" bash -c 'for pause in 0 "$0"; do sleep "$pause" && awk -v now="$(date +%s.%N)" "$@"; done' "$1" \
		"$counters" "/proc/${machines[office]}/net/dev" "/proc/${machines[branch]}/net/dev"
}

# Four flows and their control connection.
tcp_has_begun() { (($(at server ss --no-header --tcp 'sport = 5201' | wc -l) == 5)); }

# start_flood COMMAND...: at desk, for a minute at most.
start_flood() {
	# shellcheck disable=SC2016
	start_at desk desk.log "${ahead[@]}" sh -c 'echo $$ >>/run/floods && exec timeout 1m "$@"' - "$@"
	floods+=($!)
}

# congest SECONDS: fills the link from desk to server with plain TCP and UDP, and keeps it so for that long. Writes
# congestion.json, with the `load` that was offered and the link's `fill`, both as multiples of its rate.
congest() {
	local flood_start floods=()
	iperf_server server 5201
	flood_start=$(received office desk packets)
	at desk tc qdisc replace dev eth0 root tbf rate "$((6 * $(link_rate)))bit" burst 64k limit 10m
	start_flood iperf3 --client 10.2.0.2 --port 5201 --parallel 4 --time 60
	eventually tcp_has_begun
	# Not iperf3, which opens a UDP flow with one datagram and never repeats it.
	start_flood nice -n -10 socat -u -b 300 /dev/zero UDP-SENDTO:10.2.0.2:9
	eventually has_received office desk packets $((flood_start + 2000))
	meter "$1" >readings.json
	at desk sh -c 'xargs kill </run/floods && rm /run/floods'
	wait "${floods[@]}" || true
	jq --slurp --argjson rate "$(link_rate)" 'transpose | map(.[1] - .[0]) | (.[0] * $rate / 8) as $room
		| {load: (.[1] / $room), fill: (.[2] / $room)}' readings.json >congestion.json
}

# The calls begin before the congestion and end after it, so that iperf3 can exchange its reports. 3,000 of their packets
# are sent while the link is metered.
calls_through_congestion() {
	start_calls 12
	congest 6
	wait "$calls"
	holds calls.json ".start | .timestamp.timesecs + .test_start.duration > $(jq --slurp 'last[0]' readings.json)"
}
