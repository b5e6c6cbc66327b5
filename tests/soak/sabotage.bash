# Harm that the soak must notice, to show that its checks can fail. SABOTAGE names some of these.
# shellcheck shell=bash disable=SC2154

sabotage_admission() { await_round 2 8000 && configure transit links.2 admission false && fulmar lab reload transit; }

sabotage_guard() { await_round 2 8000 && configure server guard.services.dns unsigned '"pass"' && as_node server reload; }

# For a second, the client's queries go unsigned.
sabotage_signer() { await_round 2 8000 && fulmar lab stop client && as_node client detach && sleep 1 && fulmar lab start client; }

# The notifier cannot reach its router, so nothing is stamped.
sabotage_notifier() { await_round 0 && on notary ip link set eth0 down; }

# A buyer that has lost its record pays again.
sabotage_purchase() { await_round 0 && purchase_command 1 forgetful && "${purchase[@]}" --state-dir forgetful; }

# The payee's connector is out by one unit.
sabotage_payment() {
	await_round 2
	on far curl --silent --show-error --fail --noproxy '*' --json '{"accountId": "peer", "amountDiff": "1"}' http://127.0.0.1:7102/balance
}

# For ten minutes, each round gives the ledger more idle connections than it ends, a router's table one more entry, and
# the lab one more pin.
sabotage_leak() {
	local round
	mkdir "$FULMAR_LAB/bpf/leak"
	for ((round = 0; round < rounds && round < 60; round++)); do
		await_round $round 8000
		# shellcheck disable=SC2016
		on chain bash -c 'for _ in $(seq "$0"); do
			exec {fd}<>/dev/tcp/127.0.0.1/9000 && printf "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0" >&$fd
		done; exec sleep 90' $((2 * round)) &
		bpftool map update pinned "$FULMAR_LAB"/bpf/*-botnet-*/map_guard_slots_v1 key $round 1 0 0 value 0 0 0 0
		bpftool map create "$FULMAR_LAB/bpf/leak/$round" type array key 4 value 4 entries 1 name leak
	done
}
