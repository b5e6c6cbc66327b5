#!/usr/bin/env bats
# The topologies and router configurations in upstream's module are read, and mean to us what they mean to upstream.

bats_require_minimum_version 1.5.0
load helpers

# sealed COMMAND...: without a network, and with the one host name that upstream's tutorial expects in /etc/hosts.
sealed() {
	# shellcheck disable=SC2016
	unshare --net --mount sh -c 'mount --bind "$0" /etc/hosts && exec "$@"' "$BATS_FILE_TMPDIR/hosts" "$@"
}

setup_file() {
	# shellcheck source=scripts/lib.bash
	source "$BATS_TEST_DIRNAME/../scripts/lib.bash"
	cd "$BATS_FILE_TMPDIR" || return
	echo "10.100.0.11 scion01" >hosts
	programs=$("$repo/scripts/upstream-build" router)
	go -C "$BATS_TEST_DIRNAME/upstream" build -buildvcs=false -o "$PWD/topologies" ./topologies
	module=$(go -C "$BATS_TEST_DIRNAME/upstream" list -m -f '{{.Dir}}' github.com/scionproto/scion)
	export module programs

	local files
	mapfile -t files < <({
		find "$module" -name 'topology*.json'
		grep --recursive --files-with-matches --include '*.json' '"border_routers"' "$module"
	} | sort -u)
	sealed ./topologies "${files[@]}" | jq --compact-output 'select(.refused | not)' >accepted
	jq --compact-output '{path, isd_as} + .routers[]' accepted >routers
}

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	mkdir keys
	for key in keys/master{0,1}.key; do head -c 16 /dev/urandom | base64 >"$key"; done
}

# Upstream's loader does not ask whether a router could run. These could not: no host can reach an internal address
# with port 0, and no link can share the internal address.
unusable='(.internal | endswith(":0")) or .internal == .interfaces[].local'

# routers CONDITION [false]: the routers that meet it, or that do not, a line each.
routers() { jq --compact-output "select(any($1; .) == ${2:-true})" "$BATS_FILE_TMPDIR/routers"; }

# check ROUTER: runs `fulmar check` for it, on the topology.json that is here.
check() {
	jq --raw-output '"general.id = \(.id | tojson)"' <<<"$1" >br.toml
	sealed fulmar check --config br.toml --json
}

use_topology_of() { install -m 644 "$(jq --raw-output .path <<<"$1")" topology.json; }

# agrees ROUTER: the check passes, and finds the AS, neighbours, link types and underlays that upstream found.
agrees() {
	check "$1" >ours.json || fail "refused: $1" || return
	# shellcheck disable=SC2016
	holds ours.json '
		def resolved: sub("^scion01:"; "10.100.0.11:") | sub("^:"; "0.0.0.0:") | sub("%[^]]*"; "");
		.isd_as == $theirs.isd_as and
		[.interfaces[] | select(.remote) | {interface, neighbour, link_to, local, remote}] ==
		($theirs.interfaces | sort_by(.interface) | map((.local, .remote) |= resolved))' --argjson theirs "$1"
}

@test "every router that could run has the links that upstream's loader gives it" {
	(($(wc -l <"$BATS_FILE_TMPDIR/accepted") >= 33))
	mapfile -t usable < <(routers "$unusable" false)
	((${#usable[@]} >= 60))
	for router in "${usable[@]}"; do
		use_topology_of "$router"
		agrees "$router"
	done
}

# with_usable_addresses FILE: gives each router an internal address of its own, and each link ports of its own.
with_usable_addresses() {
	jq 'reduce (.border_routers | keys | to_entries[]) as {key: $n, value: $id}
			(.; .border_routers[$id].internal_addr = "127.9.9.\($n + 1):30042")
		| .border_routers[].interfaces |= with_entries(.key as $id | .value.underlay[] |= sub(":0$"; ":\($id)"))' "$1"
}

@test "the others are refused by key, and are read once their addresses are usable" {
	mapfile -t others < <(routers "$unusable")
	((${#others[@]} > 0))
	for router in "${others[@]}"; do
		use_topology_of "$router"
		run -2 check "$router"
		[[ $output == *"border_routers."*".internal_addr: nothing can be sent to "*":0; "* ||
			$output == *"border_routers."*".underlay: another link of this router uses it"* ]]

		with_usable_addresses "$(jq --raw-output .path <<<"$router")" >topology.json
		agrees "$(sealed "$BATS_FILE_TMPDIR/topologies" topology.json |
			jq --argjson router "$router" '{isd_as} + .routers[] | select(.id == $router.id)')"
	done
}

# passes FILE: the check accepts a router's TOML, with nothing changed but its folder.
passes() {
	sed 's|^\( *config_dir = \).*|\1"."|' "$1" >br.toml
	jq --null-input --arg id "$(sed -n 's/^ *id = "\(.*\)"/\1/p' br.toml)" \
		'{isd_as: "1-ff00:0:110", border_routers: {($id): {internal_addr: "127.0.0.1:30042"}}}' >topology.json
	sealed fulmar check --config br.toml --json >ours.json || fail "refused: $1"
}

@test "upstream's sample configuration passes" {
	"$programs/router" sample config >sample.toml
	passes sample.toml
}

@test "the router configurations in upstream's module pass" {
	mapfile -t files < <(find "$module" -name 'br*.toml' -o -name 'router*.toml')
	((${#files[@]} >= 5))
	for file in "${files[@]}"; do passes "$file"; done
}
