# The recorded behaviour of the Hummingbird reference router, and how `fulmar trace --jsonl` is held to it.
# shellcheck shell=bash
#
#   require_vectors
#   vector_cases | fulmar trace --engine xdp --jsonl >"$results"
#   assert_conforms "$results"

VECTORS=$(realpath -m "$(dirname "${BASH_SOURCE[0]}")/../../shared/vectors/hummingbird.json")

require_vectors() {
	[[ -f $VECTORS ]] || skip "needs ../shared/vectors/hummingbird.json"
}

# Prints the conformance cases a line each, without their answers.
vector_cases() {
	jq --compact-output '.packets[] | select(.version_dependent | not) | {name, router, ingress, now, packet_in}' "$VECTORS"
}

# assert_conforms FILE: FILE answers every case, in order, as the reference did. Prints each difference.
assert_conforms() {
	local differences
	differences=$(jq --raw-output --slurpfile results "$1" '
		def judged: {verdict, to, egress_interface, priority, packet_out, scmp_type, scmp_code, scmp_pointer};
		[.packets[] | select(.version_dependent | not)] as $cases
		| if $cases == [] or ($cases | map(.name)) != ($results | map(.name)) then
			"\($results | length) answers do not match the names of \($cases | length) cases"
		else
			[$cases, $results] | transpose[] as [$case, $got]
			| $case.expect | judged | to_entries[] | select(.value != null and .value != $got[.key])
			| "\($case.name): \(.key) is \($got[.key]), not \(.value) (reason: \($got.reason))"
		end' "$VECTORS") || return
	[[ -z $differences ]] || {
		echo "$differences" >&2
		return 1
	}
}
