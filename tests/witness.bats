#!/usr/bin/env bats
# The witness as its operator sees it, in an AS with two routers. The tests share one lab, and the last changes its keys.

bats_require_minimum_version 1.5.0
load helpers
load market
load signet

# Only core1 talks to the ledger.
setup_file() {
	lab_setup
	network witness
	configure core1 witness on_chain true
	restart core1
	id=$(witness_id core1)
	export scratch id
	eventually links_are_up office core1 core2 site botnet
}

teardown_file() { lab_teardown; }

setup() { cd "$scratch" || return; }

# probe FROM TO [OPTION]...: of the core, or of $witness if that is set.
probe() {
	as_node "$1" witness probe "${witness:-$id}" "$(fulmar lab address "$2" --port 31001)" \
		--path "$(fulmar lab path "$1" "$2")" --json "${@:3}"
}

is_proved() { probe "$@" | holds /dev/stdin '.verified and .isd_as == "1-ff00:0:110"'; }

# has_more ROUTER FILTER BEFORE COUNT: that counter of its witness has grown by exactly so much.
has_more() { role_is "$1" witness "$2 == $3 + $4"; }

# send_forged FROM [OFFSET HEX]: sends the request that `forge` made last, with one byte replaced.
send_forged() {
	cp forged.core1 sent
	[[ -z ${2:-} ]] || basenc --base16 --decode <<<"$3" | dd of=sent bs=1 seek="$2" conv=notrunc status=none
	on "$1" socat -u OPEN:sent "UDP-SENDTO:$(jq --raw-output .next_hop "$(fulmar lab path "$1" bob)")"
}

# forge_through_core FROM COUNT BYTES
forge_through_core() {
	# shellcheck disable=SC2317 # `forge` calls it.
	path_through() { fulmar lab path "$1" bob; }
	forge "$1" bob core1 "$2" "$(printf "%0$(($3 * 2))d" 0)"
}

@test "both routers of an AS stamp with the keys that one of them has put on chain" {
	first=$(role_fact core1 witness .receipts.sent) second=$(role_fact core2 witness .receipts.sent)
	is_proved alice bob
	role_is core1 witness ".receipts.sent > $first"
	role_is core2 witness ".receipts.sent == $second"
	is_proved bob alice
	role_is core2 witness ".receipts.sent > $second and .id == null"

	as_node core1 witness register --json >registered.json
	holds registered.json ".id == \"$id\" and .interval_ms == 200 and .registered_until_ms > .disclosed_until_ms + 3000"
	as_node alice witness show "$id" | grep -q 'AS, unproved *1-ff00:0:110'
	run -2 as_node alice witness register
}

@test "the socket engine stamps too, in the notifier's own AS and in the recipient's" {
	office=$(witness_id office)
	witness=$office probe alice bob | holds /dev/stdin '.verified and .isd_as == "1-ff00:0:111"'
	witness=$office probe bob alice | holds /dev/stdin '.verified and .isd_as == "1-ff00:0:111"'
}

@test "a probe exposes a router that stamps with other keys than those on chain" {
	configure core2 witness id "\"$id\""
	configure core2 witness length 6
	restart core2
	eventually probe bob alice --no-wait
	run -1 probe bob alice
	configure core2 witness length 5
	restart core2
	[[ $output == *'does not stamp with the keys of witness'* ]]
	eventually is_proved bob alice
}

@test "a forged request is stamped and forwarded, and draws no answer" {
	stamped=$(role_fact core1 witness .stamps.stamped) sent=$(role_fact core1 witness .receipts.sent)
	silent=$(role_fact core1 witness '.receipts | .forged + .stale') short=$(role_fact core1 witness .receipts.too_short)
	answers=$(link_status botnet 0 | jq .sent.best_effort)
	forge_through_core mallory 20 32
	eventually has_more core1 '(.receipts | .forged + .stale)' "$silent" 20
	has_more core1 .stamps.stamped "$stamped" 20
	has_more core1 .receipts.sent "$sent" 0
	has_more core1 .receipts.too_short "$short" 0
	link_is botnet 0 ".sent.best_effort == $answers"

	# The same host is answered once it has the key.
	probe mallory bob --no-wait
	link_is botnet 0 ".sent.best_effort > $answers"
}

@test "a malformed option is counted and gets no stamp" {
	forge_through_core mallory 1 32
	size=$(stat --format %s forged.core1)
	option=$((size - 32 - 8 - 40))
	for fault in "bad_layout $((option + 3)) 20" "no_slot $((option + 9)) 02" "bad_udp_length $((option + 45)) 27" \
		"bad_checksum $((size - 1)) 01"; do
		read -r outcome offset byte <<<"$fault"
		stamped=$(role_fact core1 witness .stamps.stamped) before=$(role_fact core1 witness ".stamps.$outcome")
		send_forged mallory "$offset" "$byte"
		eventually has_more core1 ".stamps.$outcome" "$before" 1
		has_more core1 .stamps.stamped "$stamped" 0
	done
	send_forged mallory
	eventually has_more core1 .stamps.stamped "$stamped" 1
}

@test "a flood of notifications costs a reserved flow nothing, and a reserved notification is proved" {
	serve bob
	grant core1 1 2 8mbit alice.res
	forge_through_core mallory 2000 512
	size=$(($(stat --format %s forged.core1) / 2000)) router=$(jq --raw-output .next_hop "$(fulmar lab path mallory bob)")
	stamped=$(role_fact core1 witness .stamps.stamped)
	touch flood.on
	# shellcheck disable=SC2016 # The inner shell expands them.
	background mallory flood.log bash -c \
		'for _ in {1..2000}; do [[ -e flood.on ]] && socat -u -b "$1" OPEN:forged.core1 "UDP-SENDTO:$2"; done' - "$size" "$router"
	eventually role_is core1 witness ".stamps.stamped > $stamped + 2000"

	send alice bob --rate 5mbit --time 1s >unreserved.json
	send alice bob --rate 5mbit --time 1s --reservation alice.res >reserved.json
	is_proved alice bob --reservation alice.res
	rm flood.on
	holds unreserved.json '.received < .sent * 0.97'
	holds reserved.json '.sent > 100 and .received == .sent'
}

@test "a witness whose clock was set back does not stamp with a disclosed key" {
	eventually role_is core1 witness '.disclosed_until_ms > 0'
	# Without the ledger, only its own file tells it.
	configure core1 witness on_chain false
	set_clock core1 -30s
	stamped=$(role_fact core1 witness .stamps.stamped) refused=$(role_fact core1 witness .stamps.no_key)
	forge_through_core mallory 1 32
	eventually has_more core1 .stamps.no_key "$refused" 1
	has_more core1 .stamps.stamped "$stamped" 0

	fulmar lab stop core1
	rm "$(fulmar check --config "$(fulmar lab config core1)" --json | jq --raw-output '.. | .state_dir? // empty')"/witness-*-disclosed.json
	fulmar lab start core1
	send_forged mallory
	eventually has_more core1 .stamps.stamped "$stamped" 1

	configure core1 witness on_chain true
	set_clock core1 0s
	[[ $(witness_id core1) == "$id" ]]
	eventually is_proved alice bob
}

@test "a change to the schedule is refused, and the manual has every metric" {
	configure core1 witness delay '"1s"'
	run -2 as_node core1 check
	configure core1 witness delay '"400ms"'
	[[ $output == *"witness $id was registered with"* ]]

	configure core2 metrics prometheus '"127.0.0.1:30442"'
	restart core2
	mapfile -t names < <(on core2 curl --silent 127.0.0.1:30442/metrics | awk '/^# TYPE fulmar_witness_/ { print $3 }')
	((${#names[@]} == 5))
	for name in "${names[@]}" $(role_fact core2 witness '.stamps + .receipts | keys[]'); do
		grep -qF "\`$name\`" "$BATS_TEST_DIRNAME"/../docs/{metrics,witness}.md || fail "the manual lacks $name"
	done
}

@test "the chains of both routers survive a change of master key" {
	is_proved alice bob
	registered=$(role_fact core1 witness .registered_until_ms)
	activation=$(as_node core1 key rotate --after 3s --json | jq .activation)
	fulmar lab reload core1
	fulmar lab reload core2
	((activation * 1000 >= registered))
	is_proved alice bob
	is_proved bob alice

	eventually role_is core1 witness ".disclosed_until_ms > ($activation + 1) * 1000"
	is_proved alice bob
	is_proved bob alice
	role_is core1 witness ".id == \"$id\" and .trouble == null"
}
