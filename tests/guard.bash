# A plain IP network for the guard, the signer and key servers. Load helpers.bash first.
#
#   AS64497  192.0.2.N  2001:db8:1::N                        AS64496  198.51.100.N  2001:db8:2::N
#     client 2, victim 99          --+                  +--    server 2
#     ckeys1 11, ckeys2 12         --+---- internet ----+--    skeys1 11, skeys2 12
#     desk 130 -- middlebox 3      --+        |         +--    firewall 3 -- backend 130
#                                 outsider 203.0.113.2  2001:db8:3::2
#
# Each node reaches the internet by eth0; a middlebox has its inside on eth1. What leaves the internet is as on a wire:
# in single frames, with finished checksums. The lab has its own processes, /run and BPF file system, and no way to this
# machine's network. It ends by itself after ten minutes.
# shellcheck shell=bash disable=SC2034,SC2154

PATH=$PATH:${XDG_CACHE_HOME:-$HOME/.cache}/fulmar/bin
client_as=64497 server_as=64496

# place NODE: the number of its LAN, its own number, and the middlebox that it lies behind.
place() {
	case $1 in
	client) echo 1 2 ;; middlebox) echo 1 3 ;; ckeys1) echo 1 11 ;; ckeys2) echo 1 12 ;; victim) echo 1 99 ;;
	server) echo 2 2 ;; firewall) echo 2 3 ;; skeys1) echo 2 11 ;; skeys2) echo 2 12 ;; outsider) echo 3 2 ;;
	desk) echo 1 130 middlebox ;; backend) echo 2 130 firewall ;;
	*) fail "the lab has no node $1" ;;
	esac
}

# v4 LAN NUMBER, v6 LAN NUMBER. From 128 on, numbers lie behind the LAN's middlebox.
v4() { case $1 in 1) echo "192.0.2.$2" ;; 2) echo "198.51.100.$2" ;; 3) echo "203.0.113.$2" ;; esac }
v6() { if (($2 < 128)); then echo "2001:db8:$1::$2"; else echo "2001:db8:$1:1::$2"; fi; }

# ip4 NODE, ip6 NODE
# shellcheck disable=SC2046
ip4() { v4 $(place "$1"); }
# shellcheck disable=SC2046
ip6() { v6 $(place "$1"); }

# internet_up NODE...: from setup_file or setup. Name a middlebox before the node behind it. Tests then `cd "$scratch"`.
internet_up() {
	scratch=$(mktemp -d /tmp/fulmar.XXXXXX)
	cd "$scratch" || return
	unshare --net --mount --pid --kill-child --mount-proc sh -ec '
		mount -n -t tmpfs none /run
		mount -n -t bpf none /sys/fs/bpf
		: >lab.on
		exec sleep 10m' >lab.log 2>&1 3>&- &
	export scratch internet=$!
	disown
	eventually test -e lab.on
	add_node internet
	forwards internet
	local lan node
	for lan in 1 2 3; do
		at internet ip -batch - <<-EOT
			link add lan$lan up type bridge
			address add $(v4 $lan 1)/25 dev lan$lan
			address add $(v6 $lan 1)/64 dev lan$lan
			route add $(v4 $lan 128)/25 via $(v4 $lan 3)
			route add $(v6 $lan 128)/64 via $(v6 $lan 3)
		EOT
	done
	for node; do plug_in "$node"; done
}

# Its processes, pins and devices go with it.
internet_down() {
	kill -KILL "$internet"
	cd / && rm -rf "$scratch"
}

in_lab() {
	nsenter --mount="/proc/$internet/ns/mnt" --pid="/proc/$internet/ns/pid_for_children" --net="/proc/$internet/ns/net" \
		env --chdir "$PWD" "$@"
}

# at NODE COMMAND...
at() { in_lab nsenter --net="/run/netns/$1" "${@:2}"; }

add_node() {
	in_lab ip netns add "$1"
	at "$1" sysctl --quiet net.ipv6.conf.default.accept_dad=0 net.ipv4.conf.{all,default}.rp_filter=0
	at "$1" ip link set lo up
}

forwards() { at "$1" sysctl --quiet net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1; }

plug_in() {
	local lan number middlebox router=1
	read -r lan number middlebox < <(place "$1") || return
	add_node "$1"
	if [[ $middlebox ]]; then
		router=129
		forwards "$middlebox"
		at "$middlebox" ip -batch - <<-EOT
			link add eth1 up type veth peer eth0 netns $1
			address add $(v4 "$lan" $router)/25 dev eth1
			address add $(v6 "$lan" $router)/64 dev eth1
		EOT
	else
		at internet ip link add "to-$1" up master "lan$lan" type veth peer eth0 netns "$1"
		# Without GRO, a veth drops what XDP on its peer sends back.
		at internet ethtool --features "to-$1" tx off gro on >/dev/null
	fi
	at "$1" ip -batch - <<-EOT
		link set eth0 up
		address add $(v4 "$lan" "$number")/25 dev eth0
		address add $(v6 "$lan" "$number")/64 dev eth0
		route add default via $(v4 "$lan" $router)
		route add default via $(v6 "$lan" $router)
	EOT
}

# start NODE NAME COMMAND...: runs it until `stop NAME` or the end of the lab, with its output in NAME.log.
start() {
	rm -f "$2.pid"
	# shellcheck disable=SC2016
	at "$1" sh -c 'echo $$ >"$0.pid" && exec "$@"' "${@:2}" >>"$2.log" 2>&1 3>&- </dev/null &
	disown
	eventually test -s "$2.pid"
}

# signal NAME SIGNAL
signal() { in_lab kill -s "$2" "$(<"$1.pid")"; }

has_ended() { ! signal "$1" 0 2>/dev/null; }

# stop NAME [SIGNAL]: it need not be running.
stop() {
	[[ -e $1.pid ]] || return 0
	signal "$1" "${2:-TERM}" 2>/dev/null || true
	eventually has_ended "$1" && rm "$1.pid"
}

# config_of NODE: NODE.toml, or for a key server or a node that is enrolled, the file beside its certificates.
config_of() { if [[ -e $1/keys.toml ]]; then echo "$1/fulmar.toml"; else echo "$1.toml"; fi; }

# write_config NODE <TABLES: adds folders of its own, and the tables that `key_servers` or `enrol` made for it.
# $clock_offset, if set, puts its clock off.
write_config() {
	cat - >"$(config_of "$1")" <<-EOT
		$([[ ! -e $1/keys.toml ]] || cat "$1/keys.toml")
		[agent]
		state_dir = "$scratch/$1.state"
		runtime_dir = "$scratch/$1.run"
		${clock_offset:+clock_offset = \"$clock_offset\"}
		[xdp]
		pin_dir = "/sys/fs/bpf/$1"
		$(cat)
	EOT
}

# agent_status NODE
agent_status() { at "$1" fulmar status --config "$(config_of "$1")" --json; }

# status_is NODE CONDITION [JQ OPTION]...
status_is() { agent_status "$1" | holds /dev/stdin "${@:2}"; }

# start_agent NODE: runs its configuration under the name NODE, and waits until it answers.
start_agent() {
	start "$1" "$1" fulmar run --config "$(config_of "$1")"
	eventually agent_status "$1" || fail "$(tail "$1.log")"
}

# remove_agent NODE: ends it, and takes away its programs and its state.
remove_agent() {
	stop "$1" || return
	[[ ! -e $(config_of "$1") ]] || at "$1" fulmar detach --config "$(config_of "$1")" >/dev/null || return
	rm -rf "$(config_of "$1")" "$1".{state,run}
}

# key_servers [2]: makes certificates for ckeys1 and skeys1, or also ckeys2 and skeys2. The two ASes trust each other.
# Client and server are enrolled, and so are middlebox and firewall. Each key server then needs `start_key_server`.
key_servers() {
	local count=${1:-1} side number lan node peers servers
	for side in "c 1 $client_as" "s 2 $server_as"; do
		read -r side lan number <<<"$side"
		fulmar key-server init --dir "${side}keys1" --as "$number" --address "$(v4 "$lan" 11):30260" \
			--prefix "$(v4 "$lan" 0)/24" --prefix "2001:db8:$lan::/48" || return
		((count == 1)) || fulmar key-server init --dir "${side}keys2" --join "${side}keys1/fulmar.toml" \
			--address "$(v4 "$lan" 12):30260" || return
	done
	for side in "c s 2 $server_as" "s c 1 $client_as"; do
		read -r side peers lan number <<<"$side"
		servers=(--server={"$(v4 "$lan" 11)","$(v4 "$lan" 12)"}:30260)
		for node in "$side"keys?; do
			fulmar key-server trust --config "$node/fulmar.toml" --as "$number" --ca "${peers}keys1/ca.pem" \
				"${servers[@]:0:count}" || return
		done
	done
	enrol c client --prefix "$(ip6 client)/128" && enrol c middlebox --prefix 192.0.2.0/24 --prefix 2001:db8:1::/48 || return
	for node in server firewall; do enrol s $node --protocol guard --protocol dns || return; done
	for node in [cs]keys?; do mv "$node"/{fulmar,keys}.toml; done
} >/dev/null

# enrol c|s NODE [OPTION]...
enrol() {
	local configs=("$1"keys?/fulmar.toml)
	fulmar key-server enrol "$2" --out "$2" "${configs[@]/#/--config=}" "${@:3}"
}

# start_key_server NODE
start_key_server() { write_config "$1" </dev/null && start_agent "$1"; }

# start_dns_guard: server drops unsigned queries.
start_dns_guard() {
	write_config server <<-EOT
		[guard.services.dns]
		listen = ["$(ip4 server):53", "[$(ip6 server)]:53"]
		unsigned = "drop"
	EOT
	start_agent server
}

# start_dns_signer [FALLBACK] [NODE]: client, or that node, signs its queries to server.
start_dns_signer() {
	write_config "${2:-client}" <<-EOT
		[signer]
		devices = ["eth0"]
		fallback = "${1:-unsigned}"
		destination = [
			{ prefix = "$(ip4 server)/32", port = 53, as = $server_as },
			{ prefix = "$(ip6 server)/128", port = 53, as = $server_as },
		]
	EOT
	start_agent "${2:-client}"
}

# listens NODE udp|tcp PORT
listens() { [[ $(at "$1" ss --no-header "--$2" --listening "sport = $3") ]]; }

# start_echo NODE PORT: a UDP service over IPv4 and IPv6 that returns each datagram.
start_echo() {
	start "$1" "echo.$1.$2" socat -b 65535 -T 1 "UDP6-RECVFROM:$2,fork" PIPE
	eventually listens "$1" udp "$2"
}

# udp NODE ADDRESS PORT [SOCAT OPTION] <DATAGRAM: prints what comes back within $wait seconds, or half of one.
udp() { at "$1" socat -b 65535 -t "${wait:-0.5}" - "UDP:$([[ $2 == *:* ]] && echo "[$2]" || echo "$2"):$3${4:+,$4}"; }

# impersonate NODE OTHER: lets NODE send from the addresses of OTHER, who gets the answers.
impersonate() { at "$1" ip address replace "$(ip4 "$2")" dev lo && at "$1" ip address replace "$(ip6 "$2")" dev lo; }

# start_nsd NODE [PORT] [ADDRESS]...: serves example.org, where www has 192.0.2.80 and big has 1 kB of TXT. Its name for
# `stop` is nsd.NODE. Its own rate limit is off.
start_nsd() {
	local address addresses=("${@:3}")
	((${#addresses[@]})) || addresses=("$(ip4 "$1")" "$(ip6 "$1")")
	cat >"nsd.$1.conf" <<-EOT
		$(cat "$tests/../agent/fulmar/src/commands/demo/guard/nsd.conf")
		server:
		port: ${2:-53}
		xfrdir: "$scratch"
		zonesdir: "$tests/../agent/fulmar/src/commands/demo/guard"
		$(for address in "${addresses[@]}"; do echo "ip-address: $address"; done)
	EOT
	start "$1" "nsd.$1" nsd -d -c "nsd.$1.conf"
	eventually at "$1" dig +tcp +tries=1 -p "${2:-53}" "@${addresses[0]}" example.org SOA || fail "$(cat "nsd.$1.log")"
}

# resolves NODE ADDRESS [DIG OPTION]...: one query, with no second try, gets the right answer.
resolves() { [[ $(at "$1" dig +short +tries=1 +timeout="${wait:-2}" "@$2" "${@:3}" www.example.org) == 192.0.2.80 ]]; }

# seated NODE HOST:PORT COUNT: prints how many of that many connections are open once the listener has hung up on the last.
seated() {
	# shellcheck disable=SC2016
	at "$1" prlimit --nofile=1024 timeout 1m bash -c 'for ((n = 0; n < $1; n++)); do
			exec {last}<>"/dev/tcp/${0/://}" && all+=("$last")
		done
		read -r _ <&"$last"
		for each in "${all[@]}"; do read -t 0 -u "$each" || echo; done | wc -l' "${@:2}"
}
