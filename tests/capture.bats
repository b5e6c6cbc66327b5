#!/usr/bin/env bats
# `fulmar capture` shows each packet with its verdict on every engine, and is off unless somebody listens.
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
	[[ ! ${internet:-} ]] || internet_down
}

# capture NAME ROUTER [OPTION]...: returns once it has begun.
capture() { begin "$1" "$2" capture --time 2m "${@:3}" && eventually grep Capturing "$1.err"; }

# flow SIZE [OPTION]...: prints how many packets it sent.
flow() { send alice bob --rate 1mbit --time 200ms --size "$@" | jq --exit-status '.sent | select(. > 0)'; }

# dissect FILE: a JSON array of what tshark makes of its frames.
dissect() {
	tshark -n -r "$1" -T fields -e frame.interface_name -e frame.len -e frame.cap_len -e frame.time_epoch -e udp.dstport \
		-e frame.comment >dissected 2>complaints || fail "$(<complaints)" || return
	jq --raw-input --null-input '[inputs | split("\t") |
		{device: .[0], len: (.[1] | tonumber), kept: (.[2] | tonumber), time: (.[3] | tonumber), port: .[4], comment: .[5]}]' dissected
}

# frames_of SIZE COUNT COMMENT: those in frames.json that carry so much came by ext1, and have that comment.
frames_of() {
	holds frames.json 'map(select(.len > $size and .len < $size + 300)) |
		length == $count and all(.device == "ext1" and .comment == $comment)' --argjson size "$1" --argjson count "$2" --arg comment "$3"
}

# lines_hold NAME CONDITION [JQ OPTION]...: of all the JSON lines that it printed.
lines_hold() { holds "$1.out" "${@:2}" --slurp; }

@test "tshark reads the verdict of each packet that XDP forwarded or dropped, of which tcpdump saw none" {
	background core tcpdump.log tcpdump -n -l --immediate-mode --direction=in -i ext1 udp or icmp
	eventually grep listening tcpdump.log
	began=$(date +%s)
	capture all core --write all.pcapng

	priority=$(flow 500 --reservation core.res) plain=$(flow 800) forged=$(flow 1100 --reservation forged.res)
	finish all
	dissect all.pcapng >frames.json
	frames_of 500 "$priority" "verdict=forward reason=reserved role=router from=1 to=2"
	frames_of 800 "$plain" "verdict=forward reason=best_effort role=router from=1 to=2"
	frames_of 1100 "$forged" "verdict=drop reason=bad_mac role=router from=1 scmp=4/51"
	holds frames.json "all(.kept == .len and .port != \"\" and .time >= $began and .time <= now)"
	grep -x "$(jq length frames.json) packets captured, 0 missed" all.err
	[[ $(stat --format %a all.pcapng) == 600 ]]

	# The frames are as they arrived: the pipeline judges them the same again, which it would not once rewritten.
	fulmar trace --config "$(fulmar lab config core)" --json all.pcapng >again.out
	lines_hold again 'map(.reason) == ($frames[0] | map(.comment | capture("reason=(?<it>\\w+)").it))' --slurpfile frames frames.json

	on a ping -c 1 -w 10 "$(on core ip -json -4 address show ext1 | jq --raw-output '.[0].addr_info[0].local')"
	eventually grep "echo request" tcpdump.log
	run ! grep UDP tcpdump.log
}

@test "every engine captures each packet of a flow, under each filter" {
	for router in "${routers[@]}"; do capture "$router" "$router" --json --reason reserved; done
	flow 500 >/dev/null
	sent=$(flow 500 "${reserved[@]}")
	for way in 'a internal 1 null' 'core 1 2 "ext1"' 'b 1 internal "ext1"'; do
		read -r router from to device <<<"$way"
		finish "$router"
		lines_hold "$router" "length == $sent and all(.verdict == \"forward\" and .device == $device)"
		lines_hold "$router" 'all(.from == $from and .to == $to and (.source | startswith("1-ff00:0:111,")))' --arg from "$from" --arg to "$to"
	done

	# The server's reports go the other way, and BFD goes nowhere.
	capture a a --json --to 1
	capture core core --json --from 2 --to 1
	capture b b --json --from internal --snap-len 60
	flow 500 >/dev/null
	for router in "${routers[@]}"; do finish "$router"; done
	lines_hold a 'length > 0 and all(.to == "1")'
	lines_hold core 'length > 0 and all(.from == "2" and .to == "1")'
	lines_hold b 'length > 0 and all(.from == "internal" and .kept == 60 and .len > 60)'

	capture core core --json --device ext2
	flow 500 >/dev/null
	finish core
	lines_hold core 'length > 0 and all(.device == "ext2")'
}

@test "it ends by itself after a count or a time, and prints a line for each packet" {
	capture three core --verdict drop --count 3
	flow 500 >/dev/null
	flow 500 --reservation forged.res >/dev/null
	finish three 0
	[[ $(grep -cE '^[-0-9T:.]+Z  ext1  link 1  drop \(bad_mac\)  1-ff00:0:111,\S+ > 1-ff00:0:112,\S+  [0-9]+ B$' three.out) == 3 ]]
	[[ $(wc -l <three.out) == 3 ]]

	ask core capture --reason stun --time 100ms --write - >empty.pcapng
	[[ $(dissect empty.pcapng) == "[]" ]]
}

@test "the machine's other traffic is captured only when it is asked for" {
	address=$(on core ip -json -4 address show ext1 | jq --raw-output '.[0].addr_info[0].local')
	capture unasked core --json
	on a ping -c 1 -w 10 "$address"
	finish unasked
	lines_hold unasked 'all(.reason != "not_scion")'

	capture asked core --json --verdict pass
	on a ping -c 1 -w 10 "$address"
	finish asked
	lines_hold asked 'any(.reason == "not_scion" and .destination == $address)' --arg address "$address"
}

@test "a reader that stalls costs no packet, and is told exactly how many it missed" {
	for router in core b; do
		capture $router $router --write $router.pcapng --reason best_effort --from 1
		kill -STOP "$(<$router.client)"
	done
	before=$(link_status core 1 | jq '.reasons.best_effort // 0')
	before_b=$(link_status b 1 | jq '.reasons.best_effort // 0')
	# Several times what the queue, one batch and the socket hold.
	has_overflowed() { send alice bob --rate 40mbit --time 500ms >flow.json && link_is b 1 ".reasons.best_effort > $before_b + 5000"; }
	patience=60 eventually has_overflowed
	delivers alice bob

	for counted in "core $before" "b $before_b"; do
		read -r router before <<<"$counted"
		kill -CONT "$(<"$router.client")"
		finish "$router"
		read -r captured _ _ missed _ < <(grep missed "$router.err")
		((missed > 0))
		link_is "$router" 1 ".reasons.best_effort - $before == $captured + $missed"
	done
}

@test "the tap goes off when the capture ends, when its client is killed, and when the agent is" {
	tap_is off
	capture first core
	tap_is on
	run -1 ask core capture --write second.pcapng
	[[ $output == *"another capture is running"* && ! -e second.pcapng ]]
	finish first TERM
	tap_is off

	capture killed core
	finish killed KILL || true
	eventually tap_is off

	capture orphan core --write orphan.pcapng --reason reserved
	sent=$(flow 500 --reservation core.res)
	is_written() { (($(grep -ao reason=reserved orphan.pcapng | wc -l) == sent)); }
	eventually is_written
	fulmar lab stop core --kill
	finish orphan 0 || status=$?
	((status == 1))
	grep "the agent stopped after $sent packets" orphan.err
	dissect orphan.pcapng | holds /dev/stdin "length == $sent"
	eventually tap_is off
	fulmar lab start core
	eventually delivers alice bob
}

@test "what cannot be captured or written is refused by name" {
	refuses() { run "-$1" ask "$2" capture --time 10ms "${@:4}" && [[ $output == *"$3"* ]] || fail "$output"; }
	refuses 2 core 'no link "7"; it has internal, 1, 2' --from 7
	refuses 2 core 'there is no device "eth9"' --device eth9
	refuses 2 core "takes no frames from lo; it runs on ext1" --device lo
	refuses 2 a "choose a link with --from" --device ext1
	refuses 2 core "bad_mac" --reason bad_mak
	refuses 2 core "1..=9216" --snap-len 0
	refuses 1 core "No space left" --write /dev/full
	refuses 1 core "cannot write nowhere/x" --write nowhere/x

	echo precious >old.pcapng
	chmod 644 old.pcapng
	ln -s old.pcapng link.pcapng
	refuses 2 core "replace it with --force" --write old.pcapng
	refuses 2 core "is not a plain file" --write link.pcapng --force
	[[ $(<old.pcapng) == precious ]]
	mkfifo planted.pcapng && chown 12345 planted.pcapng
	refuses 2 core "pipe or device of another user" --write planted.pcapng
	timeout 1m cat planted.pcapng >piped.pcapng 3>&- &
	SUDO_UID=12345 ask core capture --time 10ms --write planted.pcapng
	eventually test -s piped.pcapng
	ask core capture --time 10ms --write old.pcapng --force
	[[ $(stat --format %a old.pcapng) == 600 ]]

	# As from a later version, and one that never ends.
	ours=$(echo "$(sed -n 's/^runtime_dir = "\(.*\)"/\1/p' "$(fulmar lab config core)")"/*-core-*.sock)
	for request in 'capture/2 {}' "capture/1 $(printf '[%.0s' {1..5000})"; do
		socat -t 10 - "UNIX-CONNECT:$ours" <<<"$request" >answer || true
		grep "does not know this request" answer
	done
}

@test "a guard's verdicts are captured too, with the trailers that it strips" {
	guarded_server
	start server capture fulmar capture --config server.toml --count 5 --write guard.pcapng --device eth0
	eventually grep Capturing capture.log
	datagrams outsider 2
	datagrams client 3
	eventually grep "5 packets captured" capture.log
	dissect guard.pcapng >frames.json
	holds frames.json 'group_by(.comment) | map([.[0].comment, length]) ==
		[["verdict=drop reason=unsigned_dropped role=guard", 2], ["verdict=pass reason=verified role=guard", 3]]'
	holds frames.json 'group_by(.comment) | .[1][0].len > .[0][0].len'
}
