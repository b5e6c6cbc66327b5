#!/usr/bin/env bats
# The lab builds what its file says, refuses what it cannot build, and leaves nothing behind. So does the demo.

bats_require_minimum_version 1.5.0
load helpers

setup() { lab_setup; }
teardown() {
	[[ ! -v other ]] || fulmar lab down --dir "$other"
	lab_teardown
}

line=$BATS_TEST_DIRNAME/networks/line.toml

# is_gone DIR: no file, mount or process of that lab is left.
is_gone() {
	[[ ! -e $1 ]] || fail "$1 is left" || return
	! grep -F " $1/" /proc/mounts || fail "mounts are left" || return
	! pgrep --list-full --full "fulmar .*$1/" || fail "processes are left"
}

@test "the example in the manual works" {
	manual=$BATS_TEST_DIRNAME/../docs/lab.md
	# shellcheck disable=SC2016 # The backticks are Markdown's.
	block() { sed -n '/^```'"$1"'$/,/^```$/ { /^```$/q; /^```/!p }' "$manual"; }
	block toml >network.toml
	run -0 bash -e <(block sh) 3>&-
	[[ $output == *"Loss      0.000%"* ]]
	is_gone "$FULMAR_LAB"
}

@test "up keeps out of the machine's own network, and down ends all that runs in the lab" {
	# Two other suites make namespaces of their own, and may be running.
	machine() { ip -brief link && ip route && ip netns list | sed -E '/^fulmar-(errors|kernel)-/d'; }
	before=$(machine)
	run -0 fulmar lab up "$line"
	[[ $output == *"alice "*"1-ff00:0:111,10.0.1.101"* ]]
	[[ $(machine) == "$before" ]]
	[[ $(stat -c %a "$FULMAR_LAB") == 700 ]]
	[[ -z $(on alice ip route show default) && -z $(on core ip neighbour show nud permanent) ]]
	fulmar lab exec bob sh -c 'touch started; exec sleep 60' 3>&- &
	sleeper=$!
	eventually test -e started

	program=$(on core ip -json link show dev ext1 | jq --exit-status '.[0].xdp.prog.id')
	fulmar lab down
	is_gone "$FULMAR_LAB"
	wait $sleeper || signal=$(kill -l $?)
	[[ $signal == KILL ]]
	is_unloaded() { ! bpftool prog show id "$program"; }
	bpftool prog show >/dev/null
	eventually is_unloaded

	run -0 fulmar lab down
	[[ $output == "There is no lab in $FULMAR_LAB." ]]
}

@test "exec passes arguments and the exit status through" {
	network line
	# shellcheck disable=SC2016 # The inner shell expands it.
	run -7 on alice sh -c 'echo "$1"; ip -brief address show dev eth0; exit 7' sh '--a b; c'
	[[ ${lines[0]} == '--a b; c' && ${lines[1]} == *10.0.1.101/24* ]]

	run -2 on ../ns/alice true
	[[ $output == *'no namespace "../ns/alice": choose one of a, alice, b, bob, core, switch.a'* ]]
	run -1 on alice no-such-program
	[[ $output == *"cannot run no-such-program on alice"* ]]
	run -1 fulmar lab start core
	[[ $output == *"router core is already running"* ]]
}

@test "two labs run side by side, and neither replaces the other" {
	network line
	run -1 fulmar lab up "$line"
	[[ $output == *"$FULMAR_LAB exists"* ]]

	other="$PWD/another lab"
	fulmar lab up --dir "$other" "$line"
	fulmar lab down --dir "$other"
	is_gone "$other"

	serve bob
	send alice bob --time 200ms >flow.json
	holds flow.json '.sent > 0 and .received == .sent'
}

@test "a bad network file is refused by name, with nothing built" {
	refuses() {
		sed "$1" "$line" >bad.toml
		run -2 fulmar lab up bad.toml
		[[ $output == *"$2"* ]] || fail "$output"
		is_gone "$FULMAR_LAB"
	}
	refuses 's/^version = 1/version = 9/' 'network file bad.toml: version 9 is unknown'
	refuses 's/^rate/speed/' 'unknown field `speed'
	refuses 's/"b#1"/"c#1"/' 'link from "core#2" to "c#1": there is no router "c"'
	refuses 's/"core#2"/"core#1"/' 'AS core already has an interface 1'
	refuses 's/"native"/"fastest"/' 'the settings for router a are wrong'

	run -2 fulmar lab up missing.toml
	[[ $output == *"network file missing.toml: No such file"* ]]
	run -2 fulmar lab up --dir "$PWD/$(printf 'x%.0s' {1..60})" "$line"
	[[ $output == *"at most 64 bytes"* ]]
}

@test "down leaves alone a directory that is not a lab" {
	mkdir precious
	touch precious/file
	run -1 fulmar lab down --dir precious
	[[ $output == *"there is no lab in precious"* && -e precious/file ]]
}

@test "without root, the lab and the demo say what they need" {
	install -m 755 "$(command -v fulmar)" fulmar
	install -m 644 "$line" network.toml
	chmod 755 .
	for command in "lab up network.toml" "demo flood"; do
		# shellcheck disable=SC2086 # The command has several words.
		run -1 setpriv --reuid 65534 --regid 65534 --clear-groups ./fulmar $command
		[[ $output == *"needs root: run this with sudo"* ]]
	done
}

@test "an up that fails half way removes what it built" {
	mkdir bin
	ln -s "$(command -v fulmar)" "$(command -v ip)" "$(command -v ethtool)" bin
	run -1 env PATH="$PWD/bin" fulmar lab up "$line"
	[[ $output == *"cannot run tc"* ]]
	is_gone "$FULMAR_LAB"
}

# Starts an `up` as $up, and returns while it is held up in its first call of tc, which goes on once `go` exists.
start_slow_up() {
	mkdir bin
	cat >bin/tc <<-EOF
		#!/bin/sh
		touch "$PWD/waiting"
		timeout 20 sh -c 'until [ -e "$PWD/go" ]; do sleep 0.05; done'
		exec $(command -v tc) "\$@"
	EOF
	chmod +x bin/tc
	PATH=$PWD/bin:$PATH fulmar lab up "$line" 2>up.log 3>&- &
	up=$!
	eventually test -e waiting
}

@test "an up that is interrupted removes what it built" {
	start_slow_up
	kill -INT "$up"
	touch go
	wait "$up" && fail "it succeeded"
	[[ $(<up.log) == "fulmar: interrupted" ]]
	is_gone "$FULMAR_LAB"
}

@test "down clears up after an up that was killed" {
	start_slow_up
	kill -KILL "$up"
	wait "$up" || true
	run ! is_gone "$FULMAR_LAB"

	fulmar lab down
	is_gone "$FULMAR_LAB"
}

@test "the flood demo shows its point from a binary outside the checkout" {
	install "$(command -v fulmar)" installed
	flood_demo flood ./installed

	holds demo.json '.ok and .unreserved.loss >= 0.03 and .reserved.loss < 0.001 and .reserved.load >= 3'
	grep "Alice lost $(jq '.unreserved | .sent - .received' demo.json) of" story.txt
	# shellcheck disable=SC2154 # flood_demo sets it.
	other=$demo_lab
	is_gone "$other"
}

@test "the demo cleans up after Ctrl-C" {
	# A terminal signals the whole process group.
	setsid env --default-signal=INT fulmar demo flood >story 2>errors 3>&- &
	demo=$!
	other=/run/fulmar-demo.$demo
	eventually grep "Mallory floods" story
	[[ -d $other ]]

	kill -INT -- -$demo
	wait $demo && fail "it succeeded"
	[[ $(<errors) == "fulmar: interrupted" ]]
	is_gone "$other"
}
