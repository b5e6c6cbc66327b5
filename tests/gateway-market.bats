#!/usr/bin/env bats
# Gateways that buy their reservations, on tests/networks/market.toml.

bats_require_minimum_version 1.5.0
load helpers
load ip
load market

setup() { lab_setup; }
teardown() { lab_teardown; }

gateway_is() { router_status "$1" | holds /dev/stdin ".gateway | $2"; }
peer_is() { gateway_is "$1" ".peers[0] | $2"; }
peer() { router_status "$1" | jq --compact-output ".gateway.peers[0] | $2"; }
is_protected() { peer_is "$1" '.state == "reserved" and (.reservations | length) == 3'; }
is_troubled() { peer_is alice ".buying.trouble.reason == \"$1\"" && has_logged alice "reason=\"$1\""; }
lapses() { fulmar lab log "$1" | grep -c "nothing is protected" || true; }

# gateways [VARIABLE=VALUE]...: between alice and bob. They buy nothing yet.
gateways() {
	market_with '
		[gateway.alice]
		prefixes = ["192.168.1.0/24"]
		settings.gateway.peers.bob.reserve = [{}]
		[gateway.bob]
		prefixes = ["192.168.2.0/24"]
		settings.gateway.peers.alice.reserve = [{ dscp = 46 }]' "$@"
}

# buys HOST PEER BANDWIDTH LEASE [BUDGET PERIOD]: restarts the gateway, to buy.
buys() {
	configure "$1" gateway.budget amount "\"${5:-100 SUI}\""
	configure "$1" gateway.budget period "\"${6:-1h}\""
	configure "$1" "gateway.peers.$2" buy "{ bandwidth = \"$3\", lease = \"$4\", max_price = \"50 SUI\" }"
	restart "$1"
}

@test "the demo buys a path, and a flow on it loses nothing through a flood and a renewal" {
	flood_demo market
	holds demo.json '.ok and .listings > 0 and .delivered == 3 and .purchases_in_flood > 0 and .spent_mist > 0'
	holds demo.json '.reserved.sent > 1000 and .reserved.received == .reserved.sent'
	holds demo.json '.unreserved.received < 0.97 * .unreserved.sent'
	grep -q "changes to the next lease" story.txt
}

@test "it renews across a link that is flooded both ways, while its own traffic overflows the reservation" {
	gateways tunnel=true
	buys alice bob 2mbit 10s
	buys bob alice 2mbit 10s
	serve victim mallory
	eventually is_protected alice
	eventually is_protected bob

	start_sending mallory victim --rate 100mbit --size 1200 --time 40s >/dev/null
	start_sending victim mallory --rate 100mbit --size 1200 --time 40s >/dev/null
	background alice overflow.log ping -q -i 0.002 -l 200 -s 1200 -w 40 192.168.2.1
	eventually link_is transit 2 '.sent.refused > 1000'
	eventually link_is site 1 '.sent.refused > 1000'
	eventually peer_is alice '.sent.excess > 100'
	local paid lapsed answers unheard
	unheard=$(($(peer alice '.sent.reserved + .sent.best_effort') - $(peer bob .received)))
	paid=$(peer alice .buying.paid_until) lapsed=$(lapses alice) answers=$(peer bob .sent.reserved)

	eventually peer_is alice ".reserved_until > $paid"
	is_protected alice
	(($(lapses alice) == lapsed))
	# No rule of bob's matches anything here, so these are the ledger's answers.
	peer_is bob ".sent.reserved > $answers and .sent.excess == 0"
	# The flood took its toll of what overflowed.
	peer_is bob ".received + 100 < $(peer alice '.sent.reserved + .sent.best_effort') - $unheard"
}

@test "without its ledger, and then its budget, it uses what it holds, falls back loudly and recovers" {
	# The first lease costs 6 SUI, less any second that is over by the time it is bought. Another does not fit.
	gateways price=72000000000
	buys alice bob 5mbit 10s "8 SUI" 17s
	eventually is_protected alice
	eventually is_troubled budget
	local spent
	spent=$(router_status alice | jq .gateway.budget.spent_mist)
	((spent > 4900000000 && spent < 8000000000))

	fulmar lab stop ledger --kill
	restart alice --kill
	eventually is_protected alice
	local lapsed
	lapsed=$(lapses alice)
	eventually is_troubled chain
	eventually peer_is alice '.state == "best_effort" and .buying.paid_until == null'
	pings alice 192.168.2.1
	(($(lapses alice) > lapsed))
	as_node alice status | grep -q "^CANNOT BUY for bob"

	fulmar lab start ledger
	eventually is_troubled budget
	gateway_is alice ".budget.spent_mist == $spent and .peers[0].buying.purchases == 0"
	eventually is_protected alice
	has_logged alice "buying works again"
}

@test "while a link is sold out it spends nothing and falls back loudly, and then it recovers" {
	gateways
	as_node carol reserve 1-ff00:0:112 --path "$(fulmar lab path carol bob)" --bandwidth 12mbit --duration 3m \
		--max-price 1SUI --no-probe --no-redeem
	buys alice bob 5mbit 30s

	eventually is_troubled sold_out
	eventually gateway_is alice '.budget.spent_mist == 0 and .peers[0].state == "best_effort"'
	pings alice 192.168.2.1

	mapfile -t assets < <(as_node carol reserve list --json | jq --raw-output '.assets[].id')
	as_node carol reserve resell "${assets[@]}" --price 2000000MIST
	eventually is_protected alice
	peer_is alice '.buying.trouble == null'
}

@test "killed again and again around its purchase, it pays once" {
	# The lease costs 30 SUI.
	gateways price=12000000000
	local before pause
	before=$(account alice | jq .balance)
	buys alice bob 5mbit 5m "1000 SUI"
	for pause in $(seq 0.2 0.08 0.8); do
		sleep "$pause"
		restart alice --kill
	done

	eventually is_protected alice
	for router in office transit site; do issuer_is $router '.delivered == 1'; done
	account alice | holds /dev/stdin "$before - .balance | . > 30e9 and . < 31e9"
	gateway_is alice '.budget.spent_mist > 30e9'
}
