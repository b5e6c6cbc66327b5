# Relays on the nodes of a lab of guard.bash, each named after its node, and connectors beside them.
# shellcheck shell=bash disable=SC2034,SC2154

relay_port=30280
adapter=127.0.0.1:7003
through_adapter='{"plugin": "ilp-plugin-btp", "options": {"server": "btp+ws://:token@'$adapter'", "reconnectInterval": 50}}'

# sign_topology SERIAL 'NAME=IP[,IP] ...' 'NAME-NAME[:WEIGHT[:RATE]] ...': makes the keys that are missing, and topology.json.
sign_topology() {
	local relay link number=0 one other weight rate
	{
		echo "serial = $1"
		for relay in $2; do
			echo "relays.${relay%=*} = { number = $((++number)), key = '$(fulmar overlay key "${relay%=*}.key")',"\
				"addresses = $(jq --compact-output --raw-input "split(\",\") | map(. + \":$relay_port\")" <<<"${relay#*=}") }"
		done
		for link in $3; do
			IFS=-: read -r one other weight rate <<<"$link"
			printf '%s\n' '[[links]]' "ends = ['$one', '$other']" "weight = ${weight:-10}" "${rate:+rate = \"$rate\"}"
		done
	} >overlay.toml
	fulmar overlay key admin.key >/dev/null && fulmar overlay sign overlay.toml --key admin.key --out topology.json
}

# relay_table NAME [PEER [LINE]...]: its [overlay], with an adapter for that peer.
relay_table() {
	echo token >token
	printf '%s\n' '[overlay]' "key = '$PWD/$1.key'" "admin = '$(fulmar overlay key admin.key)'" "topology = '$PWD/topology.json'"
	[[ ! ${2:-} ]] || printf '%s\n' "[overlay.peers.$2]" "listen = '$adapter'" "token = '$PWD/token'" "${@:3}"
}

# start_relay NODE [PEER [LINE]...]
start_relay() { relay_table "$@" | write_config "$1" && start_agent "$1"; }

# overlay NODE VERB [ARGUMENT]...
overlay() { at "$1" fulmar overlay "${@:2}" --config "$(config_of "$1")"; }

# relay_is NODE CONDITION
relay_is() { status_is "$1" ".overlay | $2"; }

all_links_are_up() { relay_is "$1" '.links != [] and all(.links[]; .weight)'; }

# start_payee NODE PEERING
start_payee() {
	stop payee && rm -f payee.log
	start "$1" payee node "$tests/ilp/peer.js" payee "$2"
	patience=60 eventually grep -q sharedSecret payee.log
}

# customer NODE payer|probe PEERING QUANTITY: prints its last word.
customer() { at "$1" timeout 2m node "$tests/ilp/peer.js" "$2" "$3" "$(grep sharedSecret payee.log)" "$4" 2>>payer.log | tail -n 1; }

# paid_exactly AMOUNT: by payer.json and by the payee.
paid_exactly() {
	eventually grep -q received payee.log && grep received payee.log | jq --slurp '. + $payer' --slurpfile payer payer.json >books.json &&
		holds books.json "[.[0].received, .[1].sent, .[0].books.peer, -.[0].books.customer, .[1].books.customer, -.[1].books.peer] | unique == [$1]"
}

# start_counting NODE FROM SECONDS: `perf --receive`, whose report `counted_from FROM` then prints.
start_counting() {
	rm -f "from-$2.log"
	start "$1" "from-$2" fulmar overlay perf "$2" --receive --time "$3s" --json --config "$(config_of "$1")"
	eventually grep -q Listening "from-$2.log"
}
counted_from() { eventually grep -q messages "from-$1.log" && grep messages "from-$1.log"; }
