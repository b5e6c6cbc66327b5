#!/usr/bin/env bats
# The life of the package $FULMAR_DEB in one fresh Debian guest. Each test starts from where the one before ended.
# shellcheck disable=SC2154 # helpers.bash sets variables.

bats_require_minimum_version 1.5.0
load ../helpers
load ../two-sites
load ../../scripts/vm

setup_file() {
	vm_setup
	VM_CLOCK=counted VM_MEMORY=2048 VM_LIFETIME=3600 vm_start box
	vm_wait box
	cp "$FULMAR_DEB" "$BATS_FILE_TMPDIR/fulmar.deb"
	from_guide network >"$BATS_FILE_TMPDIR/sites.toml"
	vm_put box /root "$BATS_FILE_TMPDIR"/{fulmar.deb,sites.toml}
	vm_put box /root/tests "$tests"/{helpers.bash,networks,package}
}

teardown_file() { vm_teardown; }

teardown() {
	[[ ${BATS_TEST_COMPLETED:-} ]] || box journalctl --unit 'fulmar*' --lines 40 --no-pager
}

# box COMMAND...: in the guest, where it may be a function of box.bash.
# shellcheck disable=SC2016
box() { vm_run box bash -ec 'source /root/tests/package/box.bash; "$@"' - "$@" </dev/null; }

neighbours_bfd() { box bfd_changes a; }

@test "it installs with no compiler, and starts nothing" {
	run ! box type cc gcc clang rustc
	[[ $output != *" is /"* ]]
	box install_package ./fulmar.deb
	run -0 box dpkg --verify fulmar
	[[ -z $output ]]
	box property_is ActiveState inactive
	box property_is UnitFileState disabled
	run -0 box systemd-analyze verify --man=no fulmar.service fulmar@other.service
	[[ -z $output ]]
}

@test "without a configuration the start fails, names the file, and is not tried again" {
	run ! box systemctl start fulmar
	box property_is SubState failed
	box eventually sh -c 'journalctl --unit fulmar | grep "fulmar: .*/etc/fulmar/fulmar.toml"'
}

@test "it waits for its NICs, and then forwards in XDP" {
	box build_network
	run ! box systemctl enable --now fulmar
	box plug_in
	box eventually property_is ActiveState active
	box forwards
	box status_is '.engine == "xdp" and (.devices | length == 3 and all(.mode == "native"))'
}

@test "the agent has five capabilities, writes only in its own folders, and is closed to other users" {
	run -0 box cat "/proc/$(box property MainPID)/status"
	# NET_BIND_SERVICE, NET_ADMIN, NET_RAW, PERFMON and BPF.
	[[ $output == *$'CapEff:\t'"$(printf %016x $((1 << 10 | 1 << 12 | 1 << 13 | 1 << 38 | 1 << 39)))"* ]]
	[[ $output == *$'NoNewPrivs:\t1'*$'Seccomp:\t2'* ]]
	own=(/etc/fulmar /var/lib/fulmar /run/fulmar /sys/fs/bpf/fulmar)
	run -0 box writable /etc /usr/bin /var/lib /run /run/systemd/system /root /proc/sys/net/ipv4/ip_forward /sys/fs/bpf "${own[@]}"
	[[ ${lines[*]} == "${own[*]}" ]]
	box systemd-analyze security --threshold 35 fulmar.service

	run -0 box find "${own[@]:1}" -perm /077
	[[ -z $output ]]
	run ! box as_nobody fulmar status
	[[ $output == *"ermission denied"* ]]
	run -0 box ss --no-header --tcp --listening
	[[ -z $output ]]
}

@test "a reload takes a new rate, a refused one fails, and neither loses a packet" {
	pid=$(box property MainPID)
	box start_traffic
	box sed -i 's/^rate = .*/rate = "50mbit"/' /etc/fulmar/fulmar.toml
	box systemctl reload fulmar
	box status_is '[.links[].rate | values] == ["50 Mbit/s", "50 Mbit/s"]'

	box cp /etc/fulmar/{fulmar,good}.toml
	for edit in 's/^rate = .*/rate = "fast"/' 's/^mode = .*/mode = "generic"/'; do
		box sed -i "$edit" /etc/fulmar/fulmar.toml
		run ! box systemctl reload fulmar
		box eventually status_is .reload_refused good
		box cp /etc/fulmar/{good,fulmar}.toml
		box systemctl reload fulmar
	done
	box property_is MainPID "$pid"
	box traffic_was_whole
}

@test "an upgrade replaces the agent and its program, and loses no packet" {
	box repack 900
	program=$(box program_on ext1) changes=$(neighbours_bfd)
	box start_traffic
	box install_package ./900.deb
	box runs_the_installed_binary
	(($(box program_on ext1) > program))
	box traffic_was_whole
	box never_flapped a "$changes"
}

@test "a version that cannot start fails to install while the old agent forwards, and going back mends it" {
	box repack_failing 901 '"run "*'
	pid=$(box property MainPID) changes=$(neighbours_bfd)
	box start_traffic
	run ! box install_package ./901.deb
	[[ $output == *"fulmar.service goes on with the old version"* ]]
	box property_is MainPID "$pid"
	run ! box runs_the_installed_binary
	box install_package ./900.deb
	box runs_the_installed_binary
	box traffic_was_whole
	box never_flapped a "$changes"
}

@test "an agent that is killed or hangs is replaced, and no packet is lost" {
	changes=$(neighbours_bfd)
	box start_traffic
	for signal in KILL STOP; do
		pid=$(box property MainPID)
		box kill -$signal "$pid"
		box eventually was_replaced "$pid"
	done
	box traffic_was_whole
	box never_flapped a "$changes"
	box sh -c 'journalctl --unit fulmar | grep "Watchdog timeout"'
}

@test "the afxdp and socket engines run in the sandbox" {
	for engine in afxdp socket xdp; do
		box systemctl stop fulmar
		box fulmar detach
		box override fulmar "Environment=\"OPTIONS=--engine $engine\""
		box systemctl start fulmar
		box status_is ".engine == \"$engine\""
		box forwards
	done
}

@test "further agents run beside it: two gateways, and a guard with a DNS proxy on port 53" {
	box build_sites
	box configure_dns
	box systemctl enable --now fulmar@{office,branch,dns}
	box eventually status_is '.gateway.peers[0].state == "reserved"' sites/office/fulmar
	box eventually ping -c 1 -I 192.168.10.1 192.168.20.1
	box status_is 'has("guard") and has("dns")' dns
	[[ $(box program_on outside) != null ]]
	box systemctl reload fulmar@{office,dns}

	# They share /run/fulmar, which must outlast each.
	box systemctl restart fulmar@branch
	box forwards
}

@test "removing it ends the forwarding, and a purge leaves only the admin's files" {
	box apt-get remove --yes --quiet fulmar
	for device in int0 ext1 ext2 wan outside; do
		[[ $(box program_on $device) == null && -z $(box tc filter show dev $device egress) ]]
	done
	box ip -netns branch -json link show dev wan | holds /dev/stdin '.[0].xdp == null'
	run -0 box systemctl list-units --state active --plain --no-legend 'fulmar*'
	[[ -z $output ]]
	box test -d /var/lib/fulmar
	run ! box delivers alice bob
	[[ $output != *"not found"* ]]

	box touch /usr/local/bin/fulmar
	box /var/lib/dpkg/info/fulmar.postrm purge
	box test -d /var/lib/fulmar
	box rm /usr/local/bin/fulmar
	box apt-get purge --yes --quiet fulmar
	run -0 box find /etc /usr /var/lib /run /sys/fs/bpf -maxdepth 5 \( -path /run/systemd -o -path /run/lab \) -prune -o -iname '*fulmar*' -print -prune
	[[ $output == /etc/fulmar ]]
	box test -s /etc/fulmar/keys/master0.key
}
