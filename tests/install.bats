#!/usr/bin/env bats
# What `make install` puts where, and what an agent shows to the machine's other users.
# shellcheck disable=SC2154 # helpers.bash sets variables.

bats_require_minimum_version 1.5.0
load helpers

install_files() { "$tests/../scripts/install-files" "$@"; }

setup_file() {
	export stage="$BATS_FILE_TMPDIR/a stage"
	(umask 077 && DESTDIR=$stage PREFIX=/opt/f install_files install "$(command -v fulmar)")
	export root=$stage/opt/f
}

setup() { lab_setup; }

teardown() {
	[[ ! ${agent:-} ]] || { kill "$agent" && wait "$agent"; } || true
	lab_teardown
}

# A router on loopback, with all its files in the scratch folder.
init_router() {
	fulmar init --router --isd-as 1-ff00:0:111 --out etc >/dev/null \
		--link interface=1,type=parent,isd_as=1-ff00:0:110,local=127.0.0.2,remote=127.0.0.3,rate=100mbit
	printf '[agent]\nstate_dir = "../state"\nruntime_dir = "../run"\n' >>etc/fulmar.toml
	export FULMAR_CONFIG=$scratch/etc/fulmar.toml
}

# start COMMAND...: in a network namespace of its own, where `beside` runs commands too.
start() {
	# shellcheck disable=SC2016
	unshare --net sh -ec 'ip link set lo up && exec timeout 2m "$@"' - "$@" >agent.log 2>&1 3>&- &
	agent=$!
}

beside() { [[ ! /proc/$agent/ns/net -ef /proc/self/ns/net ]] && nsenter --net="/proc/$agent/ns/net" "$@"; }

start_router() { start fulmar run --engine socket && eventually beside fulmar status; }

tcp_listeners() { beside ss --no-header --tcp --listening --numeric | awk '{ print $4 }'; }

listens_on() { [[ $(tcp_listeners) == "$1" ]]; }

@test "everything lands under DESTDIR and PREFIX, readable whatever the umask" {
	[[ $(ls "$stage") == opt && $(ls "$stage/opt") == f ]]
	[[ -z $(find "$stage" ! -perm -004 -o -perm /022) ]]
	"$root/bin/fulmar" --version
	grep -qx 'ExecStart=/opt/f/bin/fulmar run .*' "$root/lib/systemd/system/fulmar.service"
	grep -q 'FULMAR_CONFIG=/etc/fulmar/%i.toml' "$root/lib/systemd/system/fulmar@.service"
	run ! grep -E "@[A-Z]+@|$stage" "$root"/lib/systemd/system/*
	ls "$root"/share/doc/fulmar/{install.md,examples/{fulmar.toml,alerts.yml,dashboard.json}}
}

@test "uninstalling removes every file of ours and no other" {
	cp --archive "$stage" copy
	touch copy/opt/f/{bin/other,share/man/man8/other.8}
	DESTDIR=copy PREFIX=/opt/f install_files uninstall
	[[ $(find copy ! -type d -printf '%f\n' | sort | xargs) == "other other.8" ]]
}

@test "a missing binary and a prefix that a unit cannot hold are refused" {
	DESTDIR=copy run -1 install_files install absent
	[[ $output == *"make build"* ]]
	for prefix in relative '/with space' /100%; do
		DESTDIR=copy PREFIX=$prefix run -1 install_files install "$(command -v fulmar)"
		[[ $output == *"must be an absolute path"* ]]
	done
	[[ ! -e copy ]]
}

@test "each command has a man page with its options and examples" {
	commands=$(fulmar --help | awk '/^Commands:/ { on = 1; next } !NF { on = 0 } on && /^  [a-z]/ && $1 != "help" { print $1 }')
	[[ $commands == *run* ]]
	for command in $commands; do [[ -s $root/share/man/man8/fulmar-$command.8 ]]; done

	export MANPATH=$root/share/man MANWIDTH=120 LC_ALL=C
	run -0 --separate-stderr man --warnings fulmar fulmar-perf-client
	[[ -z $stderr && $output == *FILES*/etc/fulmar/fulmar.toml*--reservation*EXAMPLES*"fulmar perf client 1-ff00"* ]]
}

@test "bash completes commands and options, and fish and zsh have their files" {
	# shellcheck disable=SC2016
	completions() {
		bash -c 'source "$1"; COMP_WORDS=("${@:2}") COMP_CWORD=$(($# - 2)); _fulmar fulmar "${@: -1}" "${@: -2:1}"
			echo "${COMPREPLY[*]}"' - "$root/share/bash-completion/completions/fulmar" fulmar "$@"
	}
	[[ $(completions doc) == doctor && $(completions run --eng) == --engine ]]
	grep -q doctor "$root/share/fish/vendor_completions.d/fulmar.fish"
	grep -q doctor "$root/share/zsh/site-functions/_fulmar"
}

@test "the example configuration is valid, and its commented values are the defaults" {
	init_router
	cp "$root/share/doc/fulmar/examples/fulmar.toml" etc/
	fulmar check --json >as-shipped.json
	sed -i -E 's/^#([a-z])/\1/' etc/fulmar.toml
	fulmar check --json >uncommented.json
	holds uncommented.json '.config.metrics.prometheus | startswith("127.0.0.1:")'
	diff <(jq 'del(.config.metrics)' as-shipped.json) <(jq 'del(.config.metrics)' uncommented.json)
}

@test "keys, state and the control socket are closed to other users, even in open folders and with no umask" {
	umask 000
	mkdir etc state run
	chmod 755 "$scratch"
	init_router
	start_router
	fulmar grant --ingress 0 --egress 1 --bandwidth 1mbit --duration 1m --out state/granted.json
	socket=$(find run -type s)
	[[ $socket && $(find state -type f | wc -l) -gt 2 ]]
	run -0 find etc state run -mindepth 1 -perm /077
	[[ -z $output ]]

	ask_as_nobody() { setpriv --reuid 65534 --regid 65534 --clear-groups socat -t 20 - "UNIX-CONNECT:$socket" <<<status; }
	run ! ask_as_nobody
	[[ $output == *"Permission denied"* ]]
}

@test "a router serves no HTTP until it is given an address" {
	init_router
	start_router
	listens_on ""
	kill "$agent" && wait "$agent"
	printf '[metrics]\nprometheus = "127.0.0.1:30442"\n' >>etc/fulmar.toml
	start_router
	listens_on 127.0.0.1:30442
}

@test "the ledger listens on loopback, and its store is closed to other users" {
	umask 000
	start fulmar ledger --store ledger.db
	eventually listens_on 127.0.0.1:9000
	[[ -f ledger.db && -z $(find . -name 'ledger.db*' -perm /077) ]]
}

@test "fulmar reload says whether the agent took its files" {
	init_router
	run -1 fulmar reload
	[[ $output == *"is not running"* ]]
	start_router
	sed -i 's/^rate = .*/rate = "50mbit"/' etc/fulmar.toml
	beside fulmar reload --json | holds /dev/stdin '. == {ok: true, refusals: []}'
	beside fulmar status --json | holds /dev/stdin 'any(.links[]; .rate == "50 Mbit/s")'

	printf '[metrics]\nprometheus = "127.0.0.1:30442"\n' >>etc/fulmar.toml
	run -2 beside fulmar reload
	[[ $output == *"metrics.prometheus has changed, which takes a restart"* ]]
	echo 'nonsense = 1' >>etc/fulmar.toml
	run -2 beside fulmar reload
	[[ $output == *"metrics.nonsense"* ]]
}

@test "the service manager hears of readiness, a reload, life and the end" {
	init_router
	timeout 2m socat -u UNIX-RECV:notify CREATE:heard 3>&- &
	listener=$!
	eventually test -S notify
	# shellcheck disable=SC2016
	NOTIFY_SOCKET=$scratch/notify WATCHDOG_USEC=30000000 start sh -c 'WATCHDOG_PID=$$ exec fulmar run --engine socket'
	eventually grep READY=1 heard
	beside fulmar reload
	eventually grep WATCHDOG=1 heard
	kill "$agent"
	eventually grep STOPPING=1 heard
	kill "$listener"
	[[ $(grep -E '^(READY|RELOADING|STOPPING)=' heard | xargs) == "READY=1 RELOADING=1 READY=1 STOPPING=1" ]]
}
