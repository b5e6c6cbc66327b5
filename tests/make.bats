#!/usr/bin/env bats
# What make refuses, what it installs, and how it counts tests. Each test runs a copy of the Makefile and scripts
# with stand-ins for apt, rustup and the compiler first on PATH, so nothing is really installed or built.
# shellcheck disable=SC2016 # The stand-ins expand their own arguments.

bats_require_minimum_version 1.5.0

setup() {
	# Outside bats' own folder, which only root may enter.
	clone=$(mktemp -d -t fulmar-make.XXXXXX)
	cd "$clone" || return
	mkdir -p bin tests/upstream .cache/fulmar/linux-6.1/boot
	cp -r "$BATS_TEST_DIRNAME"/../{Makefile,scripts} .
	cp "$BATS_TEST_DIRNAME/upstream/go.mod" tests/upstream/
	mkdir -p tests/move/{framework,node_modules} tests/ilp/node_modules
	touch tests/move/{package-lock.json,framework/Cargo.lock,node_modules/.installed} tests/ilp/{package-lock.json,node_modules/.installed}
	touch calls absent tests/one.bats .cache/fulmar/linux-6.1/boot/vmlinuz-6.1
	chmod -R a+rwX .

	unset MAKEFLAGS SUITE DEMO CARGO_HOME CARGO_TARGET_DIR RUSTUP_TOOLCHAIN
	export HOME=$clone XDG_CACHE_HOME=$clone/.cache PATH=$clone/bin:/usr/bin:/bin
	stand_in dpkg-query <<<"grep -qx -e \"\${*: -1}\" -e all $clone/absent || echo installed"
	stand_in apt-cache <<<'echo known'
	stand_in go <<<'echo go1.99.0'
	stand_in cargo <<-'END'
		[[ $1 == build ]] && exit 1
		echo cargo 1.95.0
	END
	for program in apt-get curl nsd promtool rustup; do stand_in "$program" </dev/null; done
}

teardown() {
	rm -rf "$clone"
}

# stand_in PROGRAM <SCRIPT: a program that notes how it was called, then runs SCRIPT.
stand_in() {
	printf '#!/bin/bash\necho "%s $*" >>%q\n%s\n' "$1" "$clone/calls" "$(cat)" >"bin/$1"
	chmod 755 "bin/$1"
}

called() { grep -E "^($1)" calls; }

as_nobody() { setpriv --reuid 65534 --regid 65534 --clear-groups "$@"; }

# assert_refuses MESSAGE [WRAPPER...]
assert_refuses() {
	local target
	for target in demo test bench; do
		run -2 "${@:2}" make "$target"
		[[ $output == *"$1"* ]]
		run ! called 'cargo|apt-get|rustup|curl'
	done
}

kernel_is() { stand_in uname <<<"case \$1 in -s) echo $1 ;; -r) echo $2 ;; *) exec /usr/bin/uname \"\$@\" ;; esac"; }

@test "a kernel before 6.1 is refused before anything is installed or compiled" {
	kernel_is Linux 5.15.0-91-generic
	assert_refuses "needs Linux 6.1 or later, and this is Linux 5.15.0-91-generic"
	kernel_is Linux 6.0.19
	assert_refuses "needs Linux 6.1 or later"
	kernel_is Darwin 23.1.0
	assert_refuses "this is Darwin"
}

@test "6.1 and later kernels get as far as the compiler" {
	for release in 6.1.0-18-amd64 6.12.9+bpo-amd64 10.0.0; do
		kernel_is Linux "$release"
		: >calls
		run make demo
		called 'cargo build'
	done
}

@test "a user without sudo is refused" {
	for program in bash dirname id make realpath sort uname; do ln -s "$(type -P "$program")" bin/; done
	assert_refuses "needs root, and sudo is not installed" as_nobody env PATH="$clone/bin"
}

@test "a user whom sudo refuses is refused" {
	stand_in sudo <<<'exit 1'
	assert_refuses "needs root, and sudo refused" as_nobody
}

@test "a root that lacks a capability is refused, by its name" {
	assert_refuses "lacks CAP_NET_ADMIN" setpriv --bounding-set -net_admin
	assert_refuses "lacks CAP_SYS_ADMIN" setpriv --bounding-set -sys_admin
}

@test "the root of a user namespace is refused" {
	assert_refuses "only the root of a user namespace" unshare --map-root-user
}

@test "with everything present, nothing is installed, updated or said" {
	run -0 scripts/install build run lint test bench
	[[ -z $output ]]
	run ! called 'apt-get|rustup|curl'
}

@test "only missing packages are installed, and they are named first" {
	printf '%s\n' libbpf-dev ethtool >absent
	run -0 scripts/install build run
	[[ $output == *"Installing with apt-get: ethtool libbpf-dev"* ]]
	[[ $(called 'apt-get install') =~ =[0-9]+\ ethtool\ libbpf-dev$ ]]
}

@test "a user installs through sudo and compiles without it" {
	echo libbpf-dev >absent
	stand_in sudo </dev/null
	run as_nobody make build
	called 'sudo .* apt-get install .* libbpf-dev'
	called 'cargo build'
	run ! called 'sudo .*cargo'
}

@test "what runs as root finds the programs in sbin, which a user's PATH lacks" {
	run ! type -P ethtool
	stand_in sudo <<<'exec "$@"'
	as_nobody scripts/as-root ethtool --version
}

@test "make demo installs no test tools, and make test does" {
	tools='bats|shellcheck|clang-tidy|clang-format|qemu|busybox|jq|bpftool'
	echo all >absent
	stand_in go <<<'exit 127'
	run make demo
	called 'apt-get install .* clang-19 '
	run ! called "apt-get install .*($tools)|curl|rustup"

	run make test
	for tool in ${tools//|/ }; do called "apt-get install .* $tool"; done
	[[ $output == *"Installing Go"* ]]
}

@test "each of the README's demos runs what was built" {
	stand_in cargo <<<'echo cargo 1.95.0'
	stand_in fulmar </dev/null
	mkdir -p target/release && mv bin/fulmar target/release/
	grep -oE 'make demo( DEMO=[a-z]+)?' "$BATS_TEST_DIRNAME/../README.md" | bash -e
	[[ $(called 'fulmar demo' | cut -d ' ' -f 3 | xargs) == "flood flood gateway market guard witness glwp overlay" ]]
}

@test "the README's command to install packs what was built, and hands that to apt" {
	cp -r "$BATS_TEST_DIRNAME"/../{docs,monitoring,packaging} .
	install -D "${FULMAR:-$BATS_TEST_DIRNAME/../build/fulmar}" target/release/fulmar
	install -D /dev/stdin .cargo/registry/src/index/crate-1.0.0/LICENSE <<<'A licence'
	stand_in cargo <<<'if [[ $1 == tree ]]; then echo crate v1.0.0 MIT; else echo cargo 1.95.0; fi'
	stand_in sudo <<<'exec "$@"'
	stand_in apt <<<'[[ $# == 2 && $1 == install ]] && dpkg-deb --extract "$2" unpacked'
	# dpkg-shlibdeps needs the real one.
	rm bin/dpkg-query
	grep '^    make deb' "$BATS_TEST_DIRNAME/../README.md" | bash -e
	[[ $(unpacked/usr/bin/fulmar --version) == "$(target/release/fulmar --version)" ]]
}

@test "a distribution without clang 19 gets its own clang" {
	echo all >absent
	stand_in apt-cache </dev/null
	run -0 scripts/install build
	called 'apt-get install .* clang '
}

@test "an old Rust gets 1.95 beside it, and the build uses that" {
	stand_in rustup <<<"touch $clone/added"
	stand_in cargo <<-END
		[[ \$1 == build ]] && echo "built with \$RUSTUP_TOOLCHAIN" && exit 1
		if [[ \$RUSTUP_TOOLCHAIN && -e $clone/added ]]; then echo cargo 1.95.0; else echo cargo 1.63.0; fi
	END
	run make build
	[[ $output == *"Installing Rust 1.95.0 with rustup"*"built with 1.95.0"* ]]
	run ! called 'rustup default'
}

@test "an unknown suite is refused with the list of suites" {
	run -2 make test SUITE=two
	[[ $output == *"there is no tests/two.bats. The suites are: one"* ]]
}

@test "under CI a skipped test fails the run, unless it lacks only ../shared" {
	CI=false run -0 scripts/tally <<<$'1..2\nok 1 a\nok 2 b # skip no qemu'
	[[ ${lines[-1]} == "bats: 1 passed, 0 failed, 1 skipped" ]]
	CI=true run -1 scripts/tally <<<$'1..2\nok 1 a\nok 2 b of ../shared # skip no qemu'
	[[ ${lines[-1]} == "bats: 1 passed, 1 failed, 0 skipped" ]]
	CI=true run -0 scripts/tally <<<$'1..2\nok 1 a\nok 2 b # skip needs ../shared/vectors'
}

@test "a failed test, a test that never ran and an empty run all fail" {
	run -1 scripts/tally <<<$'1..2\nok 1 a\nnot ok 2 b'
	run -1 scripts/tally <<<$'1..2\nok 1 a'
	run -1 scripts/tally <<<'1..0'
}
