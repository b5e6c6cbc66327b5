#!/usr/bin/env bats
# The crates depend on each other in one direction, and the protocols stay out of I/O.

bats_require_minimum_version 1.5.0

# A crate may use only those of lower layers. So the systems cannot use each other, and endhost has no BPF and no Sui.
layers=(wire keys "endhost dataplane chain" "router hummingbird piskes signet glwp spon" "lab gateway ledger" fulmar fuzz)

setup() { cd "$BATS_TEST_DIRNAME/../agent" || return; }

layer_of() {
	local at
	for at in "${!layers[@]}"; do [[ " ${layers[at]} " != *" $1 "* ]] || { echo "$at" && return; }; done
	echo "$1 is in no layer" >&2
	return 1
}

# points_down CRATE <MANIFEST: its tests may use any crate.
points_down() {
	local own used theirs
	own=$(layer_of "$1") || return
	while read -r used; do
		theirs=$(layer_of "$used") || return
		((theirs < own)) || { echo "$1 may not use $used" && return 1; }
	done < <(awk '/^\[/ { is_dev = /dev-dependencies/ } !is_dev && sub(/^fulmar-/, "") { sub(/[. =].*/, ""); print }')
}

@test "each crate uses only those of lower layers" {
	for manifest in */Cargo.toml; do points_down "${manifest%/*}" <"$manifest"; done
	run -1 points_down glwp < <(sed '/^\[dependencies\]/a fulmar-piskes.workspace = true' glwp/Cargo.toml)
	[[ $output == "glwp may not use piskes" ]]
}

@test "the formats and the simulated protocols have no socket, file or clock" {
	outside='tokio|std::fs|UdpSocket|TcpStream|(SystemTime|Instant)::now'
	run -1 grep -rnE "$outside" wire/src router/src/bfd/session.rs glwp/src/node.rs spon/src/node spon/src/adapter/peering.rs
	grep -rqE "$outside" spon/src/relay
}
