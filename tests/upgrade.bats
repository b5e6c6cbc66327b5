#!/usr/bin/env bats
# A new binary takes over without loss, and one that fails leaves the old one forwarding.

bats_require_minimum_version 1.5.0
load helpers
load ip
load lifecycle

# The agents run from a copy, over which a test can install another.
setup() {
	lab_setup
	original=$(type -P fulmar)
	mkdir bin && cp "$original" bin/fulmar
}

line() {
	PATH=$PWD/bin:$PATH network line
	serve bob
	agent=$(<"$(find "$FULMAR_LAB" -name core.pid)")
}

teardown() { lab_teardown; }

# install_program: from standard input, by a new file, as a package manager does.
install_program() { cat >bin/new && chmod +x bin/new && mv bin/new bin/fulmar; }

install_script() { printf '#!/bin/sh\n%s\n' "$1" | install_program; }

# A fulmar whose XDP program calls a helper that no kernel has, in place of bpf_redirect.
unverifiable() { LC_ALL=C sed 's/\x85\x00\x00\x00\x17\x00\x00\x00/\x85\x00\x00\x00\xff\x0f\x00\x00/g' "$original"; }

# install_impostor COMMAND: it rehearses as the original does, and does this in place of starting.
install_impostor() { install_script "case \"\$*\" in *--rehearse*) exec $original \"\$@\" ;; esac; $1"; }

# upgrade_fails PATTERN: and the process runs the file that it did.
upgrade_fails() {
	local running
	running=$(stat --dereference --format %i "/proc/$agent/exe")
	run -1 core upgrade
	says "goes on with the old program*$1"
	[[ $(stat --dereference --format %i "/proc/$agent/exe") == "$running" && $(<"/proc/$agent/comm") == fulmar ]]
}

@test "a new binary takes over the process and the devices, and no packet is lost" {
	line
	start_steady_flow
	old_programs=$(programs) old_filter=$(filters ext2) changes=$(bfd_changes a)
	core_is '.agent.outdated == false'

	install_program <"$original"
	run -0 core status
	says "has changed since; see*fulmar upgrade"
	core upgrade --json | holds /dev/stdin '.ok and .error == null'

	[[ /proc/$agent/exe -ef bin/fulmar ]]
	core_is '.agent | .outdated == false and .upgrades == {done: 1, failed: 0, last_error: null}'
	[[ $(programs | wc -l) == 3 && $(filters ext2) && $(filters ext2) != "$old_filter" ]]
	run -1 grep -xF "$old_programs" <(programs)
	# Nothing keeps the old file on the disk.
	[[ -z $(find "/proc/$agent/fd" -lname '*/bin/fulmar*') ]]

	steady_flow_was_whole
	never_flapped a "$changes"
	link_is core 2 ".sent.best_effort >= $(jq .sent steady.json)"
}

@test "a binary that fails its rehearsal leaves the old agent untouched" {
	line
	start_steady_flow
	before=$(footprint)

	unverifiable | install_program
	upgrade_fails "cannot load the XDP program"
	install_script 'exit 0'
	upgrade_fails "does not answer as fulmar does"
	install_script 'kill -KILL $$'
	upgrade_fails "ended its rehearsal with signal: 9"
	# What it would run next is an empty file, which a shell runs with success.
	install_script "cd $PWD/bin && touch new && chmod +x new && mv new fulmar; exec $original \"\$@\""
	upgrade_fails "changed during its rehearsal"
	rm bin/fulmar
	upgrade_fails "cannot run */bin/fulmar"
	install_program <"$original"
	mv "$(as_dir core)/keys" keys
	upgrade_fails "master0.key"
	mv keys "$(as_dir core)/keys"
	footprint_is "$before"
	run -1 grep 'handing over' "$(find "$FULMAR_LAB" -name core.log)"
	core_is '.agent.upgrades.failed == 6'
	steady_flow_was_whole
}

@test "a binary that rehearses and then cannot start gives way to the old one, and no packet is lost" {
	line
	unverifiable >broken && chmod +x broken
	start_steady_flow
	changes=$(bfd_changes a)

	install_impostor "exec $PWD/broken \"\$@\""
	upgrade_fails "cannot load the XDP program"
	grep -q 'the previous program runs again' "$(find "$FULMAR_LAB" -name core.log)"
	run -0 core status
	says "The last upgrade failed: cannot load"

	# It still knows where its successor will be.
	install_program <"$original"
	core upgrade
	core_is '.agent.upgrades == {done: 1, failed: 1, last_error: null}'
	never_flapped a "$changes"

	# A successor that dies takes the process with it, but not the forwarding.
	install_impostor 'kill -KILL $$'
	run -1 core upgrade
	says "ended during the upgrade"
	steady_flow_was_whole
}

@test "AF_XDP workers hand over too, and the new program has the old one's options" {
	line
	fulmar lab stop core
	background core afxdp.log "$PWD/bin/fulmar" run --config "$(fulmar lab config core)" --engine afxdp
	eventually core_is '.afxdp.queues != []'
	eventually delivers alice bob
	start_steady_flow
	run -0 core upgrade
	says "bin/fulmar, which has not changed"
	eventually core_is '.engine == "afxdp" and .afxdp.trouble == null and .afxdp.sent > 30'
	steady_flow_was_whole
}

@test "a takeover that a device refuses half way gives the others back" {
	line
	# The last device is a bridge, which has no native mode.
	fulmar lab stop core
	core detach
	address=$(on core ip -json -4 address show dev ext2 | jq --raw-output '.[0].addr_info[0] | "\(.local)/\(.prefixlen)"')
	on core ip -batch - <<-EOT
		address flush dev ext2
		link set ext2 down
		link set ext2 name port
		link add ext2 up type bridge
		link set port master ext2 up
		address add $address dev ext2
	EOT
	configure core xdp mode '"generic"'
	fulmar lab start core
	eventually delivers alice bob
	fulmar lab stop core

	before=$(footprint)
	configure core xdp mode '"native"'
	run -1 core run
	says "device=\"ext1\" mode=native*ext2 refuses the program in native mode"
	footprint_is "$before"
	delivers alice bob

	# Here the first filter is replaced before the second is refused.
	configure core xdp mode '"generic"'
	on core tc qdisc delete dev ext2 clsact
	on core tc qdisc add dev ext2 ingress
	before=$(programs && filters ext1)
	run -1 core run
	says "ext2 refuses the tc filter*it has an ingress qdisc"
	[[ $(programs && filters ext1) == "$before" && -z $(on core tc filter show dev ext2 ingress) ]]
	delivers alice bob
}

@test "gateways, issuers, key servers and a witness open their devices, ports and stores again" {
	network roles
	eventually pings alice 192.168.2.1
	for node in office alice; do
		on $node fulmar upgrade --config "$(fulmar lab config $node)"
	done
	eventually pings alice 192.168.2.1
	router_status office | holds /dev/stdin '.issuer and .key_server and .witness and .agent.upgrades.done == 1'
}
