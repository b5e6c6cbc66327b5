#!/usr/bin/env bats
# Relays and Interledger connectors on plain IP. The simulator in agent/spon/tests has the relays that misbehave.
# shellcheck disable=SC2154

bats_require_minimum_version 1.5.0
load helpers
load guard
load overlay

setup() { internet_up client outsider server; }
teardown() { internet_down; }

members() { echo "client=$(ip4 client) outsider=$(ip4 outsider) server=$(ip4 server)"; }
line="client-outsider outsider-server"

# start_line [LINE]...: with these lines in both adapters' tables.
start_line() {
	sign_topology 1 "$(members)" "$line"
	start_relay client server "$@"
	start_relay server client "$@"
	start_relay outsider
	eventually all_links_are_up client
}

# answers FROM TO [OPTION]...
answers() { overlay "$1" ping "$2" --count 5 --interval 1ms --timeout 10s --json "${@:3}" | holds /dev/stdin '.received == 5'; }

@test "the demo: a payment stalls on the direct path, and completes past failed and hostile relays with exact balances" {
	FULMAR_ILP=$tests/ilp run_demo overlay
	holds demo.json '.ok and .direct.sent < .amount and .overlay.received == .amount and .dropped > 1000 and .resent > 0'
}

@test "a 32 KB packet goes between connectors over BTP, the metrics are in the manual, and a wrong token is refused" {
	start_line '[metrics]' 'prometheus = "127.0.0.1:30442"'
	start_payee server "$through_adapter"
	customer client probe "$through_adapter" 32767 | holds /dev/stdin .echoed
	eventually relay_is outsider '.transmitted >= 2 and .delivered == 0'
	at client curl --silent 127.0.0.1:30442/metrics >scraped
	promtool check metrics <scraped
	mapfile -t names < <(awk '$2 == "TYPE" && $3 ~ /^fulmar_overlay/ { print $3 }' scraped)
	((${#names[@]} == 6))
	for name in "${names[@]}"; do grep -qF "\`$name\`" "$tests/../docs/metrics.md"; done

	start client intruder node "$tests/ilp/peer.js" probe "${through_adapter/token/guess}" '{}' 1
	eventually grep -q 'its token is wrong' client.log
}

@test "connectors pay over HTTP and the Reliable service" {
	start_line "url = 'http://127.0.0.1:7004/'" "reliable = true"
	peering='{"plugin": "ilp-plugin-http", "options": {"incoming": {"port": 7004, "staticToken": "token"},
		"outgoing": {"url": "http://'$adapter'/", "staticToken": "token"}}}'
	start_payee server "$peering"
	customer client payer "$peering" 5000 >payer.json
	paid_exactly 5000
	[[ $(at client curl --silent --write-out '%{content_type}' "$adapter") == application/octet-stream ]]
	relay_is client '.peers.server | .sent >= 50 and .resent == 0'
	[[ $(at client curl --silent --data x --oauth2-bearer guess --write-out '%{http_code}' "$adapter") == 401 ]]
}

@test "a connector's redirect is no reply: the packet is rejected, and the log says why" {
	sign_topology 1 "$(members)" client-server
	start_relay client server "url = 'http://127.0.0.1:7004/'"
	start_relay server client "url = 'http://127.0.0.1:7004/'"
	start server moved node -e 'require("http").createServer((_, it) => it.writeHead(308).end("Moved")).listen(7004, "127.0.0.1")'
	patience=60 eventually listens server tcp 7004
	# Until the adapters have met, the first of them rejects.
	is_rejected_at_the_far_end() {
		printf '\14A\0\0\0\0\0\0\0\0%s%32s\6test.b\0' "$(date --utc --date '30 sec' +%Y%m%d%H%M%S000)" condition |
			at client curl --silent --data-binary @- --oauth2-bearer token "$adapter" | grep -qa 'away or busy' &&
			grep -q 'takes no request: it answers 308' server.log
	}
	eventually is_rejected_at_the_far_end
}

@test "a packet that is too long for the overlay is rejected, and its connector stays connected" {
	start_line
	start_payee server "$through_adapter"
	customer client probe "$through_adapter" 42000 | holds /dev/stdin '.echoed == false'
	run ! grep -i 'too long' client.log
}

@test "a connector outside the overlay pays through one that bridges" {
	start_line
	start_payee server "$through_adapter"
	start client bridge node "$tests/ilp/peer.js" bridge "$through_adapter" \
		'{"plugin": "ilp-plugin-btp", "options": {"listener": {"secret": "token", "port": 7000}}}'
	patience=60 eventually listens client tcp 7000
	customer outsider payer "${through_adapter/$adapter/$(ip4 client):7000}" 1000 >payer.json
	paid_exactly 1000
}

@test "Reliable messages come whole and in order through a relay that is killed" {
	start_line
	eventually answers client server --reliable --size 36864
	start_counting server client 60
	stop outsider KILL
	overlay client perf server --reliable --rate 100kbit --time 1s --json >sent.json
	start_agent outsider
	counted_from client | holds /dev/stdin ".in_order and .messages == $(jq .messages sent.json)"
}

@test "a topology rolls out and is kept, also by a backup; one that is unsigned or older is refused and counted, and so is an unknown key" {
	start_line
	cp topology.json first.json
	sign_topology 2 "$(members)" "$line client-server:1"
	mv topology.json second.json && cp first.json topology.json
	run -0 overlay client rollout second.json
	eventually relay_is client '.links | length == 3 and all(.[]; .weight)'
	[[ $(overlay client routes server | sort) == $'client > outsider > server\nclient > server' ]]
	[[ $(overlay client links) == *'client - server '*' up '*'in use'* ]]

	# Alone, so that it has the newer topology only from its backup.
	at server fulmar backup --config server.toml "$PWD/backup" >/dev/null
	stop server && stop outsider && stop client && rm -r server.{toml,key,state}
	fulmar restore --keep-existing backup >/dev/null && start_agent server
	eventually relay_is server '.serial == 2'
	start_agent client
	run -1 overlay server rollout first.json
	[[ $output == *'topology 2 is in force'* ]]
	jq '.topology.serial = 3' second.json >altered.json
	run -1 overlay server rollout altered.json
	[[ $output == *'has not signed'* ]]
	eventually relay_is server '.serial == 2 and .refused.old_topology == 1 and .refused.unsigned_topology == 1'

	# Somebody at a neighbour's address, with a key and a topology of their own.
	remove_agent outsider && rm outsider.key admin.key
	sign_topology 9 "$(members)" "$line"
	start_relay outsider
	for node in client server; do
		eventually relay_is $node '.refused.stranger > 0 and .serial == 2 and all(.connections[]; .neighbour != "outsider")'
	done
}

@test "with one route black-holed, relays with two addresses carry on, and one with a single address is cut off" {
	sign_topology 1 "client=$(ip4 client),[$(ip6 client)] outsider=$(ip4 outsider) server=$(ip4 server),[$(ip6 server)]" \
		"client-server outsider-server"
	for node in client outsider server; do start_relay $node; done
	eventually relay_is server '.connections | length == 3'
	# The hijack takes whichever family is in use.
	relay_is client '.connections[] | select(.chosen).remote | startswith("[") | not' 2>/dev/null || {
		at internet ip route add blackhole "$(ip6 server)"
		eventually relay_is client '.connections | length == 1'
		at internet ip route delete blackhole "$(ip6 server)"
		eventually relay_is client '.connections | length == 2'
	}
	answers outsider server
	at internet ip route add blackhole "$(ip4 server)"
	eventually relay_is client '.connections | length == 1 and .[0].chosen'
	answers client server
	run -1 overlay outsider ping server --count 1 --timeout 500ms
}

@test "behind the guard, a relay is reached by the neighbour that signs and by no other" {
	plug_in ckeys1 && plug_in skeys1 && key_servers
	start_key_server skeys1 && start_key_server ckeys1
	sign_topology 1 "$(members)" "client-server outsider-server"
	write_config server <<<"$(relay_table server)
		[guard.services.relay]
		listen = ['$(ip4 server):$relay_port']
		unsigned = 'drop'"
	write_config client <<<"$(relay_table client)
		[signer]
		devices = ['eth0']
		destination = [{ prefix = '$(ip4 server)', port = $relay_port, as = $server_as }]"
	start_agent server && start_agent client && start_relay outsider
	eventually answers client server --reliable --size 30000
	eventually status_is server '.guard.reasons.unsigned_dropped > 0 and (.overlay.connections | map(.neighbour) == ["client"])'
}
