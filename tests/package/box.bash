# What runs in the guest of systemd.bats. Its own network namespace is the router `core`, and a lab is the rest:
#
#   alice -- a -- core -- b -- bob
# shellcheck shell=bash disable=SC2034,SC2154
# shellcheck source=tests/helpers.bash
source /root/tests/helpers.bash

[[ $(</proc/sys/kernel/hostname) == box && -e /dev/virtio-ports/door ]] || { echo "this is not the test's guest" >&2 && exit 1; }
export FULMAR_LAB=/run/lab DEBIAN_FRONTEND=noninteractive PATH=$PATH:/opt
cd /root || exit

# As in helpers.bash, but it asks seldom: a guest that polls is never idle, and only idle time is cheap to emulate.
eventually() {
	local deadline=$((SECONDS + 180))
	until "$@" >/dev/null 2>&1; do
		((SECONDS < deadline)) || { "$@" && return || fail "still not true after 180 s: $*" || return; }
		sleep 2
	done
}

install_package() { apt-get install --yes --quiet --allow-downgrades -o Dpkg::Use-Pty=0 "$@"; }

# repack VERSION [PROGRAM]: makes VERSION.deb from fulmar.deb, with that in place of the binary.
repack() {
	dpkg-deb --raw-extract fulmar.deb repacked
	sed -i "s/^Version: .*/Version: $1/" repacked/DEBIAN/control
	[[ ! ${2:-} ]] || install "$2" repacked/usr/bin/fulmar
	dpkg-deb -Znone --build repacked "$1.deb"
	rm -r repacked
}

# repack_failing VERSION PATTERN: a version that fails if its arguments match.
repack_failing() {
	cat >failing <<-END
		#!/bin/sh
		case "\$* " in $2) echo "this version is broken" >&2 && exit 1 ;; esac
		exec /opt/fulmar "\$@"
	END
	repack "$1" failing
}

# Gives /etc/fulmar the files of the lab's `core`, with every place at its default.
build_network() {
	# For the lab, while the package is broken or gone.
	cp /usr/bin/fulmar /opt/
	# An emulated CPU stalls for longer than BFD's usual 600 ms.
	sed '/^\[settings\]/a router.bfd.detect_mult = 50' tests/networks/line.toml >network.toml
	fulmar lab up network.toml
	fulmar lab stop core
	on core fulmar detach --config "$(fulmar lab config core)"
	cp -a "$(as_dir core)"/{topology.json,keys} /etc/fulmar/
	grep -Ev '^(config_dir|state_dir|runtime_dir|pin_dir) ' "$(fulmar lab config core)" >/etc/fulmar/fulmar.toml
	systemd-run --unit bob --setenv FULMAR_LAB fulmar lab exec bob fulmar perf server --time 1h \
		--listen "$(fulmar lab address bob --port $perf_port)"
}

# Moves the devices of the lab's `core` here.
plug_in() {
	local device address
	for device in int0 ext1 ext2; do
		address=$(on core ip -json -4 address show dev $device | jq -r '.[0].addr_info[0] | "\(.local)/\(.prefixlen)"')
		on core ip link set $device netns 1
		ip address add "$address" dev $device
		ip link set $device up
	done
}

property() { systemctl show --value --property "$1" "${2:-fulmar}"; }

property_is() { [[ $(property "$1" "${3:-}") == "$2" ]]; }

was_replaced() { property_is ActiveState active && ! property_is MainPID "$1"; }

runs_the_installed_binary() { [[ /proc/$(property MainPID)/exe -ef /usr/bin/fulmar ]]; }

# status_is CONDITION [NAME]
status_is() { fulmar status --json --config "/etc/fulmar/${2:-fulmar}.toml" | holds /dev/stdin "$1"; }

forwards() { eventually status_is 'all(.links[]; .up)' && eventually links_are_up a b && eventually delivers alice bob; }

# The id of the XDP program on a device, or null.
program_on() { ip -json link show dev "$1" | jq '.[0].xdp.prog.id'; }

# override UNIT LINE...: as `systemctl edit` would.
override() {
	printf '%s\n' '[Service]' "${@:2}" | install -D -m 644 /dev/stdin "/run/systemd/system/$1.service.d/test.conf"
	systemctl daemon-reload
}

# Flows from alice to bob that overlap, until `end_traffic` or for half an hour.
relay() {
	client_command alice bob --rate 100kbit --size 200 --time 15s
	for _ in {1..180}; do
		[[ -e traffic.on ]] || break
		{ "${client[@]}" || echo '{"failed": true}'; } &
		sleep 10
	done >traffic.jsonl
	[[ ! -e traffic.on ]] || echo '{"failed": true}' >>traffic.jsonl
	wait
}

start_traffic() {
	[[ ! -e traffic.on ]] || end_traffic
	touch traffic.on
	systemd-run --quiet --collect --unit traffic bash -c 'source /root/tests/package/box.bash && relay'
	packets_reach bob
}

# Prints the sums.
end_traffic() {
	rm traffic.on
	eventually property_is ActiveState inactive traffic
	jq --slurp --compact-output '{sent: map(.sent) | add, received: map(.received) | add, failed: any(.failed)}' traffic.jsonl
}

traffic_was_whole() {
	packets_reach bob
	end_traffic | tee traffic.json
	holds traffic.json '(.failed | not) and .sent > 0 and .received == .sent'
}

# Two gateways as in the guide: `office` here, and `branch` in a namespace. Each has a router too.
build_sites() {
	ip netns add branch
	ip link add wan up type veth peer wan netns branch
	ip address add 192.0.2.1/30 dev wan
	ip address add 192.168.10.1/32 dev lo
	printf '%s\n' 'link set lo up' 'link set wan up' 'address add 192.0.2.2/30 dev wan' 'address add 192.168.20.1/32 dev lo' |
		ip -netns branch -batch -
	fulmar init sites.toml --out /etc/fulmar/sites
	override fulmar@office Environment=FULMAR_CONFIG=/etc/fulmar/sites/office/fulmar.toml
	override fulmar@branch Environment=FULMAR_CONFIG=/etc/fulmar/sites/branch/fulmar.toml NetworkNamespacePath=/run/netns/branch
}

# A guard and a DNS proxy on port 53, as /etc/fulmar/dns.toml.
configure_dns() {
	ip link add outside up type veth peer world
	ip address add 198.51.100.2/24 dev outside
	cat >/etc/fulmar/dns.toml <<-END
		[keys]
		as = 64496
		master = "keys/master0.key"
		[[dns.verify]]
		listen = "198.51.100.2:53"
		name_server = "127.0.0.1:5353"
		[guard.services.dns]
		listen = ["198.51.100.2:53"]
	END
}

# Prints which of these a process with the agent's mounts can write in.
writable() {
	local folder
	for folder; do
		if nsenter --mount --target "$(property MainPID)" test -w "$folder"; then echo "$folder"; fi
	done
}

as_nobody() { setpriv --reuid nobody --regid nogroup --clear-groups "$@"; }
