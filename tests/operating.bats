#!/usr/bin/env bats
# The commands of the pages on operating a router, run from their own text on one machine.
# shellcheck disable=SC2154,SC2034

bats_require_minimum_version 1.5.0
load helpers
load two-sites
load guides
load lifecycle

# The router of docs/lab.md, started as docs/install.md says.
setup() {
	guide_setup lab.md
	default_place=router
	for machine in router peer; do power_on $machine; done
	reachable router
	for n in 0 1 2 3; do
		cable router eth$n peer eth$n
		at peer ethtool --features eth$n gro on
	done
	at peer ip address add 192.0.2.1/24 dev eth1
	at router sh -ec 'ip address add 10.0.0.1/24 dev eth0; ip address add 192.0.2.2/24 dev eth1
		mount -n -t tmpfs none /usr/share/doc; mount -n -t tmpfs none /var/backups'
	at router install -D --target-directory /usr/share/doc/fulmar/examples "$tests/../packaging/fulmar.toml"
	mkdir build && cp "$(command -v fulmar)" build/
	PATH=/usr/local/bin:$PATH

	follow "Real machines"
	guide=$tests/../docs/install.md follow_page
}

teardown() { sites_teardown; }

has_program() { at router ip -json link show eth1 | holds /dev/stdin '.[0].xdp'; }

@test "checking a machine" {
	at peer fulmar init --router --isd-as 1-ff00:0:110 --internal 192.0.2.1 --out /etc/fulmar \
		--link interface=1,type=child,isd_as=1-ff00:0:111,local=192.0.2.1,remote=192.0.2.2
	at peer systemctl enable --now fulmar 3>&-
	eventually box_is router 'all(.links[]; .up)'
	guide=$tests/../docs/doctor.md run -0 follow_page
	says "eth2: XDP would run in the driver"
}

@test "watching a router" {
	start_at peer peer.log sh -c 'while sleep 0.05; do echo junk; done | socat -u - UDP-SENDTO:192.0.2.2:50000,sourceport=50000'
	disown
	guide=$tests/../docs/watching.md run -0 follow_page
	says "eth1"$'\t'"verdict=drop"
	[[ $(tshark -r br.pcapng) ]]
}

@test "backing up and restoring" {
	guide=$tests/../docs/runbook.md
	follow "Backing up"
	at router sh -ec 'mv /var/backups/fulmar-* /var/backups/fulmar-2030-01-31-0300; mv /etc/fulmar/keys /etc/lost'
	follow Restoring
	at router diff -r /etc/fulmar/keys /etc/lost
	at router fulmar status
	followed_it_all
}

@test "upgrading, detaching and pinning another program" {
	guide=$tests/../docs/upgrading.md
	run -0 follow Upgrading
	says 'upgraded router "br1"'
	has_program
	follow Detaching
	run ! has_program
	compile_foreign xdp.frags 1 && mv foreign.o firewall.bpf.o
	follow Beside
	at router test -e /sys/fs/bpf/firewall
	followed_it_all
}
