#!/usr/bin/env bats
# Notifier, witnesses, recipient and ledger together. The tests share one subscription, which the last of them forfeits.

# shellcheck disable=SC2154 # signet.bash sets them.
bats_require_minimum_version 1.5.0
load helpers
load market
load upstream
load signet

setup_file() {
	need_upstream router
	lab_setup
	export scratch
	signet_lab
}

teardown_file() { lab_teardown; }

setup() { cd "$scratch" || return; }

teardown() {
	rm -f forging reservations/*
	[[ $(echo paths/*) == *' '* ]] || use_paths north south
	[[ ${BATS_TEST_COMPLETED:-} ]] || for node in alice bob; do fulmar lab log $node | tail -n 6; done
}

balance() { account "$1" | jq .balance; }
standing_is() { role_is alice notifier "any(.witnesses[]; .id == \"$1\" and .standing == \"$2\")"; }

@test "the demo: an honest notifier defeats a false challenge, and a silent one loses its deposit" {
	run_demo witness
	holds demo.json '.ok and .honest.notified and .honest.defeated and .honest.proofs > 0'
	holds demo.json '(.silent.notified | not) and .silent.recipient_gain_mist > .deposit_mist'
}

@test "a recipient cannot win over an event that it was told of, that it refused, or that never was" {
	told=$(publish 'price 42')
	eventually reported notification "$told"
	jq --slurp --arg event "$told" 'map(select(.event == $event))' bob.jsonl | holds /dev/stdin 'map(.data) == ["price 42"]'

	fulmar lab stop bob
	proofs=$(role_fact alice notifier .proofs)
	refused=$(publish 'price 43')
	eventually role_is alice notifier ".proofs > $proofs and .in_flight == 0"
	fulmar lab start bob
	eventually reported missing "$refused"
	is_cleared "$told" "$refused"

	run ! as_node bob recipient claim "$subscription" "$told"
	[[ $output == *ENoChallenge* ]]
	run ! as_node bob recipient challenge "$subscription" "$told"
	[[ $output == *EAlreadyChallenged* ]]
	run ! as_node bob recipient challenge "$subscription" "0x$(printf 'ab%.0s' {1..32})"
	[[ $output == *0xabab* ]]
}

@test "a recipient reports a notification of an event that never was, or with other data" {
	event=$(publish true)
	invented=$(printf 'cd%.0s' {1..32})
	forge alice bob south 1 "$invented"
	forge alice bob south 1 "${event#0x}6c696521"
	eventually reported false "0x$invented" "$event"
	eventually reported notification "$event"
	run ! reported notification "0x$invented"
	run ! grep '"notification".*lie!' bob.jsonl
}

@test "a notifier that is killed again and again loses nothing" {
	events=()
	# The pauses spread the kills over reading the event, sending, storing, committing and disputing.
	for pause in 0 0.05 0.1 0.2 0.4 0.7; do
		events+=("$(publish "killed after $pause")")
		sleep $pause
		restart alice --kill
	done
	for event in "${events[@]}"; do
		eventually is_challenged "$event"
		restart alice --kill
	done
	eventually reported defeated "${events[@]}"
}

@test "a notifier loses nothing when the ledger is briefly away" {
	event=$(publish 'before the outage')
	eventually reported notification "$event"
	fulmar lab stop ledger --kill
	sleep 1
	fulmar lab start ledger
	is_cleared "$event" "$(publish 'after the outage')"
}

@test "a notifier loses nothing while forged requests flood every witness" {
	touch forging
	for witness in north south; do
		for _ in {1..100}; do
			[[ -e forging ]] || break
			forge mallory victim $witness 10000 "$(printf 'ee%.0s' {1..32})"
		done 3>&- &
		forgers+=($!)
	done
	for witness in north-in south; do eventually role_is $witness witness '.receipts.forged > 1000'; done
	# An agent that falls behind: its queue fills to half, and from there the pipeline must keep the forgeries out.
	for witness in north-in south; do
		agent=$(<"$FULMAR_LAB/run/$witness.pid")
		kill -STOP "$agent"
		forge mallory victim "${witness%-in}" 30000 "$(printf 'ee%.0s' {1..32})"
		kill -CONT "$agent"
		role_is $witness witness '.stamps | .forged_request + .stale_request > 0 and .queue_full == 0'
	done
	events=("$(publish one)" "$(publish two)" "$(publish three)")
	eventually reported notification "${events[@]}"
	rm forging
	wait "${forgers[@]}"
	is_cleared "${events[@]}"
	for witness in north-in south; do role_is $witness witness '.stamps.stamped >= 10000 and .receipts.sent < 500'; done
}

@test "in a flood, notifications arrive over a reservation and are proved, and without one some are lost" {
	use_paths north
	serve victim
	path_file=$(path_through mallory north) start_sending mallory victim --rate 200mbit --size 1200 --time 30s >/dev/null
	flood=$!
	eventually link_is north 2 '.sent.refused > 1000'
	data=$(printf 'x%.0s' {1..480})
	mapfile -t plain < <(for _ in {1..12}; do publish "$data"; done)
	eventually role_is alice notifier '.in_flight == 0'

	grant north 1 2 1mbit reservations/north.json
	restart alice
	mapfile -t reserved < <(for _ in {1..8}; do publish "$data"; done)
	((${#plain[@]} == 12 && ${#reserved[@]} == 8))
	eventually reported notification "${reserved[@]}"
	run ! reported notification "${plain[@]}"
	kill "$flood"
	is_cleared "${reserved[@]}"
}

@test "a notification crosses an upstream router at an AS that is no witness" {
	use_upstream transit
	for router in office north-in south; do eventually links_are_up $router; done
	event=$(publish 'by way of upstream')
	eventually reported notification "$event"

	# It drops Hummingbird paths, and the only path now has a reservation.
	grant north 1 2 1mbit reservations/north.json
	use_paths north
	is_cleared "$event" "$(publish 'without its reservation')"
}

@test "a notifier loses nothing when one of two witnesses fails" {
	fulmar lab stop south --kill
	event=$(publish 'south discloses no key')
	is_cleared "$event"
	fulmar lab start south
	eventually links_are_up south
}

@test "a notifier finds out a witness that stamps with the wrong keys, and goes round it" {
	eventually standing_is "$north" trusted
	# With the record of the registration in its state folder, it would refuse to start.
	configure north-in agent state_dir "\"$PWD/north-in\""
	configure north-in witness length 1201
	restart north-in
	eventually links_are_up north-in
	event=$(publish 'north stamps it wrongly')
	eventually standing_is "$north" faulty
	eventually standing_is "$south" trusted

	receipts=$(role_fact north-in witness .receipts.sent)
	is_cleared "$event" "$(publish 'south alone stamps it')"
	role_is north-in witness ".receipts.sent == $receipts"
}

@test "a recipient wins the deposit of a notifier that comes back after the SLA" {
	before=$(balance bob)
	fulmar lab stop alice --kill
	event=$(publish 'too late')
	eventually reported challenged "$event"
	fulmar lab start alice
	eventually role_is bob recipient '.counts.claimed == 1'
	eventually role_is alice notifier '.lost == 1'
	(($(balance bob) > before + deposit))
}
