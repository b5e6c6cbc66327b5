# Upstream SCION's routers, services and tools, in a lab or on addresses of the test's own. Needs helpers.bash.
# shellcheck shell=bash

# Sets $upstream to the folder with these programs. The first call on a machine builds them, which takes minutes.
need_upstream() { upstream=$("$(dirname "${BASH_SOURCE[0]}")/../scripts/upstream-build" "$@"); }

# endpoint IP PORT
endpoint() { if [[ $1 == *:* ]]; then echo "[$1]:$2"; else echo "$1:$2"; fi; }

# use_upstream ROUTER...: puts upstream's router in the place of these, and waits until their links are up.
use_upstream() {
	local router
	need_upstream router
	for router; do
		fulmar lab stop "$router"
		on "$router" fulmar detach --config "$(fulmar lab config "$router")"
		cat >"$router.upstream.toml" <<-END
			general = { id = "$router", config_dir = "$(as_dir "$router")" }
			metrics.prometheus = "127.0.0.1:30442"
		END
		# On a busy machine it would be late with BFD, or lose packets, through no fault of its neighbour.
		background "$router" "$router.upstream.log" nice -n -10 "$upstream/router" --config "$router.upstream.toml"
	done
	for router; do eventually upstream_links_are "$router" 1; done
}

# upstream_metric ROUTER PATTERN: prints, as a JSON list, the values of the metrics router_PATTERN, which must exist.
upstream_metric() {
	on "$1" curl --silent --show-error --noproxy '*' --max-time 5 http://127.0.0.1:30442/metrics |
		sed -En "s/^router_($2)\{.* //p" | jq --slurp --compact-output --exit-status 'select(length > 0)'
}

# upstream_links_are ROUTER 0|1: all its links to neighbours and siblings are down, or up.
upstream_links_are() { upstream_metric "$1" 'interface_up|sibling_reachable' | holds /dev/stdin "unique == [$2]"; }

# upstream_bfd_changes ROUTER...: how often each of their sessions has changed state.
upstream_bfd_changes() {
	local router
	for router; do upstream_metric "$router" 'bfd_(sibling_)?state_changes_total' || return; done
}

control_port=30252
daemon_port=30255

# certify DIR...: makes TRCs and certificates for the ASes whose topology.json is in these folders. The first core AS of
# an ISD issues for the others.
certify() {
	local dir as
	need_upstream scion-pki
	# JSON is YAML too.
	cat "${@/%//topology.json}" | jq --slurp '
		def isd: .isd_as | split("-")[0];
		def is_core: .attributes == ["core"];
		map(select(is_core)) as $cores
		| {ASes: INDEX(.isd_as) | map_values(isd as $isd |
			if is_core then {core: true, voting: true, authoritative: true, issuing: true}
			else {cert_issuer: first($cores[] | select(isd == $isd).isd_as)} end)}' >pki.topo
	"$upstream/scion-pki" testcrypto --topo pki.topo --out pki >pki.log
	for dir; do
		as=$(jq --raw-output '.isd_as | split("-")[1] | gsub(":"; "_")' "$dir/topology.json")
		cp -r "pki/AS$as/crypto" "$dir"
		install -D -t "$dir/certs" pki/trcs/*.trc
	done
}

# The jq filter that enters the control service at $address into a topology.
# shellcheck disable=SC2016 # The variable is jq's.
with_control_service='.control_service.cs.addr = $address | .discovery_service = .control_service'

# run_services DIR IP NODE: starts the control service, daemon and dispatcher of the certified AS in DIR, on one address
# of a lab's node. Their logs are DIR/PROGRAM.log. The dispatcher is only there to answer pings. With
# $with_drkey set they give DRKeys, and SCMP's secret value to that address.
run_services() {
	local dir=$1 program
	need_upstream control daemon dispatcher scion
	cat >"$dir/control.toml" <<-END
		general = { id = "cs", config_dir = "$dir" }
		trust_db.connection = "$dir/control.trust.db"
		beacon_db.connection = "$dir/control.beacon.db"
		path_db.connection = "$dir/control.path.db"
		beaconing = { origination_interval = "1s", propagation_interval = "1s", registration_interval = "1s", epic = true }
	END
	cat >"$dir/daemon.toml" <<-END
		general = { id = "sd", config_dir = "$dir" }
		sd.address = "$(endpoint "$2" $daemon_port)"
		trust_db.connection = "$dir/daemon.trust.db"
		path_db.connection = "$dir/daemon.path.db"
	END
	if [[ ${with_drkey:-} ]]; then
		cat >>"$dir/control.toml" <<-END
			drkey.level1_db.connection = "$dir/control.level1.db"
			drkey.secret_value_db.connection = "$dir/control.secret.db"
			drkey.delegation.scmp = ["$2"]
		END
		echo "drkey_level2_db.connection = \"$dir/daemon.level2.db\"" >>"$dir/daemon.toml"
	fi
	echo "dispatcher = { id = \"dispatcher\", underlay_addr = \"$2\" }" >"$dir/dispatcher.toml"
	for program in control daemon dispatcher; do
		background "$3" "$dir/$program.log" "$upstream/$program" --config "$dir/$program.toml"
	done
}

# start_services: runs them in every AS of the lab, on its first host or else its first router, and tells the routers by
# a reload. So call it before use_upstream.
start_services() {
	local lab sites site node ip routers router
	lab=$(fulmar lab show --json)
	mapfile -t sites < <(jq --raw-output '.nodes | group_by(.as)[] | map(select(.engine)) as $routers
		| (. - $routers + $routers)[0] | "\(.name) \(.ip) \($routers | map(.name) | join(" "))"' <<<"$lab")
	certify "$FULMAR_LAB"/as/*
	for site in "${sites[@]}"; do
		read -r node ip routers <<<"$site"
		edit_topology "${routers%% *}" "$with_control_service" --arg address "$(endpoint "$ip" $control_port)"
		for router in $routers; do fulmar lab reload "$router"; done
		run_services "$(as_dir "$router")" "$ip" "$node"
	done
}

# daemon_address NODE: where the daemon on that node listens.
daemon_address() { endpoint "$(fulmar lab address "$1")" $daemon_port; }

# scion_address NODE: as upstream's tools write it.
scion_address() { fulmar lab show --json | jq --raw-output --arg name "$1" '.nodes[] | select(.name == $name) | "\(.isd_as),\(.ip)"'; }

# scion NODE SUBCOMMAND [ARGUMENT]...: runs upstream's tool on a node that has a daemon. $local_ip replaces its address.
scion() {
	local ip=${local_ip:-$(fulmar lab address "$1")}
	on "$1" timeout 20 "$upstream/scion" "$2" --sciond "$(endpoint "$ip" $daemon_port)" --local "$ip" "${@:3}"
}

# has_live_path NODE ADDRESS: its daemon knows a path to that address's AS, and a probe along it comes back.
has_live_path() {
	scion "$1" showpaths --refresh --timeout 2s --format json "${2%,*}" | holds /dev/stdin 'any(.paths[]; .status == "alive")'
}

# await_path NODE ADDRESS: a beacon takes a second or more for each link, and longer after a failed attempt.
await_path() { patience=60 eventually has_live_path "$@"; }
