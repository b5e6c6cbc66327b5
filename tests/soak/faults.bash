# The seeded faults. Two tracks run side by side: `network` has one in each round, and `ledger` one in every other.
# Each fault mends what it broke, and records for which flows and how long there was no working path.
# shellcheck shell=bash disable=SC2034,SC2154

# How long the product may take to carry traffic again once a link or an agent is back.
recovery_ms=5000

# The relays with adapters are never ended: a payment's packet that is under way there may expire, by design.
mortals=(office transit site alice bob notary reader mid client server ckeys skeys)

# pick WORD...: sets `picked`.
pick() { shift $((RANDOM % $#)) && picked=$1; }

# Prints lines of TRACK ROUND OFFSET FAULT TARGET HOLD. Half of the agents are ended only in the first two fifths of the
# run and the others only in the last two, so each has one life that is long enough to show a leak.
plan_faults() {
	local round agent fault early=() late=() exposed unrotated=("${sellers[@]}") pool=("${mortals[@]}") index
	RANDOM=$seed
	while ((${#pool[@]})); do
		index=$((RANDOM % ${#pool[@]}))
		if ((${#pool[@]} % 2)); then early+=("${pool[index]}"); else late+=("${pool[index]}"); fi
		pool=("${pool[@]:0:index}" "${pool[@]:index+1}")
	done
	for ((round = 0; round < rounds; round++)); do
		exposed=()
		if ((round * 5 < rounds * 2)); then exposed=("${early[@]}"); elif ((round * 5 >= rounds * 3)); then exposed=("${late[@]}"); fi
		pick flap cut reload reload ${exposed:+kill kill kill kill kill restart restart} && fault=$picked
		((round * 4 < rounds * (4 - ${#unrotated[@]}) - rounds / 2 || ${#unrotated[@]} == 0)) || fault=rotate
		case $fault in
		flap | cut) pick office site site botnet ;;
		reload) pick "${routers[@]}" server client skeys ckeys reader near ;;
		rotate) pick "${unrotated[@]}" && read -ra unrotated <<<"${unrotated[*]/$picked/}" ;;
		# In turn, so that none is left out.
		*) picked=${exposed[index++ % ${#exposed[@]}]} ;;
		esac
		echo "network $round $((500 + RANDOM % 1000)) $fault $picked $((1000 + RANDOM % 1500))"

		((round % 2)) || continue
		pick freeze isolate isolate && fault=$picked
		((round * 5 >= rounds * 2 || RANDOM % 3 == 0)) || fault="kill"
		if [[ $fault == isolate ]]; then pick "${sellers[@]}" alice bob carol notary reader mid chain; else picked=ledger; fi
		echo "ledger $round $((RANDOM % 2000)) $fault $picked $((1000 + RANDOM % 5000))"
	done
}

# inject TRACK
inject() {
	local track round offset fault target hold
	while read -r -u 3 track round offset fault target hold; do
		[[ $track == "$1" ]] || continue
		await_round "$round" "$offset"
		tick
		record faults '"at": %d, "round": %d, "fault": "%s", "target": "%s", "hold": %d' "$now" "$round" "$fault" "$target" "$hold"
		broken=$now
		"fault_$fault" "$target" "$hold" || mishap "$fault $target failed in round $round"
	done 3<records/plan.txt
}

# excuse 'FLOW...' COMMAND...: these flows had no working path from `broken` until the command succeeds. If it does not
# within the time for recovery since `mended`, they are excused no further.
excuse() {
	local flow status=0
	until "${@:2}"; do
		tick
		((now < mended + recovery_ms)) || { status=1 && break; }
		sleep 0.05
	done
	tick
	for flow in $1; do record windows '"flow": "%s", "from": %d, "mended": %d, "to": %d' "$flow" "$broken" "$mended" "$now"; done
	return $status
}

mend() { "$@" && tick && mended=$now; }

# link_works LEAF: both ends of its link to transit say so.
link_works() { ! [[ $(router_status "$1" && router_status transit) =~ \"up\":\ ?false ]]; }

link_returns() {
	[[ $1 != botnet ]] || { excuse '' link_works botnet; return; }
	excuse 'reserved guaranteed' link_works "$1" && excuse tunnel tunnel_is_reserved
}

# The link loses its carrier at that router.
fault_flap() { on "$1" ip link set ext1 down && pause "$2" && mend on "$1" ip link set ext1 up && link_returns "$1"; }

# The link passes nothing, and only BFD can tell.
fault_cut() {
	local -A wires=([office]=wire.transit.1 [site]=wire.transit.2 [botnet]=wire.transit.3)
	on "${wires[$1]}" ip link set end0 nomaster && pause "$2" && mend on "${wires[$1]}" ip link set end0 master bridge &&
		link_returns "$1"
}

# Only an agent that itself carries packets excuses any. The programs of routers, guard and signer go on without theirs.
agent_returns() {
	mend fulmar lab start "$1" || return
	case $1 in
	alice | bob) excuse tunnel tunnel_is_reserved ;;
	office) excuse guaranteed true ;;
	reader) excuse notifications true ;;
	esac
}

# These fail if the agent has ended by itself.
fault_kill() { is_running "$1" && fulmar lab stop "$1" --kill && pause "$2" && agent_returns "$1"; }
fault_restart() { is_running "$1" && fulmar lab stop "$1" && agent_returns "$1"; }

# Each reload has a change to take up.
fault_reload() {
	case $1 in
	server) configure server guard.services.dns block "[\"192.0.2.$((round % 256))\"]" ;;
	client) configure client signer fallback "\"$( ((round % 2)) && echo drop || echo unsigned)\"" ;;
	?keys) fulmar key-server renew --config "$1/fulmar.toml" ;;
	reader) configure reader recipient max_challenges $((rounds + round)) ;;
	near) sign_relays $((round + 2)) ;;
	botnet) configure botnet links.1 queue "\"$((4000 + round))us\"" ;;
	*) configure "$1" links.1 queue "\"$((4000 + round))us\"" && configure "$1" issuer price $((1000000 + round)) ;;
	esac && as_node "$1" reload
}

# A new master key.
fault_rotate() { as_node "$1" key rotate --after 10s && fulmar lab reload "$1"; }

# The ledger keeps its connections, and answers nothing.
fault_freeze() { find_agent "$1" && kill -STOP "$pid" && pause "$2" && kill -CONT "$pid"; }

fault_isolate() { cut_off "$1" && pause "$2" && reconnect "$1"; }
