#!/usr/bin/env bats
# fulmar init: what it writes, what it keeps, and what it refuses. The network is that of docs/two-sites.md.
# shellcheck disable=SC2154

bats_require_minimum_version 1.5.0
load helpers
load two-sites

setup() { sites_setup; }
teardown() { sites_teardown; }

init() { fulmar init network.toml --out bundles "$@"; }

# Every name, mode and content.
snapshot() { find "$1" -printf '%p %m\n' -type f -exec sha256sum {} + | sort; }

# refuses PATTERN SED-SCRIPT: with that edit, init exits with 2, says so, and changes nothing.
refuses() {
	local before
	before=$(snapshot bundles)
	sed "$2" network.toml >edited.toml
	run -2 fulmar init edited.toml --out bundles
	# shellcheck disable=SC2053
	[[ $output == *$1* ]] || fail "not $1: $output" || return
	diff <(echo "$before") <(snapshot bundles)
}

# Moves the branch's gateway on to a host of its own.
separate_gateway() {
	sed -i -e '/^\[as.branch/a hosts = ["gw"]\naddresses = { branch = "10.2.0.1", gw = "10.2.0.2" }' \
		-e 's/gateway.branch/gateway.gw/; s/"branch"]/"gw"]/' network.toml
}

one_router=(--router --isd-as 1-ff00:0:1 --out router
	--link 'interface=1,type=child,isd_as=1-ff00:0:2,local=192.0.2.1,remote=192.0.2.2,rate=10mbit')

@test "each host gets a private bundle that works from any folder, and no key is printed" {
	umask 000
	run -0 init
	[[ $output == *"office "*"router, gateway "*"bundles/office "*"office to branch "*"1 Mbit/s in 200 B packets"* ]]
	[[ $output != *"$(cat bundles/office/keys/master0.key)"* ]]
	[[ ! $(find bundles -perm /077) ]]
	mv bundles/office elsewhere
	rm -r bundles
	fulmar check --config elsewhere/fulmar.toml --json >check.json
	holds check.json '.ok and .config.hummingbird.secret_period == "1h"'
}

@test "a host has only the files and keys that its roles need" {
	separate_gateway
	cat >>network.toml <<-'EOF'
		[as.aside]
		isd_as = "1-ff00:0:3"
		[[link]]
		from = "office#2"
		to = "aside#1"
		type = "child"
		addresses = ["192.0.2.5", "192.0.2.6"]
	EOF
	init
	[[ $(cd bundles && echo gw/* aside/*) == "gw/fulmar.toml gw/network.json aside/fulmar.toml aside/keys aside/topology.json" ]]
	[[ ! -e bundles/branch/network.json ]]
	holds bundles/gw/network.json '[.ases[].isd_as] == ["1-ff00:0:1", "1-ff00:0:2"]'
}

@test "after an edit it keeps the keys, the ResIDs and your own files, and says which bundles changed" {
	init --json >first.json
	keys=$(cat bundles/{office,branch}/keys/*)
	echo mine >bundles/office/notes
	init --json | holds /dev/stdin 'all(.bundles[]; .changed | not)'

	sed -i 's/"office", "branch"/"branch", "office"/; /^\[gateway.office/a addresses = ["192.168.10.1"]' network.toml
	init --json >second.json
	holds second.json '[.bundles[] | select(.changed).host] | index("office")'
	# shellcheck disable=SC2016
	holds second.json '(.reservations | sort) == ($first[0].reservations | sort)' --slurpfile first first.json
	[[ $(cat bundles/{office,branch}/keys/*) == "$keys" && -e bundles/office/notes ]]

	sed -i 's/branch/shop/g' network.toml
	init
	[[ $(cat bundles/{office,shop}/keys/*) == "$keys" && ! -e bundles/branch ]]

	rm -r bundles/_state/1-ff00_0_*
	init
	run ! grep -F "$keys" bundles/{office,shop}/keys/*
}

@test "each mistake gets a named refusal, and changes nothing" {
	init
	refuses "gateway office: its prefix 192.168.10.0/24 overlaps 192.168.0.0/16 of gateway branch" 's|168.20.0/24|168.0.0/16|'
	refuses "reservation between office and branch: it is too large*interface 1 has 8 Mbit/s left" 's/"1mbit"/"5mbit"/'
	refuses "has no \`rate\`" '/^rate/d'
	refuses 'link from "office#1" to "branch#1": give its two ends' '/^addresses/d'
	refuses "rules for branch are wrong*reserve*prot" 's/protocol/protokol/'
	refuses "links.1.queue" '/^rate/a settings.queue = "1h"'
	refuses "192.0.2.0/24 contains 192.0.2." 's|192.168.20.0|192.0.2.0|'
	sed -i 's/"version": 1/"version": 7/' bundles/_state/init.json
	run -1 init
	[[ $output == *"init.json"*"version 7"* ]]
}

@test "a first run that fails leaves nothing, and one into a stranger's folder replaces nothing" {
	sed 's/protocol/protokol/' network.toml >edited.toml
	run -2 fulmar init edited.toml --out bundles
	[[ ! -e bundles ]]
	mkdir -p bundles/office/keys
	echo precious >bundles/office/keys/master0.key
	refuses "bundles/office exists" ''
}

@test "fulmar grant leaves the standing reservations their bandwidth and ResIDs" {
	sed -i "/^version/a settings.agent.state_dir = \"$scratch/state\"" network.toml
	init --json >init.json
	grant=(fulmar grant --config bundles/office/fulmar.toml --ingress 0 --egress 1 --duration 1m --out res.json --json)
	run -1 "${grant[@]}" --bandwidth 7mbit
	[[ $output == *"interface 1 has "[56].*" Mbit/s left as egress"*"of 8 Mbit/s"* ]]
	"${grant[@]}" --bandwidth 5mbit >granted.json
	holds init.json "all(.reservations[]; .res_id != $(jq .res_id granted.json))"
}

@test "a gateway's bundle on the wrong host is refused as such" {
	separate_gateway
	init
	power_on stranger
	run -1 at stranger timeout 20 fulmar run --config bundles/gw/fulmar.toml
	[[ $output == *10.2.0.2*"wrong host"* || $output == *10.2.0.2*"another host"* ]]
}

@test "two routers made from flags bring their link up" {
	fulmar init "${one_router[@]}"
	fulmar init --router --isd-as 1-ff00:0:2 --out neighbour \
		--link interface=7,type=parent,isd_as=1-ff00:0:1,local=192.0.2.2,remote=192.0.2.1
	build_sites
	at office cp -a router/. /etc/fulmar
	at branch cp -a neighbour/. /etc/fulmar
	start_fulmar office
	start_fulmar branch
	eventually box_is office 'any(.links[]; .interface == 1 and .bfd == "up" and .rate != null)'
}

@test "one router's files are replaced only when asked, and its keys never" {
	fulmar init "${one_router[@]}"
	before=$(snapshot router) key=$(cat router/keys/master0.key)
	run -2 fulmar init "${one_router[@]}" --id other
	[[ $output == *"fulmar.toml exists"*--force* ]]
	run -2 fulmar init "${one_router[@]}" --force --link interface=2,type=peer,isd_as=1-3,local=192.0.2.5,remote=::1
	[[ $output == *"do not make a router"* ]]
	run -2 fulmar init "${one_router[@]}" --force --link interface=2
	[[ $output == *"missing field"* && $(snapshot router) == "$before" ]]
	run -2 fulmar init --router --out router
	[[ $output == *--isd-as*--link* ]]

	fulmar init "${one_router[@]}" --id other --force
	fulmar check --config router/fulmar.toml --json | holds /dev/stdin '.id == "other"'
	[[ $(cat router/keys/master0.key) == "$key" ]]
}

@test "a lab's market is left out, and init says so" {
	run -0 init
	[[ $output != *"leave out"* ]]
	before=$(snapshot bundles)
	printf '\n[market]\nledger = "office"\n' >>network.toml
	run -0 init
	[[ $output == *"leave out [market]"* ]]
	diff <(echo "$before") <(snapshot bundles)
}
