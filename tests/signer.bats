#!/usr/bin/env bats
# Packets of every shape through the signer and the guard, on hosts and on middleboxes.
# shellcheck disable=SC2154

load helpers
load guard

# The guards drop what is unsigned on the first and the last of these ports, and pass it on the two between.
strict=7000 open=7001 never_unsigned=7002 covered=7003
other=7009

setup_file() {
	# A guest of scripts/test-kernel has no compiler, and is handed the program.
	if [[ ${FULMAR_DATAGRAM:-} ]]; then cp "$FULMAR_DATAGRAM" "$BATS_FILE_TMPDIR/datagram"; else (
		source "$BATS_TEST_DIRNAME/../scripts/lib.bash"
		go -C "$BATS_TEST_DIRNAME/upstream" build -buildvcs=false -o "$BATS_FILE_TMPDIR/datagram" ./datagram
	); fi
	internet_up client server outsider middlebox desk firewall backend ckeys1 skeys1
	key_servers
	start_key_server skeys1
	start_key_server ckeys1
	local service
	for service in server:{$strict,$open,$never_unsigned,$covered,$other} backend:$strict outsider:$strict; do
		start "${service%:*}" "$service" "$BATS_FILE_TMPDIR/datagram" serve ":${service#*:}"
		eventually listens "${service%:*}" udp "${service#*:}"
	done

	write_config server <<-EOT
		[guard.services]
		strict = { listen = $(sockets server $strict), unsigned = "drop" }
		open = { listen = $(sockets server $open), unsigned = "pass" }
		never_unsigned = { listen = $(sockets server $never_unsigned), unsigned = "pass" }
		covered = { listen = $(sockets server $covered), unsigned = "drop", cover_payload = true }
	EOT
	write_config firewall <<-EOT
		[guard]
		devices = ["eth0"]
		services.strict = { listen = $(sockets backend $strict), unsigned = "drop" }
	EOT
	write_config client <<-EOT
		[signer]
		devices = ["eth0"]
		destination = [
			$(both server "port = $strict")
			$(both server "port = $open")
			$(both server "port = $never_unsigned, fallback = \"drop\"")
			$(both server "port = $covered, cover_payload = true")
			{ prefix = "$(ip4 server)", port = $((other + 1)), as = $server_as },
			{ prefix = "203.0.113.0/24", as = 64511, fallback = "drop" },
		]
	EOT
	write_config middlebox <<-EOT
		[signer]
		devices = ["eth0"]
		clients = ["192.0.2.128/29", "2001:db8:1:1::/64"]
		fallback = "drop"
		destination = [$(both backend "port = $strict")]
	EOT
	for service in server firewall client middlebox; do start_agent $service; done
	for service in client middlebox; do eventually status_is $service '.signer.keys | .ready > 0 and .missing == 0'; done
	eventually answered client server $strict --wait 200ms
	eventually answered desk backend $strict --wait 200ms
}

teardown_file() { internet_down; }

setup() { cd "$scratch" || return; }

sockets() { echo "[\"$(ip4 "$1"):$2\", \"[$(ip6 "$1")]:$2\"]"; }

# both NODE KEYS: a destination for each of its addresses.
both() { printf "{ prefix = \"%s\", as = $server_as, $2 },\n" "$(ip4 "$1")" "$(ip6 "$1")"; }

# exchange FROM TO PORT [OPTION]...: over IPv$family. What the service received is then in `seen`.
exchange() {
	local before address
	before=$(wc -l <"$2:$3.log")
	if [[ ${family:-4} == 4 ]]; then address=$(ip4 "$2"); else address="[$(ip6 "$2")]"; fi
	at "$1" "$BATS_FILE_TMPDIR/datagram" send "${@:4}" "$address:$3" >exchange.json
	tail -n "+$((before + 1))" "$2:$3.log" | jq --slurp . >seen
}

# answered FROM TO PORT [OPTION]...: every datagram and every reply arrives as it was sent.
answered() { exchange "$@" && holds exchange.json '.whole == .asked' && holds seen 'length > 0 and all(.whole)'; }

# withheld FROM TO PORT [OPTION]...: the service gets nothing.
withheld() { exchange "$@" --wait 200ms && holds exchange.json '.whole + .damaged == 0' && holds seen 'length == 0'; }

tally() { agent_status "$1" | jq --arg reason "$2" '(.signer // .guard).reasons[$reason] // 0'; }

has_tally() { (($(tally "$1" "$2") == $3)) || fail "$1 counts $(tally "$1" "$2") $2, not $3: $(agent_status "$1" | jq -c .)"; }

# counts NODE REASON NUMBER COMMAND...: the command succeeds, and adds that many to the counter.
counts() {
	local before
	before=$(tally "$1" "$2")
	"${@:4}" && patience=3 eventually has_tally "$1" "$2" $((before + $3))
}

# offloads on|off NODE...
offloads() {
	local node
	for node in "${@:2}"; do at "$node" ethtool --features eth0 tx "$1" >/dev/null; done
}

# The largest payload of a frame.
at_mtu() { echo $((family == 4 ? 1472 : 1452)); }

# split NODE: how many datagrams have come out of its veth for offloaded sends.
split() { at "$1" ip -json -statistics link show | jq '[.[] | select(.ifname | test("^fseg.*b$")).stats64.rx.packets] | add'; }

sizes_arrive() {
	local family size
	for family in 4 6; do
		for size in 0 1 100 1001; do
			answered "$@" --size $size --reply-size $((size + 1)) || return
			holds seen ". == [{from: \"$("ip$family" "$1")\", size: $size, whole: true}]" || return
		done
	done
}

@test "an unmodified client is answered where an unsigned one is not, with checksum offload on and off" {
	counts server unsigned_dropped 1 withheld outsider server $strict
	for state in off on; do
		offloads $state client server
		counts client verified 8 sizes_arrive client server $strict
		counts client verified 8 sizes_arrive client server $covered
	done
	counts client signed 1 answered client server $strict --no-checksum
}

@test "an offloaded send gets a trailer on each datagram, in both directions" {
	for family in 4 6; do
		for port in $strict $covered; do
			counts server verified 5 counts client verified 15 \
				answered client server "$port" --size 1001 --segments 5 --replies 3
			holds seen 'length == 5 and all(.size == 1001)'
		done
	done
	(($(split client) == 20 && $(split server) == 60))
}

@test "IPv4 options and IPv6 extension headers are signed through, and take nothing unsigned past the guard" {
	for family in 4 6; do
		counts server verified 1 answered client server $strict --options --size 101
		counts server unsigned_dropped 1 withheld outsider server $strict --options
	done
}

@test "a datagram with room for the trailer is signed, and a larger one meets the fallback and then the guard's policy" {
	for family in 4 6; do
		fits=$(($(at_mtu) - 32))
		counts client verified 1 answered client server $covered --size $fits --reply-size $fits
		counts client sent_too_big 1 counts server unsigned_dropped 1 withheld client server $strict --size $((fits + 1))
		counts client sent_too_big 1 answered client server $open --size "$(at_mtu)"
		counts client dropped_too_big 1 withheld client server $never_unsigned --size "$(at_mtu)"
	done
}

@test "a fragmented datagram meets the fallback and then the guard's policy" {
	for family in 4 6; do
		counts client sent_fragment 1 counts server unsigned_dropped 1 withheld client server $strict --size 3000
		counts client sent_fragment 1 answered client server $open --size 3000
		counts client dropped_fragment 1 withheld client server $never_unsigned --size 3000
	done
}

@test "a reply that cannot be signed leaves the guard, and the signer drops it" {
	for family in 4 6; do
		for reply in "sent_too_big $(at_mtu)" "sent_fragment 3000"; do
			counts server "${reply% *}" 1 counts client unsigned_dropped 1 \
				exchange client server $open --reply-size "${reply#* }" --wait 200ms
			holds exchange.json '.whole + .damaged == 0'
			answered outsider server $open --reply-size "${reply#* }"
		done
	done
}

@test "traffic to other ports is untouched" {
	before=$(agent_status client | jq .signer.reasons) detours=$(split client)
	for family in 4 6; do
		answered client server $other --size "$(at_mtu)" --reply-size "$(at_mtu)"
		answered client server $other --size 3000 --options
		answered client server $other --segments 4
	done
	status_is client ".signer.reasons == $before"
	(($(split client) == detours))
}

@test "towards an AS that the key server does not know, traffic is plain even where the fallback is to drop" {
	status_is client '.signer.ases.AS64511 == {ready: 0, plain: 1, missing: 0}'
	counts client sent_no_key 1 answered client outsider $strict
	holds seen '.[0].size == 100'
}

@test "middleboxes sign and guard for the hosts behind them, and fetch a key when a new client appears" {
	family=6
	counts middlebox dropped_no_key 1 withheld desk backend $strict
	eventually answered desk backend $strict --wait 200ms
	counts firewall verified 8 counts middlebox verified 8 sizes_arrive desk backend $strict
	counts firewall verified 4 answered desk backend $strict --segments 4 --replies 2
	counts firewall unsigned_dropped 1 withheld outsider backend $strict
}

@test "a middlebox signs the first packet of a listed client, and none from another address" {
	at desk ip -batch - <<<$'address add 192.0.2.131/25 dev eth0\naddress add 192.0.2.200/25 dev eth0'
	answered desk backend $strict --from 192.0.2.131
	for _ in 1 2; do counts middlebox dropped_no_key 1 withheld desk backend $strict --from 192.0.2.200; done
}

@test "a middlebox does not sign a packet that comes from outside with a client's address" {
	impersonate outsider desk
	at internet ip -batch - <<-EOT
		route add default via $(ip4 middlebox) table 7
		rule add iif lan3 to $(ip4 backend) table 7
	EOT
	counts middlebox sent_transit 1 counts firewall unsigned_dropped 1 withheld outsider backend $strict --from "$(ip4 desk)"
	at internet ip rule delete table 7
}

@test "what GRO merges on a middlebox is split again and signed" {
	offloads off desk
	for merging in "rx-udp-gro-forwarding on" "rx-udp-gro-forwarding off rx-gro-list on"; do
		# shellcheck disable=SC2086
		at middlebox ethtool --features eth1 gro on $merging
		before=$(split middlebox)
		counts firewall verified 8 answered desk backend $strict --size 1001 --segments 8
		(($(split middlebox) > before))
	done
}

@test "signing goes on while the agent is down and without a key server, but a new address gets the fallback" {
	stop ckeys1
	stop client KILL
	answered client server $strict --segments 2
	start_agent client
	answered client server $strict --segments 2

	at client ip address add 192.0.2.7/25 dev eth0
	counts client sent_no_key 1 answered client server $open --from 192.0.2.7
	counts client sent_no_key 1 withheld client server $strict --from 192.0.2.7
	counts client dropped_no_key 1 withheld client server $never_unsigned --from 192.0.2.7
	eventually status_is client '.signer.ases.AS64496 | .missing == 1 and (.problem | startswith("192.0.2.7"))'
}

@test "a reload takes up new destinations, and detaching leaves nothing behind" {
	sed -i "s/port = $((other + 1))/port = $other/" "$(config_of client)"
	signal client HUP
	# No guard strips the trailer on this port.
	trailer_arrives() { exchange client server $other --wait 100ms && holds seen '.[0].size == 132'; }
	eventually trailer_arrives

	remove_agent client
	at client ip -json link show | holds /dev/stdin 'map(.ifname) == ["lo", "eth0"] and all(has("xdp") | not)'
	[[ ! $(at client tc filter show dev eth0 egress) ]]
	withheld client server $strict
}
