# Asking `fulmar doctor` about the router `a` of a lab. Needs helpers.bash.
# shellcheck shell=bash

# doctor CHECKS [OPTION]...: leaves the report in doctor.json. It runs under $wrapper, if that is set.
doctor() {
	local status=0
	# shellcheck disable=SC2086 # several words
	on a ${wrapper:-} fulmar doctor --config "$(fulmar lab config a)" --json --only "$@" >doctor.json 2>doctor.log || status=$?
	holds doctor.json ".ok == ($status == 0) and .ok == all(.findings[]; .level != \"error\")" || fail "$(<doctor.log)"
}

# found LEVEL SUBJECT REGEX: the last report has such a finding, which is left in finding.json.
found() {
	jq --arg level "$1" --arg subject "$2" --arg text "$3" \
		'first(.findings[] | select(.level == $level and .subject == $subject and (.text | test($text))))' \
		doctor.json >finding.json
	[[ -s finding.json ]] || fail "no $1 about $2 with: $3"$'\n'"$(jq -c '.findings[]' doctor.json)"
}

# notices LEVEL SUBJECT REGEX: that is what `traffic` says.
notices() { doctor traffic --watch 500ms && found "$@"; }

# Runs the command of that finding.
mend() { holds finding.json .command && on a bash -ec "$(jq --raw-output .command finding.json)" >/dev/null; }

# healthy CHECKS [OPTION]...
healthy() { doctor "$@" && holds doctor.json '.findings | length > 0 and all(.level == "ok" or .level == "note")'; }

# modes_are MODE: on all devices of the running router.
modes_are() { router_status a | holds /dev/stdin "[.devices[].mode] | unique == [\"$1\"]"; }

take_off() { fulmar lab stop a && on a fulmar detach --config "$(fulmar lab config a)" >/dev/null; }

# cannot_start TEXT [OPTION]...: the agent, under $wrapper, ends with an error that holds the text.
cannot_start() {
	local status=0
	# shellcheck disable=SC2086 # several words
	on a timeout 100 ${wrapper:-} fulmar run --config "$(fulmar lab config a)" "${@:2}" 2>refusal.log || status=$?
	[[ $status == 1 && $(<refusal.log) == *"$1"* ]] || fail "status $status: $(<refusal.log)"
}

# move_link DEVICE: gives it the address of a's link.
move_link() {
	local address
	address=$(on a ip -4 -json address show dev ext1 | jq --raw-output '.[0].addr_info[0] | "\(.local)/\(.prefixlen)"')
	on a ip -batch - <<-EOT
		address flush dev ext1
		address add $address dev $1
		link set dev $1 up
	EOT
}

# start_stream [OPTION]...: a thin flow from alice to bob, until `end_stream` or for two minutes.
start_stream() {
	start_sending alice bob --rate 500kbit --time 2m "$@" >/dev/null 2>&1
	stream=$!
	disown
}

end_stream() { kill "$stream"; }

# counts_more REASON COUNT [ROUTER]
counts_more() { (($(counted "${3:-a}" "$1") > $2)); }

# sends_in_vain [OPTION]...: `a` counts 30 packets as forwarded, and `b` sees none.
sends_in_vain() {
	local before
	before=$(counted b best_effort)
	start_stream "$@"
	eventually counts_more best_effort $(($(counted a best_effort) + 30))
	[[ $(counted b best_effort) == "$before" ]] || fail "packets reached b"
}

# Before Linux 6.3, drivers do not say what their XDP can do.
drivers_tell() { [[ ! $(uname -r) =~ ^6\.[12]\. ]]; }

# sockets_on_link QUEUES: a list in jq.
sockets_on_link() { router_status a | holds /dev/stdin "[.afxdp.queues[] | select(.device == \"ext1\").queue] | sort == $1"; }
