# A lab in which alice notifies bob through two witnesses. Needs helpers.bash and market.bash.
# shellcheck shell=bash

notifier_port=31000
recipient_port=31001
bond=1000000
deposit=2000000000

# Builds tests/networks/signet.toml, and exports $topic, $profile, $subscription and each witness's id as $north and $south.
signet_lab() {
	network signet
	configure north witness on_chain true
	restart north
	north=$(witness_id north) && south=$(witness_id south)
	topic=$(as_node chain topic create --json | jq --raw-output .topic)
	profile=$(as_node alice notifier register --json --listen "$(fulmar lab address alice --port $notifier_port)" \
		--fee '0.1 SUI' --deposit "$deposit MIST" --bond "$bond MIST" --term 10m --sla 3s --window 2m --timeout 4s \
		--witness "$north" --witness "$south" | jq --raw-output .profile)

	mkdir paths reservations
	cp "$FULMAR_LAB"/paths/office_site_* paths
	cat >>"$(fulmar lab config alice)" <<-END
		[notifier]
		listen = "$(fulmar lab address alice --port $notifier_port)"
		profile = "$profile"
		topics = ["$topic"]
		paths = "$PWD/paths"
		reservations = "$PWD/reservations"
	END
	cat >>"$(fulmar lab config bob)" <<-END
		[recipient]
		address = "$(fulmar lab address bob --port $recipient_port)"
		output = "$PWD/bob.jsonl"
		challenge_unwatched = true
		max_challenges = 100
	END
	fulmar lab start alice
	fulmar lab start bob
	subscription=$(as_node bob recipient subscribe "$profile" --topic "$topic" --witness "$north" --witness "$south" \
		--wait 30s --json | jq --raw-output --exit-status 'select(.state == "active").subscription')
	export north south topic profile subscription
}

# role_is NODE ROLE CONDITION, role_fact NODE ROLE FILTER: about that role's part of its status.
role_is() { router_status "$1" | holds /dev/stdin ".$2 | $3"; }
role_fact() { router_status "$1" | jq --raw-output ".$2 | $3"; }

witness_id() { eventually role_is "$1" witness .id && role_fact "$1" witness .id; }

# publish DATA: prints the event's id.
publish() { as_node chain topic publish "$topic" "$1" --json | jq --raw-output --exit-status .event; }

# reported KIND EVENT...: bob has written a line of that kind for each.
reported() {
	local event
	for event in "${@:2}"; do
		grep -q "\"kind\":\"$1\".*\"event\":\"$event\"" bob.jsonl || fail "no $1 line for $event" || return
	done
}

# is_challenged EVENT: has bob challenge it, whether it came or not, unless his agent has. The SLA must be over.
is_challenged() { as_node bob recipient challenge "$subscription" "$1" || reported challenged "$1"; }

# is_cleared EVENT...: bob challenges each, and the contract takes alice's proofs.
is_cleared() {
	local event
	for event; do eventually is_challenged "$event" || return; done
	eventually reported defeated "$@"
}

# path_through FROM AS: the file of that host's path to bob's AS through that witness.
path_through() { fulmar lab path "$1" bob --all | awk -v as=" $2 " 'index($0, as) { print $1; exit }'; }

# use_paths AS...: leaves alice only her paths through these.
use_paths() {
	local as
	rm paths/*
	for as; do cp "$(path_through alice "$as")" paths; done
	restart alice
}

hex_address() {
	local IFS=-:,. isd a b c ip
	read -r isd a b c ip <<<"$(fulmar lab address "$1" --port 1 | sed 's/:1$//')"
	# shellcheck disable=SC2086 # It is split at its dots.
	printf '%04x%04x%04x%04x %02x%02x%02x%02x' "$isd" "0x$a" "0x$b" "0x$c" $ip
}

# forge FROM TO WITNESS COUNT PAYLOAD: sends that many copies of a notification, given in hex, through a witness. Its
# request has the right time and a wrong tag. The copies stay in forged.WITNESS.
forge() {
	local path from to hops udp sum=0 option packet i file=forged.$BASHPID
	path=$(path_through "$1" "$3") && from=$(hex_address "$1") && to=$(hex_address "$2") || return
	hops=${to% *}${from% *}${to#* }${from#* }
	printf -v udp '%04x%04x%04x' $notifier_port $recipient_port $((8 + ${#5} / 2))
	packet=$hops${udp:8}0011$udp$5
	for ((i = 0; i < ${#packet}; i += 4)); do sum=$((sum + 0x${packet:i:4})); done
	printf -v udp '%s%04x%s' "$udp" $((0xffff - sum % 0xffff)) "$5"
	printf -v option '1109fd2453474e31%s0000%012x%032x' "$(hex_address "$3" | cut -c-16)" "$(date +%s%3N)" $RANDOM
	hops+=$(jq --raw-output .path "$path")
	printf -v packet '00000001c8%02x%04x01000000%s' $((3 + ${#hops} / 8)) $(((${#option} + ${#udp}) / 2)) "$hops$option$udp"
	yes "${packet^^}" | head -n "$4" | basenc --base16 --decode >"$file"
	on "$1" socat -u -b $((${#packet} / 2)) "OPEN:$file" "UDP-SENDTO:$(jq --raw-output .next_hop "$path")" || return
	mv "$file" "forged.$3"
}
