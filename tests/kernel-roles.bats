#!/usr/bin/env bats
# The market, the gateways, guarantees and Signet at once, in a lab that is small enough for an emulated kernel.
# shellcheck disable=SC2154 # signet.bash sets them.

load helpers
load ip
load market
load signet

setup_file() {
	lab_setup
	export scratch
	network roles
}

teardown_file() { lab_teardown; }

setup() { cd "$scratch" || return; }

teardown() { [[ ${BATS_TEST_COMPLETED:-} ]] || for node in office alice bob; do fulmar lab log $node | tail -n 6; done; }

@test "a gateway buys from the issuers, and what enters its TUN device has priority in XDP" {
	eventually role_is alice gateway '.peers[0] | .state == "reserved" and (.reservations | length) == 2'
	eventually pings alice 192.168.2.1
	before=$(counted site reserved)
	on alice ping -n -q -c 50 -i 0.02 -w 30 192.168.2.1
	(($(counted site reserved) >= before + 50))
}

@test "a guarantee is discovered, and its packets have priority in XDP" {
	serve bob
	send alice bob --guarantee --timeout 1m --rate 200kbit --size 200 --time 1s >flow.json
	holds flow.json ".sent > 20 and .received == .sent and $(counted site guaranteed) >= .sent"
}

@test "a notification is stamped in XDP, and its proof defeats the recipient's challenge" {
	witness=$(witness_id office)
	topic=$(as_node site topic create --json | jq --raw-output .topic)
	notifier=$(fulmar lab address alice --port "$notifier_port")
	profile=$(as_node alice notifier register --json --listen "$notifier" --witness "$witness" --fee '0.1 SUI' \
		--deposit "$deposit MIST" --bond "$bond MIST" --term 5m --sla 5s --window 2m --timeout 30s | jq --raw-output .profile)
	mkdir paths
	cp "$(fulmar lab path alice bob)" paths
	cat >>"$(fulmar lab config alice)" <<-END
		[notifier]
		listen = "$notifier"
		profile = "$profile"
		topics = ["$topic"]
		paths = "$PWD/paths"
	END
	cat >>"$(fulmar lab config bob)" <<-END
		[recipient]
		address = "$(fulmar lab address bob --port "$recipient_port")"
		output = "$PWD/bob.jsonl"
	END
	restart alice
	restart bob
	subscription=$(as_node bob recipient subscribe "$profile" --topic "$topic" --witness "$witness" --wait 1m --json |
		jq --raw-output --exit-status 'select(.state == "active").subscription')
	export subscription

	event=$(as_node site topic publish "$topic" 'price 42' --json | jq --raw-output --exit-status .event)
	eventually reported notification "$event"
	is_cleared "$event"
	role_is office witness '.receipts.sent > 0'
}
