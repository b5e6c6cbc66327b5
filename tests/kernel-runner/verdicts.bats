#!/usr/bin/env bats
# scripts/test-kernel tells each kind of failure from the others. Every fault is staged inside a guest.
# shellcheck disable=SC2154 # helpers.bash sets $tests.

bats_require_minimum_version 1.5.0
load ../helpers

setup_file() {
	image=$("$tests/../scripts/guest-kernel" 6.1)
	release=${image##*/vmlinuz-}
	export image release modules=${image%/boot/*}/lib/modules/$release
}

# Not under TMPDIR, which another user may be unable to enter.
setup() {
	scratch=$(mktemp -d /tmp/fulmar.XXXXXX)
	cd "$scratch" || return
}

teardown() { cd / && rm -rf "$scratch"; }

# suite NAME COMMANDS [NAME COMMANDS]...: writes staged.bats, which runs only in a guest.
suite() {
	echo 'setup() { [[ -c /dev/live ]]; }' >staged.bats
	printf '@test "%s" {\n%s\n}\n' "$@" >>staged.bats
}

# ends STATUS VERDICT ARGUMENT...
ends() {
	run "-$1" env CI= "$tests/../scripts/test-kernel" --out out "${@:3}"
	holds out/summary.json ".verdict == \"$2\" and .status == $1"
}

reports() { grep -qF -- "$1" out/results.tap || fail "results.tap lacks $1: $(cat out/results.tap)"; }

# A tree as a build leaves it, from Debian's image and modules.
make_tree() {
	mkdir -p linux/{arch/{x86,arm64}/boot,include/config}
	if [[ $(uname -m) == aarch64 ]]; then cp "$image" linux/arch/arm64/boot/Image; else cp "$image" linux/arch/x86/boot/bzImage; fi
	echo "$release" >linux/include/config/kernel.release
	cp -r "$modules"/kernel/* "$modules"/modules.builtin* linux
	sed 's|^kernel/||; s/\.ko$/.o/' "$modules/modules.order" >linux/modules.order
}

@test "a build tree passes without root or a network, and a warning that is ignored does not count" {
	make_tree
	mkdir fulmar
	cp -r "$tests"/../{scripts,kernel} fulmar
	cp "$(type -P fulmar)" fulmar
	suite 'has modules' 'ip link add type veth' 'warns' 'echo "<4>WARNING: known and staged" >/dev/kmsg'
	chmod -R a+rwX .
	alone=(unshare --user --map-current-user --net)
	((EUID)) || alone=(unshare --net setpriv --reuid nobody --regid nogroup --clear-groups)
	mkdir bin && cp "$(PATH=$PATH:${XDG_CACHE_HOME:-$HOME/.cache}/fulmar/bin type -P nsd)" bin
	run -0 "${alone[@]}" env HOME="$PWD" XDG_CACHE_HOME= PATH="$PWD/bin:$PATH" TMPDIR=/tmp \
		fulmar/scripts/test-kernel --fulmar fulmar/fulmar --out out --ignore 'known and staged' linux staged.bats
	holds out/summary.json ".verdict == \"passed\" and .kernel == \"$release\" and .failed == 0"
	reports 'ok 1 '
	grep -q 'WARNING: known and staged' out/console.log
	grep -q '^stack depth' out/verifier.log
	grep -qE '^fulmar +[0-9]+ +[0-9]+ +[0-9]+ +[0-9]+$' out/verifier.txt
}

@test "a failing test gives 1, with its output in TAP and JUnit" {
	suite 'passes' true 'fails <here> & # there' 'printf "the \001reason\n"; false' 'is skipped' 'skip "no need"'
	ends 1 test-failure 6.1 staged.bats
	holds out/summary.json '.failed == 1 and .skipped == 1'
	reports 'fails <here> & \# there'
	reports 'is skipped # SKIP no need'
	run -1 prove --exec cat out/results.tap
	[[ $output == *'Failed test:  2'* && $output != *'Parse errors'* ]]
	[[ $(xmllint --xpath 'string(//testcase[failure]/@name)' out/results.xml) == 'fails <here> & # there' ]]
	[[ $(xmllint --xpath 'string(//failure)' out/results.xml) == *the*reason* ]]
}

@test "a warning gives 3 though every test passes" {
	suite 'warns' 'echo "<4>WARNING: CPU: 0 PID: 1 at staged.c:1" >/dev/kmsg'
	ends 3 warning 6.1 staged.bats
	holds out/summary.json '.failed == 1'
	reports 'at staged.c:1'
}

@test "a panic gives 4, and keeps what came before" {
	suite 'passes' true 'panics' 'sleep 2; echo c >/proc/sysrq-trigger'
	ends 4 crash 6.1 staged.bats
	reports 'staged.bats: passes'
	reports 'Kernel panic'
	[[ -s out/verifier.txt ]]
}

@test "a hang gives 4, with the tasks' stacks on the console" {
	suite 'hangs' 'sleep infinity'
	ends 4 hang --timeout 120 6.1 staged.bats
	reports 'staged.bats.'
	[[ $(uname -m) != x86_64 ]] || grep -q 'task:sleep' out/console.log
}

@test "a program over either budget, or without one, gives 5" {
	jq '.fulmar.instructions = 1000 | .fulmar_guard.stack_bytes = 32 | del(.fulmar_sign)' \
		"$tests/../kernel/budgets.json" >budgets.json
	ends 5 budget --budgets budgets.json 6.1 none
	holds out/summary.json '.failed == 3'
	reports ', over 1000'
	reports ', over 32'
	reports 'it has no budget'
}

@test "a missing feature gives 125 and is named, and no test runs" {
	make_tree
	sed -i '/\/veth\.o$/d; /\/sch_tbf\.o$/d' linux/modules.order
	suite 'would fail' false
	ends 125 missing-feature linux staged.bats
	[[ $(grep -o 'CONFIG_[A-Z_]*' out/results.tap | xargs) == 'CONFIG_VETH CONFIG_NET_SCH_TBF' ]]
	run ! grep 'would fail' out/results.tap
}

@test "a kernel that does not boot gives 125, with what its configuration lacks" {
	head --bytes 100000 "$image" >vmlinuz
	grep -v CONFIG_BLK_DEV_INITRD= "${image/vmlinuz-/config-}" >config
	ends 125 no-boot --timeout 20 vmlinuz none
	[[ $(grep -o 'CONFIG_[A-Z_]*' out/results.tap) == CONFIG_BLK_DEV_INITRD ]]
}

@test "a fault of this machine gives 128, and leaves no earlier verdict behind" {
	mkdir out && echo '{"verdict": "passed"}' >out/summary.json
	run -128 "$tests/../scripts/test-kernel" --out out --module no_such_module 6.1 none
	[[ $output == *no_such_module* && ! -e out/summary.json ]]
}
