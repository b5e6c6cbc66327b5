#!/usr/bin/env bats
# `fulmar reserve` against real issuers, a ledger and routers.
# shellcheck disable=SC2154 # bats sets $stderr, and scenarios.bash $in_a_flood.

bats_require_minimum_version 1.5.0
load helpers
load market
load scenarios
load upstream

setup() { lab_setup; }
teardown() { lab_teardown; }

site=1-ff00:0:112

# Sets `reserve` to the command line with which alice reserves towards bob.
reserve_command() {
	reserve=(fulmar lab exec alice fulmar reserve "$site" --config "$(fulmar lab config alice)"
		--path "$(fulmar lab path alice bob)" --json "$@")
}

reserve() { reserve_command "$@" && "${reserve[@]}"; }

# own NODE VERB [ARGUMENT]...
own() { as_node "$1" reserve "${@:2}" --json; }

balance() { account "$1" | jq .balance; }

# What the three issuers have been paid.
earned() {
	local router
	for router in office transit site; do own "$router" list; done | jq --slurp 'map(.proceeds_mist) | add'
}

# Sets `held` to the perf options for the reservations of a purchase.
hold() { mapfile -t held < <(jq --raw-output '.hops[] | "--reservation=\(.file)"' "$1"); }

# refused STATUS NAME OPTION...
refused() {
	run "-$1" --separate-stderr reserve "${@:3}"
	holds /dev/stdin ".error == \"$2\"" <<<"$output"
}

@test "a bought reservation protects a flow from a flood, in either direction" {
	network market
	serve bob alice
	reserve --bandwidth 10mbit --duration 2m --direction both --quote >quote.json
	holds quote.json '(.hops | length) == 6 and all(.hops[]; .bandwidth_bps == 10240000) and .price_mist > 0'
	before=$(balance alice)
	reserve --bandwidth 10mbit --duration 2m --direction both --max-price 0.01SUI --save-path path.json >bought.json
	holds bought.json "all(.hops[]; .state == \"delivered\") and .price_mist == $(earned)
		and .price_mist + .gas_mist == $before - $(balance alice)"

	jq '.hops |= .[3:]' bought.json >back.json
	hold back.json
	delivers bob alice "${held[@]}"
	link_is transit 1 ".sent.priority == $(jq .sent flow.json)"

	jq '.hops |= .[:3]' bought.json >there.json
	hold there.json
	flood 100mbit 1200
	flow_until "$in_a_flood" >unreserved.json
	holds unreserved.json '.last.loss >= 0.03'
	path_file=path.json flow_until "$in_a_flood" "${held[@]}" >reserved.json
	holds reserved.json '.worst_loss < 0.001'
	link_is transit 2 ".sent.priority == $(jq .sent reserved.json)"
}

@test "refusals have names and cost nothing" {
	network market
	before=$(balance alice)
	refused 1 sold_out --bandwidth 50mbit --duration 1m --max-price 1SUI
	[[ $stderr == *"egress 2 of 1-ff00:0:110 is sold out"* ]]
	refused 1 too_dear --bandwidth 1mbit --duration 1m --max-price 1MIST
	refused 2 duration --bandwidth 1mbit --duration 19h --max-price 1SUI
	refused 2 bandwidth --bandwidth 100tbit --duration 1m --max-price 1SUI
	refused 2 overflow --bandwidth 1mbit --start 2200-01-01T00:00:00Z --duration 1m --max-price 1SUI
	refused 2 past --bandwidth 1mbit --start 1000 --duration 1m --max-price 1SUI
	run -2 reserve --bandwidth 1mbit --duration 1m
	[[ $output == *--max-price* ]]
	run -2 reserve --bandwidth 1mbit --duration 1m --only 1-ff00:0:666 --quote
	[[ $output == *"crosses every AS of --only"* ]]
	(($(balance alice) == before))

	# The hop that is not sold out can be had alone.
	reserve --bandwidth 50mbit --duration 1m --only 1-ff00:0:111 --max-price 1SUI >part.json
	holds part.json '[.hops[] | [.isd_as, .state]] == [["1-ff00:0:111", "delivered"]]'
}

@test "assets are bought ahead, resold, handed over, withdrawn and redeemed" {
	network market 'answer_time="4s"'
	start=$(($(date +%s) + 120))
	reserve --bandwidth 1mbit --start $start --duration 1m --only $site --no-redeem --max-price 1SUI >bought.json
	holds bought.json "[.hops[] | [.state, .start, .end]] == [[\"assets\", $start, $start + 60]]"
	mapfile -t assets < <(own alice list | jq --raw-output '.assets[].id')

	listing=$(own alice resell "${assets[0]}" --price 5MIST | jq '.[0].listing')
	own alice reprice "$listing" --price 7MIST | holds /dev/stdin 'map(.price_mist) == [7]'
	own alice cancel "$listing"
	own alice proceeds | holds /dev/stdin '.proceeds_mist == 0'
	own alice hand-over "${assets[@]}" --to "$(account carol | jq --raw-output .address)"
	run -2 own alice redeem "${assets[@]}"
	[[ $output == *no_asset* ]]

	fulmar lab stop site
	run -1 own carol redeem "${assets[@]}"
	[[ $output == *"is past its deadline"* ]]
	own carol withdraw | holds /dev/stdin '.withdrawn == 1'
	as_node carol reserve list | grep "${assets[1]}"
	fulmar lab start site
	own carol redeem | holds /dev/stdin "[.[].hops[] | [.state, .start]] == [[\"delivered\", $start]]"
}

# interrupt buyer|ledger PATTERN: runs the buyer until a file matches, and then kills that one with SIGKILL. The buyer
# stands still while the ledger restarts. `caught` counts the buyers that had not finished by then.
interrupt() {
	"${reserve[@]}" >first.json 2>/dev/null 3>&- &
	local buyer=$! deadline=$((SECONDS + 20))
	until compgen -G "$2" >/dev/null || ((SECONDS > deadline)); do :; done
	kill -STOP $buyer || true
	[[ -s first.json ]] || caught=$((caught + 1))
	if [[ $1 == buyer ]]; then
		kill -KILL $buyer || true
	else
		fulmar lab stop ledger --kill
		fulmar lab start ledger
		kill -CONT $buyer || true
	fi
	wait $buyer || true
	compgen -G "$2" >/dev/null || fail "no $2 appeared"
}

@test "killing the buyer or the ledger neither pays twice nor loses the reservation" {
	network market
	serve bob
	paid=0
	for victim in buyer ledger; do
		caught=0
		for step in started quoted recorded collecting; do
			state=$PWD/$victim-$step
			case $step in
			started) file="$state/*.lock" ;;
			quoted) file="$state/reservations" ;;
			recorded) file="$state/purchases-*.json" ;;
			collecting) file="$state/reservations/*.json" ;;
			esac
			reserve_command --bandwidth 1mbit --duration 3m --max-price 1SUI --state-dir "$state"
			interrupt $victim "$file"
			"${reserve[@]}" >bought.json
			holds bought.json '(.hops | length) == 3 and all(.hops[]; .state == "delivered")'
			paid=$((paid + $(jq .price_mist bought.json)))
			(($(earned) == paid))
		done
		((caught >= 2))
	done
	hold bought.json
	delivers alice bob "${held[@]}"
	link_is transit 2 ".sent.priority == $(jq .sent flow.json)"
}

@test "of the trust file's paths the cheapest is bought, and one that is sold out is passed over" {
	market_with '
		[[link]]
		from = "transit#4"
		to = "site#2"
		type = "child"
		rate = "10mbit"
		[market.issuers.transit]
		prices = { 4 = 1 }
		[gateway.carol]
		prefixes = ["192.168.1.0/24"]
		[gateway.victim]
		prefixes = ["192.168.2.0/24"]'
	for expected in 4 2; do
		as_node carol reserve $site --bandwidth 5mbit --duration 2m --max-price 1SUI --name $expected --json >bought.json
		holds bought.json ".hops[1] | .egress == $expected and .state == \"delivered\""
	done
}

@test "the daemon's path passes the probe, until upstream's router is on it" {
	network market
	start_services
	await_path alice "$(scion_address bob)"
	as_node alice reserve $site --daemon "$(daemon_address alice)" --from 1-ff00:0:111 --bandwidth 1mbit --duration 1m \
		--quote --json | holds /dev/stdin '[.hops[].isd_as] == ["1-ff00:0:111", "1-ff00:0:110", "1-ff00:0:112"]'

	use_upstream transit
	eventually links_are_up office site
	serve bob
	eventually delivers alice bob

	before=$(balance alice)
	run -1 reserve --bandwidth 1mbit --duration 1m --max-price 1SUI
	[[ $output == *"from interface 1 of 1-ff00:0:110"*"no path to $site carries Hummingbird packets"* ]]
	(($(balance alice) == before))
	reserve --bandwidth 1mbit --duration 1m --quote --no-probe
}
