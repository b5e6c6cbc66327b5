#!/usr/bin/env bats
# What can be known of vagrant/ without a guest. tests/vms/ boots them.
# shellcheck disable=SC2016

bats_require_minimum_version 1.5.0
source "$BATS_TEST_DIRNAME/helpers.bash"

setup() {
	lab_setup
	cp --recursive "$tests/../vagrant" .
	rm -rf vagrant/.vagrant
	export VAGRANT_CWD=$scratch/vagrant VAGRANT_HOME=$scratch/home VAGRANT_CHECKPOINT_DISABLE=1
	# libvirt's mock of a hypervisor, which lives inside the process.
	export VAGRANT_DEFAULT_PROVIDER=libvirt LIBVIRT_DEFAULT_URI=test:///default
	unset FULMAR_DEB FULMAR_BOX
}

teardown() { lab_teardown; }

needs_vagrant() { [[ $(gem list --exact vagrant-libvirt 2>/dev/null) == *libvirt* ]] || skip "Debian's vagrant-libvirt is not installed"; }

@test "machines.json is what the network file gives, and that file also runs as namespaces" {
	fulmar lab machines vagrant/network.toml | diff vagrant/machines.json -
	holds vagrant/machines.json '[.machines[].nics[]] | (map(.mac) | unique | length) == length
		and (map(select(.rate_bps)) | group_by(.network) | map(map(select(.queue)) | length)) == [1, 1]'

	fulmar lab up vagrant/network.toml --json >lab.json
	holds lab.json '[.nodes[] | [.name, .ip + "/24"]] == [$list[0].machines[] | [.name, .nics[1].address]]' \
		--slurpfile list vagrant/machines.json
	serve bob
	delivers alice bob
}

@test "an export gives each guest its own secrets and no others, and never replaces one" {
	sed -i '/^ledger = /a key_servers = true' vagrant/network.toml
	fulmar lab export vagrant/network.toml --out guests
	[[ $(cd guests && find . -name '*.key' -o -name '*.keystore' | cut -d / -f 2,3 | sort -u | xargs) == "$(xargs <<-'FILES'
		alice/alice.keystore bob/bob.keystore bob/market mallory/mallory.keystore
		office/crypto office/keys office/office.keystore site/crypto site/keys site/site.keystore
		transit/crypto transit/keys transit/transit.keystore
	FILES
	)" ]]
	[[ -z $(find guests -type d -perm /077) ]]
	run -1 cmp --silent guests/{office,site}/keys/master0.key
	# A guest has only its own folder.
	mkdir elsewhere && mv guests/alice guests/office elsewhere
	for guest in alice office; do fulmar check --config elsewhere/$guest/fulmar.toml; done

	run -2 fulmar lab export vagrant/network.toml --out guests
	[[ $output == *"guests exists"* ]]
	echo 'bursts = "1s"' >>vagrant/network.toml
	run -2 fulmar lab export vagrant/network.toml --out other
	[[ $output == *"settings or rules for office are wrong"*bursts* && ! -e other ]]
}

@test "vagrant validate passes, and a wrong package or list of machines is named" {
	needs_vagrant
	vagrant validate

	FULMAR_DEB=missing.deb run -1 vagrant validate
	[[ $output == *"missing.deb, which is no file"* ]]
	echo '{"version": 2}' >vagrant/machines.json
	run -1 vagrant validate
	[[ $output == *"fulmar lab machines"* ]]
}

@test "both providers accept their settings on amd64 and arm64, and never run more than 4 GB of guests" {
	needs_vagrant
	ruby "$tests/vms/settings.rb" >amd64.json
	mkdir -p vagrant/.vagrant/fulmar && touch vagrant/.vagrant/fulmar/fulmar.deb
	ARM=1 ruby "$tests/vms/settings.rb" >arm64.json

	for file in amd64.json arm64.json; do
		holds $file 'length == 2 and all(.[]; all(.errors == []) and .[-1].name == "bob"
			and ([.[0].memory, (.[1:] | map(.memory) | add)] | all(. > 0 and . * 1048576 <= 4e9))
			and ([.[].nics[].mac] | sort) == ([$list[0].machines[].nics[].mac] | sort | map(gsub(":"; ""))))' \
			--slurpfile list vagrant/machines.json
	done
	holds amd64.json '.virtualbox[0].box != .libvirt[0].box and .libvirt[0].machine_type == null'
	holds arm64.json '.libvirt[0].machine_type == "virt"'
	holds amd64.json '[.virtualbox[] | .name + " " + (.commands[] | scan("nicpromisc."))]
		== ["transit nicpromisc4", "transit nicpromisc5"]'
	# The builder starts only while there is no package.
	holds amd64.json '.libvirt[0].autostart'
	holds arm64.json '.libvirt[0].autostart | not'
}

@test "a demo across guests fails unless the flood was real and only the reservation helped" {
	shortfall() {
		jq --null-input --raw-output -L vagrant/guest --argjson link 1 "include \"demo\"; {unreserved: {load: $1, loss: $2},
			reserved: {load: $1, sent: 100, received: $3, loss: (1 - $3 / 100)}} | shortfall"
	}
	[[ $(shortfall 4 0.7 100) == null ]]
	[[ $(shortfall 2 0.7 100) == *"only 2 times"* ]]
	[[ $(shortfall 4 0.01 100) == *"lost only 1%" ]]
	[[ $(shortfall 4 0.7 99) == *"99 of 100"* ]]
}
