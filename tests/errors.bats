#!/usr/bin/env bats
# A router that cannot start says why and what to do, shows no secret, and leaves the machine as it was.

bats_require_minimum_version 1.5.0
load helpers

secret=c2VjcmV0LW1hc3Rlci1rZXk=

# One router with two devices, in a namespace with no way out and with a BPF file system of its own.
setup() {
	scratch=$(mktemp -d /tmp/fulmar.XXXXXX)
	cd "$scratch" || return
	namespaces=() agent=''
	mkdir keys bpf
	mount -t bpf bpf bpf
	new_namespace
	echo $secret | tee keys/master0.key >keys/master1.key
	jq --null-input '{isd_as: "1-ff00:0:110", border_routers: {br: {internal_addr: "192.0.2.1:30042", interfaces: {"1": {
		isd_as: "1-ff00:0:111", link_to: "child", underlay: {local: "198.51.100.1:50000", remote: "198.51.100.2:50000"}}}}}}' \
		>topology.json
	cat >br.toml <<-'END'
		general.id = "br"
		xdp.pin_dir = "bpf/pins"
		agent.runtime_dir = "run"
		agent.state_dir = "state"
	END
}

teardown() {
	[[ -z $agent ]] || stop_agent KILL
	for namespace in "${namespaces[@]}"; do [[ ! -e /run/netns/$namespace ]] || ip netns delete "$namespace"; done
	cd / && umount "$scratch/bpf" && rm -rf "$scratch"
}

new_namespace() {
	namespace=fulmar-errors-$$-${#namespaces[@]}
	namespaces+=("$namespace")
	ip netns add "$namespace"
	for device in inner:192.0.2.1 outer:198.51.100.1; do
		ip -n "$namespace" link add "${device%:*}" up type veth peer "${device%:*}-peer"
		ip -n "$namespace" link set "${device%:*}-peer" up
		ip -n "$namespace" address add "${device#*:}/24" dev "${device%:*}"
	done
}

inside() { nsenter --net="/run/netns/$namespace" "$@"; }

# start_agent [CONFIG]
start_agent() {
	nsenter --net="/run/netns/$namespace" fulmar run --config "${1:-br.toml}" 2>agent.log 3>&- &
	agent=$!
	eventually inside fulmar status --config "${1:-br.toml}" || fail "$(<agent.log)"
}

# stop_agent [SIGNAL]
stop_agent() {
	kill "-${1:-TERM}" "$agent"
	wait "$agent" || [[ ${1-} == KILL ]]
	agent=''
}

attached() { ip -n "$namespace" -json link show | jq --raw-output '.[] | select(.xdp) | "\(.ifname) \(.xdp.prog.id)"'; }

footprint() { attached && find bpf -mindepth 2 | sort; }

# refused STATUS PATTERN COMMAND...: the command fails with a message that matches, and changes nothing.
refused() {
	local before
	before=$(footprint)
	run "-$1" --separate-stderr inside timeout 20 "${@:3}"
	# shellcheck disable=SC2053,SC2154 # a pattern; `run` sets stderr
	[[ -z $output && $stderr == *$2* && $stderr != *"${secret:0:12}"* && $stderr != *secret-master* ]] || fail "$stderr"
	[[ $(footprint) == "$before" ]] || fail "it left: $(footprint)"
}

# cannot_run PATTERN [WRAPPER]...: the files are valid, and the machine is at fault.
cannot_run() {
	inside fulmar check --config br.toml >/dev/null
	refused 1 "$1" "${@:2}" fulmar run --config br.toml
}

# bad_file FILE PATTERN COMMAND...: with the command's output in the file's place, `check` and `run` both refuse.
bad_file() {
	cp "$1" good
	"${@:3}" <good >"$1"
	for command in check run; do refused 2 "$1: $2" fulmar $command --config br.toml; done
	mv good "$1"
}

@test "check needs no privileges or devices, touches nothing and shows no key" {
	ip -n "$namespace" link delete outer
	run -0 inside setpriv --bounding-set -all fulmar check --config br.toml
	[[ $output == *"is valid: router br of 1-ff00:0:110"*198.51.100.2:50000* && $output != *"${secret:0:12}"* ]]
	fulmar check --config br.toml --json >report.json
	holds report.json '.ok and [.interfaces[].interface] == [0, 1] and .config.hummingbird.burst == "50ms"'
	run -1 grep "${secret:0:12}" report.json
	[[ ! -e run && ! -e bpf/pins ]]
}

@test "a bad TOML file is refused by its line and key" {
	bad_file br.toml "line 5: this is not TOML" sed "\$a [links"
	bad_file br.toml "line 5: links.1.rat: *expected one of \`rate\`" sed "\$a links.1.rat = '1mbit'"
	bad_file br.toml "line 5: links.1.rate: *like 100mbit" sed "\$a links.1.rate = 'fast'"
	bad_file br.toml "hummingbird.dscp is 64; it must be from 0 to 63" sed "\$a hummingbird.dscp = 64"
	bad_file br.toml "links.2: topology.json has no such interface; it has 0, 1" sed "\$a links.2.rate = '1mbit'"
	bad_file br.toml "general.id is missing; set it" sed 1d
	bad_file br.toml "line 1: this is not TOML" cat keys/master0.key
	bad_file br.toml "it is not UTF-8 text" iconv -t UTF-16
	refused 2 "/dev/zero: it is larger than the limit" fulmar run --config /dev/zero
	refused 2 "absent.toml: cannot read it" fulmar run --config absent.toml
}

@test "a bad topology is refused by its key" {
	bad_file topology.json "*EOF while parsing*line" head -n 5
	bad_file topology.json "border_routers: *set general.id to one of: other" sed 's/"br"/"other"/'
	bad_file topology.json "border_routers.br.interfaces.1.link_to: *core, parent, child or peer" sed s/child/uncle/
	bad_file topology.json "border_routers.br.interfaces.1.underlay.remote: *with a port" sed 's/2:50000/2/'
	bad_file topology.json "top level: " cat keys/master0.key
	bad_file topology.json "it is larger than the limit" head -c 5M /dev/zero
	rm topology.json
	refused 2 "topology.json: cannot read it" fulmar run --config br.toml
}

@test "a bad key file is refused with a way to make one, and never quoted" {
	for key in keys/master{0,1}.key; do
		bad_file "$key" "*not base64*/dev/urandom" sed 's/$/!/'
		bad_file "$key" "*has 9 bytes and needs at least 16*/dev/urandom" head -c 12
		bad_file "$key" "*has 0 bytes" true
		bad_file "$key" "it is larger than the limit" head -c 5K /dev/zero
	done
	rm keys/master0.key
	refused 2 "keys/master0.key: the master key is missing*/dev/urandom" fulmar run --config br.toml
}

@test "a missing capability is named, and the three that are named suffice" {
	for capability in bpf net_admin perfmon; do
		cannot_run "XDP needs CAP_${capability^^}, *AmbientCapabilities" setpriv --bounding-set "-sys_admin,-$capability"
	done
	refused 1 "CAP_BPF and CAP_NET_ADMIN and CAP_PERFMON" setpriv --bounding-set -all fulmar trace --engine xdp --verifier

	nsenter --net="/run/netns/$namespace" setpriv --bounding-set -all,+bpf,+net_admin,+perfmon \
		fulmar run --config br.toml 3>&- &
	agent=$!
	eventually inside fulmar status --config br.toml
}

@test "a busy device is named, its program stays, and the other device gets none" {
	fulmar object >other.o
	# shellcheck disable=SC2154 # helpers.bash sets it.
	inside "${own_bpffs[@]}" ip link set outer xdp obj other.o sec xdp.frags
	read -r _ program < <(attached)
	cannot_run "outer already runs the XDP program with id $program*bpftool prog show id $program"
}

@test "a device that refuses native mode is named, and auto falls back and says so" {
	ip -n "$namespace" link delete outer
	ip -n "$namespace" link add outer up type bridge
	ip -n "$namespace" address add 198.51.100.1/24 dev outer
	cp br.toml auto.toml
	echo 'xdp.mode = "native"' >>br.toml
	cannot_run 'outer refuses the program in native mode*xdp.mode = "generic"'

	start_agent auto.toml
	inside fulmar status --config auto.toml --json | holds /dev/stdin '[.devices[].mode] == ["generic", "generic"]'
	grep -q 'generic mode.*outer refuses' agent.log
}

@test "an address that no device has is named with its link" {
	ip -n "$namespace" address flush outer
	cannot_run "no device has 198.51.100.1, the local address of interface 1*ip address add"
}

@test "a port in use is named" {
	ip -n "$namespace" link set lo up
	nsenter --net="/run/netns/$namespace" fulmar perf server --listen 1-ff00:0:110,198.51.100.1:50000 --time 60s &>/dev/null 3>&- &
	agent=$!
	eventually inside sh -c 'ss -Hul | grep -q :50000'
	cannot_run "cannot listen on 198.51.100.1:50000*ss -ulpn"
}

@test "folders that cannot serve are named with their key" {
	sed -i 's|bpf/pins|plain/pins|' br.toml
	cannot_run "plain/pins is not on a BPF file system*xdp.pin_dir"
	[[ ! -e plain ]]
	sed -i 's|"run"|"topology.json/run"|' br.toml
	cannot_run "topology.json/run (agent.runtime_dir)"
}

@test "a second agent and detach are refused while the first runs" {
	refused 1 'router "br" is not running' fulmar status --config br.toml
	refused 1 'start it with' fulmar upgrade --config br.toml
	start_agent
	cannot_run 'router "br" is running here; stop it first'
	refused 1 'router "br" is running here; stop it first' fulmar detach --config br.toml
	inside fulmar status --config br.toml
}

@test "a restart that fails leaves the old program forwarding, and detach removes it" {
	start_agent
	stop_agent
	(($(attached | wc -l) == 2))
	bad_file keys/master0.key "*not base64" sed 's/$/!/'
	sed -i s/198.51.100.1/198.51.100.9/ topology.json
	cannot_run "no device has 198.51.100.9"

	# Detaching needs only the TOML.
	rm -r topology.json keys
	run -0 inside fulmar detach --config br.toml
	[[ $output == 'detached "br" from 2 devices' && -z $(footprint) ]]
	run -0 inside fulmar detach --config br.toml
	[[ $output == 'detached "br" from 0 devices' ]]
}

map_field() { bpftool --json map show pinned "$1" | jq ".$2"; }

@test "a pinned map of another layout or version is rebuilt, and the others are kept" {
	start_agent
	stop_agent
	local policer=(bpf/pins/*/map_policer_v*) links=(bpf/pins/*/map_link_states_v*) kept entries
	kept=$(map_field "${links[0]}" id) entries=$(map_field "${policer[0]}" max_entries)
	rm "${policer[0]}"
	for pin in "${policer[0]}" "${policer[0]%_v*}_v0"; do
		bpftool map create "$pin" type array key 4 value 4 entries 16 name policer
	done

	start_agent
	grep -q 'another layout.*policer' agent.log
	[[ $(map_field "${policer[0]}" max_entries) == "$entries" && $(map_field "${links[0]}" id) == "$kept" ]]
	[[ ! -e ${policer[0]%_v*}_v0 ]]
}

starts_and_removes() { start_agent && stop_agent && [[ ! -e $1 ]]; }

@test "the pins of a deleted namespace are collected, and those of a live one are not" {
	start_agent
	stop_agent
	local first=(bpf/pins/*)
	new_namespace
	start_agent
	stop_agent
	[[ -d ${first[0]} ]]

	# The kernel takes a namespace apart in its own time.
	ip netns delete "${namespaces[0]}"
	eventually starts_and_removes "${first[0]}"
}
