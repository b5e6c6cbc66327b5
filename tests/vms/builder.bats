#!/usr/bin/env bats
# What takes only one guest. Emulated and offline, the builder cannot compile, so this machine does that part.

bats_require_minimum_version 1.5.0
source "$BATS_TEST_DIRNAME/guests.bash"

setup() {
	guests_setup
	cd "$VM_DIR" || return
}

teardown() { guests_teardown; }

@test "the guests' scripts refuse to run on any other machine, and before provisioning" {
	vm_start stranger
	vm_wait stranger
	refuse() {
		for script in "${@:3}"; do
			run -1 vm_run stranger "$1/$script" flood
			[[ $output == *"$2"* ]]
		done
	}
	vm_put stranger /opt/fulmar-lab "$VAGRANT_CWD"/guest/* "$VAGRANT_CWD/machines.json"
	vm_put stranger /srv "$VAGRANT_CWD/guest"
	refuse /opt/fulmar-lab "has changed nothing" adopt clock demo deploy nics provision

	vm_run stranger ip link add address 02:46:4c:00:00:00 type veth
	refuse /srv/guest "has changed nothing" adopt clock demo deploy nics provision
	refuse /opt/fulmar-lab "not provisioned yet" adopt clock demo deploy nics
}

@test "the builder gets a source tree that makes a package, hands the package back, and halts" {
	vm_start deb_builder
	vm_wait deb_builder
	# Stands in for make: it hands the tree to this test, and waits for the package.
	vm_run deb_builder mkfifo /run/tree /run/package
	vm_run deb_builder install /dev/stdin /usr/local/bin/make <<-'MAKE'
		#!/bin/sh -e
		[ "$*" = deb ]
		tar --create . >/run/tree
		mkdir build && cat /run/package >build/fulmar_1_all.deb
	MAKE
	vagrant provision deb_builder 3>&- &
	provisioning=$!

	mkdir .tree
	vm_run deb_builder timeout 5m cat /run/tree | tar --extract --directory .tree
	make --directory .tree --dry-run deb
	diff --recursive .tree/agent .checkout/agent
	package=$(.tree/scripts/deb "$(type -P fulmar)")
	vm_run deb_builder timeout 5m sh -c 'cat >/run/package' <"$package"

	wait "$provisioning"
	cmp "$package" "$VAGRANT_CWD/.vagrant/fulmar/fulmar.deb"
	[[ ! -e deb_builder ]]
}
