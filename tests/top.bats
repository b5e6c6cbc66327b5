#!/usr/bin/env bats
# `fulmar top` gives rates that add up to what was sent, on every engine, in a pipe and on a terminal.
# The tests share one lab, and each leaves it forwarding.
# shellcheck disable=SC2016,SC2154

bats_require_minimum_version 1.5.0
load helpers
load guard
load watch

setup_file() { three_engines; }
teardown_file() { lab_teardown; }
setup() { cd "$scratch" || return; }

teardown() {
	end_clients
	terminal kill-server 2>/dev/null || true
	[[ ! ${internet:-} ]] || internet_down
}

# watch ROUTER [OPTION]...: returns after its first reading.
watch() { begin "$1" "$1" top --json --interval 200ms --count 600 "${@:2}" && eventually test -s "$1.out"; }

# adds_up NAME CONDITION: waits until its readings meet it. `total(RATE)` is that rate summed over their time.
adds_up() {
	eventually holds "$1.out" 'def total(rate): map(.seconds * ([rate] | add // 0)) | add | round;
		def link($name): .links[] | select(.link == $name);
		def reservation($id): .reservations[] | select(.res_id == $id);
		def drops($at; $reason): .drops[] | select(.at == $at and .reason == $reason) | .pps; '"$2" --slurp
}

res_id() { jq --exit-status .res_id "$1.res"; }

# flow [OPTION]...: prints how many packets it sent.
flow() { send alice bob --rate 2mbit --time 300ms --size 1000 "$@" | jq --exit-status '.sent | select(. > 0)'; }

terminal() { tmux -f /dev/null -S "$scratch/tmux" "$@" 3>&-; }
shows() { terminal capture-pane -p | grep -E "$1"; }
hides() { ! shows "$1"; }

@test "the rates of links, classes and reservations add up to the packets sent, on every engine" {
	for router in "${routers[@]}"; do watch "$router"; done
	priority=$(flow "${reserved[@]}") plain=$(flow)
	for way in "a internal 1" "core 1 2" "b 1 internal"; do
		read -r router from to <<<"$way"
		id=$(res_id "$router")
		adds_up "$router" "total(link(\"$to\").priority_pps) == $priority and total(link(\"$to\").best_effort_pps) >= $plain"
		adds_up "$router" "total(link(\"$from\").received_bps) / 8 / ($priority + $plain) | . > 1000 and . < 1500"
		adds_up "$router" "total(reservation($id).pps) == $priority and total(reservation($id).demoted_bps) == 0"
		adds_up "$router" "[.[].reservations[] | [.from, .reserved_bps]] | unique == [[\"$from\", 10240000]]"
	done
	# The link has 100 Mbit/s, and each packet takes 66 bytes more on the wire.
	adds_up core 'total(link("2") | select(.kernel_pps == 0) | 1e8 * .load - .sent_bps - 8 * 66 * (.priority_pps + .best_effort_pps)) == 0'
}

@test "the busiest reservations come first, with what they overuse, and a forger appears only among the drops" {
	grant core 1 2 1mbit small.res
	watch core
	before=$(counted core over_rate)
	forged=$(flow --reservation forged.res)
	overused=$(flow --reservation small.res --overuse)
	demoted=$(($(counted core over_rate) - before))
	((demoted > 0))
	adds_up core "total(drops(\"link 1\"; \"bad_mac\")) == $forged and total(link(\"2\").demoted_pps) == $demoted"
	adds_up core "total(reservation($(res_id small)).pps) == $overused and total(.reservations[].pps) == $overused"
	adds_up core "total(.reservations[].demoted_bps) / total(.reservations[] | .demoted_bps + .priority_bps) * $overused | round == $demoted"

	start_sending alice bob --reservation small.res --rate 500kbit --time 1m >/dev/null
	echo $! >slow.client
	start_sending alice bob --reservation core.res --rate 5mbit --time 1m >/dev/null
	echo $! >fast.client
	only_the_busiest() {
		ask core top --count 1 --interval 300ms --reservations 1 --json |
			holds /dev/stdin ".reservations_seen == 2 and (.reservations | map(.res_id)) == [$(res_id core)]"
	}
	eventually only_the_busiest
	ask core top --count 1 --interval 300ms >page
	grep -E "^$(res_id core) +1 +2 +10.2M " page
}

@test "past 4,000 packets a second it takes a sample, and the estimate holds" {
	grant core 1 2 50mbit wide.res
	watch core
	before=$(counted core reserved)
	is_sampled() {
		send alice bob --reservation wide.res --rate 50mbit --size 16 --time 1s >/dev/null &&
			holds core.out '[.[].reservations[].samples] | add > 3000 and add < $sent / 2' --slurp \
				--argjson sent $(($(counted core reserved) - before))
	}
	patience=60 eventually is_sampled
	adds_up core "total(.reservations[].pps) / total(link(\"2\") | .priority_pps + .demoted_pps + .refused_pps) | . > 0.8 and . < 1.2"
}

@test "it samples only while somebody wants reservations, and sixteen may watch at once" {
	eventually tap_is off
	watch core --reservations 0
	tap_is off
	for n in {2..16}; do begin "more$n" core top --json --count 600; done
	for n in {2..16}; do eventually test -s "more$n.out"; done
	tap_is on
	run -1 ask core top --count 1
	[[ $output == *"16 others are watching"* ]]
	links_are_up core

	end_clients
	eventually tap_is off
	eventually ask core top --count 1 --interval 100ms
	run -2 ask core top --interval 10ms
}

@test "on a terminal it scrolls, outlasts a restart of the agent, and leaves the terminal as it was" {
	terminal new-session -d -x 80 -y 8 "stty -g >before; fulmar lab exec core fulmar top --interval 200ms \
		--config $(fulmar lab config core); echo \$? >status; stty -g >after; echo ended; sleep 60"
	eventually shows '^LINK +IN +OUT +LOAD +PRIORITY +BEST EFFORT +DEMOTED +REFUSED +KERNEL$'
	hides "Busiest reservations"
	terminal send-keys End
	eventually shows "Busiest reservations"
	terminal send-keys Home Space
	eventually shows PAUSED
	terminal send-keys Space

	fulmar lab stop core
	eventually shows "Waiting: .*not running"
	fulmar lab start core
	eventually shows ^internal

	terminal send-keys q
	eventually shows ended
	hides LINK
	[[ $(<status) == 0 ]]
	cmp before after
}

@test "a guard's services and their drops are shown, and a signer's packets" {
	guarded_server
	for node in server client; do
		start $node $node.top sh -c "exec fulmar top --config $node.toml --json --interval 200ms --count 600 >$node.out"
		eventually test -s $node.out
	done
	datagrams outsider 7
	datagrams client 5
	adds_up server "total(.guarded[].verified_pps) == 5 and total(.guarded[].refused_pps) == 7"
	adds_up server "total(drops(\"guard $(ip4 server)/32 port 7000\"; \"unsigned_dropped\")) == 7"
	adds_up client 'total(.guarded[] | select(.service == "signer").signed_pps) == 5'
}
