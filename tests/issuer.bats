#!/usr/bin/env bats
# The issuer as its operator and its customers see it, in an AS with two routers.

bats_require_minimum_version 1.5.0
load helpers
load market

# core1 sells 72 Mbit/s of each of the interfaces 1 to 3, of which core2 has the second.
setup() {
	lab_setup
	more_network='
		[settings.hummingbird]
		secret_period = "2s"
		[market]
		ledger = "carol"
		sellers = ["core"]
		issuer = { horizon = "10m", lot = "5m", granularity = "1s", answer_time = "2m", poll = "200ms" }
	' network star
	path=$(fulmar lab path alice bob)
}

teardown() { lab_teardown; }

# reserve NAME BANDWIDTH [OPTION]...: alice buys three minutes through the core, and the file goes into the folder NAME.
reserve() {
	as_node alice reserve 1-ff00:0:112 --path "$path" --no-probe --only 1-ff00:0:110 --name "$1" --out "$PWD/$1" \
		--bandwidth "$2" --duration 3m --max-price 1SUI --json "${@:3}" >"$1.json"
}

# on_sale INTERFACE SECOND BPS: that much of its egress is listed for that time.
on_sale() {
	as_node core1 issuer listings --json | holds /dev/stdin \
		"map(select(.interface == $1 and (.ingress | not) and .start <= $2 and $2 < .end).bandwidth_bps) | add == $3"
}

has_come() { ((EPOCHSECONDS > $1)); }

# has_priority FOLDER: both routers count every packet of a flow as reserved.
has_priority() {
	local first second
	first=$(counted core1 reserved) second=$(counted core2 reserved)
	delivers alice bob --reservation "$(echo "$1"/*.json)"
	holds flow.json ".sent == $(counted core1 reserved) - $first and .sent == $(counted core2 reserved) - $second"
}

@test "an operator sets prices, grants beside the sales, collects earnings and lowers a rate" {
	issuer_is core1 '.registered and .gas > 0 and .last_error == null and (.on_sale | length) == 8'
	as_node core1 issuer register --json | holds /dev/stdin '.action == "unchanged"'
	run -2 as_node core1 issuer price --interface 9 5
	run -2 as_node core2 issuer listings

	as_node core1 issuer price --interface 2 3000
	eventually issuer_is core1 '[.on_sale[] | select(.price == 3000).interface] == [2, 2]'
	start=$((EPOCHSECONDS + 60))
	reserve one 10240kbit --start $start
	holds one.json '.price_mist == (1000 + 3000) * 10.24 / 20'
	on_sale 2 $start 61760000

	run -1 grant core1 1 2 9mbit large.res --duration 3m
	grant core1 1 2 7mbit small.res --duration 3m
	holds small.res '.res_id == 1'

	as_node core1 issuer earnings --json | holds /dev/stdin '.sales == 2 and .uncollected == 2048'
	as_node core1 issuer collect --json | holds /dev/stdin '.collected == 2048'
	as_node core1 issuer earnings --json | holds /dev/stdin '.earned == 2048 and .uncollected == 0'

	configure core1 links.2 rate '"50mbit"'
	fulmar lab reload core1
	eventually on_sale 2 $start $((40000000 - 7040000 - 10240000))
}

@test "an issuer that is killed again and again sells nothing twice and answers every request" {
	start=$((EPOCHSECONDS + 60))
	for round in {1..6}; do
		# A higher rate gives it something to issue while the request comes in.
		configure core1 links.2 rate "\"$((100 + 10 * round))mbit\""
		reserve "r$round" 1024kbit --start $start 3>&- &
		buyer=$!
		fulmar lab reload core1
		sleep "0.$(printf %02d $((round * round)))"
		restart core1 --kill
		wait $buyer
	done
	jq --slurp . r?/*.json >all.json
	holds all.json 'map(.res_id) | sort == [range(6)]'
	eventually on_sale 2 $start $((160000000 * 72 / 100 - 6 * 1024000))
	eventually issuer_is core1 '.last_error == null'
}

@test "a reservation bought ahead has priority after rotations and a new master key, in routers with separate folders" {
	mkdir apart
	cp -r "$(as_dir core2)"/{topology.json,keys} apart
	configure core2 general config_dir "\"$PWD/apart\""
	configure core2 agent state_dir "\"$PWD/apart/state\""
	restart core2
	serve bob

	start=$((EPOCHSECONDS + 8))
	reserve old 10mbit --start $start
	old_key=$(<apart/keys/master0.key)
	chown 1234:5678 "$(as_dir core1)/keys/master0.key" && chmod 640 "$(as_dir core1)/keys/master0.key"
	as_node core1 key rotate --after 0s --json >rotation.json
	holds rotation.json ".activation > $start"
	[[ $(<"$(as_dir core1)/keys/master1.key") == "$old_key" && $(<"$(as_dir core1)/keys/master0.key") != "$old_key" ]]
	[[ $(stat --format %u:%g:%a "$(as_dir core1)"/keys/* | uniq) == 1234:5678:640 ]]
	run -1 as_node core1 key rotate
	# The issuer has not been reloaded yet.
	activation=$(jq .activation rotation.json)
	reserve new 10mbit --start "$activation"

	cp -r "$(as_dir core1)/keys" apart
	fulmar lab reload core1
	fulmar lab reload core2
	eventually links_are_up a core1 core2 b
	eventually has_come "$activation"
	has_priority old
	has_priority new

	# Left to itself, core2 takes the change to begin now.
	rm apart/keys/change.json
	jq '{version, current: .change.from, change: null}' "$(as_dir core1)/keys/change.json" >apart/state/keys-1-ff00_0_110.json
	fulmar lab reload core2
	start_sending alice bob --rate 5mbit --time 200ms --reservation new/*.json >/dev/null 2>&1
	is_refused() { (($(counted core2 bad_mac) > 50)); }
	eventually is_refused
}
