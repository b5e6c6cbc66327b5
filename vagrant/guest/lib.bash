# What the scripts in a guest share: the list of machines, and the conductor's way to the others.
# shellcheck shell=bash

kit=/opt/fulmar-lab
name_file=/etc/fulmar-lab.name
# When the network was last deployed, in Unix seconds.
# shellcheck disable=SC2034
stamp=/var/lib/fulmar-lab.deployed

say() { echo "==> $*" >&2; }

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

usage() {
	echo "usage: ${0##*/} $*" >&2
	exit 2
}

# These scripts set the clock, rename NICs and empty /etc/fulmar. Only a guest of machines.json has such a NIC.
if [[ ! $0 -ef $kit/${0##*/} ]] || ! grep -qs '^02:46:4c:' /sys/class/net/*/address; then
	die "this runs only from $kit in a guest that \`vagrant up\` has made, and has changed nothing here"
fi
[[ -f $name_file || ${0##*/} == provision ]] || die "this guest is not provisioned yet: run \`vagrant provision\`"

# machines FILTER: what a jq filter makes of each machine.
machines() { jq --raw-output ".machines[] | $1" "$kit/machines.json"; }

# Takes the lock that keeps two demos apart, unless the caller has, and fills `guests` and `addresses`.
conduct() {
	local name address
	[[ -f $kit/key ]] || die "this guest is not the conductor: use the one that \`vagrant ssh\` opens"
	if [[ ! ${FULMAR_CONDUCTING:-} ]]; then
		exec 9>/run/fulmar-lab.lock
		flock --nonblock 9 || die "another demo or deployment is running: wait for it to end"
		export FULMAR_CONDUCTING=1
	fi
	declare -gA addresses=()
	guests=()
	while read -r name address; do
		guests+=("$name")
		addresses[$name]=${address%/*}
	done < <(machines '"\(.name) \(.nics[0].address)"')
}

# on GUEST COMMAND [ARG]...: runs it there as root, over the market's LAN, which no flood touches. That LAN joins only
# these guests, and each gets a new host key whenever Vagrant makes it again, so those are not checked.
on() {
	local words=("${@:2}")
	ssh -F /dev/null -T -i "$kit/key" -o BatchMode=yes -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null \
		-o LogLevel=ERROR -o ConnectTimeout=60 -o ServerAliveInterval=20 \
		-o ControlMaster=auto -o ControlPath="/run/fulmar-lab.$1" -o ControlPersist=60 \
		"root@${addresses[$1]}" "${words[*]@Q}" 9>&-
}

# each FUNCTION GUEST...: calls it for all of them at once, and fails if it fails for any.
each() {
	local guest failed=()
	local -A jobs=()
	for guest in "${@:2}"; do
		"$1" "$guest" </dev/null &
		jobs[$guest]=$!
	done
	for guest in "${@:2}"; do wait "${jobs[$guest]}" || failed+=("$guest"); done
	((${#failed[@]} == 0)) || die "${1//_/ } failed on ${failed[*]}. Does \`vagrant status\` show every guest running?"
}

# await WHAT COMMAND...: tries a command until it succeeds, for up to three minutes.
await() {
	local deadline=$((SECONDS + 180))
	until "${@:2}"; do
		((SECONDS < deadline)) || die "waited in vain for $1"
		sleep 0.5
	done
}

status_of() { on "$1" fulmar status --config /etc/fulmar/fulmar.toml --json; }

is_ready() {
	status_of "$1" 2>/dev/null | jq --exit-status --null-input 'input | all(.links[]?; .up and .resolved)
		and all(.gateway.peers[]?; .state != "unreachable") and .issuer.listings != 0' &>/dev/null
}

waiting_for_agent() { await "$1 to reach its neighbours and list its links; see \`journalctl -u fulmar\` there" is_ready "$1"; }

await_agents() {
	local agents
	mapfile -t agents < <(machines 'select(.agent).name')
	each waiting_for_agent "${agents[@]}"
}

setting_the_clock() {
	local questions answers pid
	coproc follower { on "$1" "$kit/clock"; }
	# shellcheck disable=SC2154
	pid=$follower_PID
	# Bash closes its own two as soon as the other side has ended.
	exec {questions}<&"${follower[0]}" {answers}>&"${follower[1]}"
	while read -r -u "$questions"; do echo "${EPOCHREALTIME/[.,]/}" >&"$answers"; done
	wait "$pid"
}

# Routers give no priority to a packet whose time is a few seconds off, and a suspended laptop leaves each guest with
# a time of its own.
set_clocks() {
	say "Setting every clock by this one"
	each setting_the_clock "${guests[@]}"
}
