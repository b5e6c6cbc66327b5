#!/usr/bin/env bats
# Our DRKeys are the ones that upstream's running control services issue. Alice's AS uses IPv4 and bob's IPv6.
# shellcheck disable=SC2154 # upstream.bash and `run` set variables.

bats_require_minimum_version 1.5.0
load helpers
load upstream

declare -gA isd_as=([alice]=1-ff00:0:111 [bob]=2-ff00:0:211) router=([alice]=a [bob]=b) other=([alice]=bob [bob]=alice)

setup_file() {
	local host ip
	lab_setup
	export scratch now=$EPOCHSECONDS
	network two-isds
	with_drkey=1 start_services
	for host in alice bob; do
		ip=$(fulmar lab address $host)
		keys $host control_service "$(endpoint "$ip" "$control_port")" >$host.toml
		keys $host daemon "$(daemon_address $host)" >$host.daemon.toml
	done
	await_path alice "$(scion_address bob)"
	await_path bob "$(scion_address alice)"
	for host in alice bob; do eventually fetch $host --protocol 1 --src-ia "${isd_as[${other[$host]}]}"; done
}

teardown_file() { lab_teardown; }
setup() { cd "$scratch" || return; }

# keys HOST KEY VALUE: prints a [keys] table.
keys() { printf '[keys]\nas = "%s"\n%s = "%s"\n' "${isd_as[$1]}" "$2" "$3"; }

# fetch HOST OPTION...: asks its control service, or its daemon if $via is .daemon.
fetch() { on "$1" fulmar key fetch --config "$1${via:-}.toml" --at "${at:-$now}" "${@:2}"; }

# agrees ASKER SOURCE PROTOCOL [src] [dst]: upstream gives ASKER the key that we derive from SOURCE's AS to the other,
# for the hosts on the sides named.
agrees() {
	local src=$2 dst=${other[$2]} side ours theirs
	local key=(--protocol "$3" --src-ia "${isd_as[$src]}" --dst-ia "${isd_as[$dst]}")
	for side in "${@:4}"; do key+=("--$side-host" "$(fulmar lab address "${!side}")"); done
	ours=$(fulmar key derive --master "$(as_dir "${router[$src]}")/keys/master0.key" --at "${at:-$now}" "${key[@]}")
	theirs=$(fetch "$1" "${key[@]}")
	[[ $ours =~ ^[0-9a-f]{32}$ && $ours == "$theirs" ]] || fail "${key[*]}: we derive $ours, and $1 gets $theirs" || return
	echo "$ours" >>"$BATS_TEST_TMPDIR/keys"
}

# all_differ COUNT: so many keys have agreed, and no two are the same.
all_differ() { (($(sort --unique "$BATS_TEST_TMPDIR/keys" | wc --lines) == $1)); }

@test "all four kinds equal the control service's, in both families" {
	for src in alice bob; do
		dst=${other[$src]}
		agrees "$dst" $src 1
		for protocol in 1 7; do
			agrees "$dst" $src $protocol dst
			agrees $src $src $protocol src
			agrees "$dst" $src $protocol src dst
		done
	done
	all_differ 14
}

@test "keys derived from a fetched key above them are the same" {
	for src in alice bob; do
		dst=${other[$src]}
		# From the secret value, the level-1 key and the host-AS key.
		agrees $src $src 1 dst
		agrees "$dst" $src 1 src
		agrees $src $src 7 src dst
	done
	all_differ 6
}

@test "the daemon gives the same keys of hosts" {
	for src in alice bob; do
		via=.daemon agrees "${other[$src]}" $src 7 dst
		via=.daemon agrees $src $src 1 src
		via=.daemon agrees "${other[$src]}" $src 1 src dst
	done
	all_differ 6
	via=.daemon run -1 fetch alice --protocol 1 --secret-value
	[[ $output == *"the SCION daemon gives only keys of hosts"* ]]
}

@test "tomorrow's key is another, and agrees too" {
	agrees bob alice 7 dst
	at=$((now + 86400)) agrees bob alice 7 dst
	all_differ 2
	fetch alice --protocol 1 --secret-value --json >secret.json
	holds secret.json ".epoch_begin == $((now / 86400 * 86400)) and .epoch_end - .epoch_begin == 86400"
}

@test "a refusal comes with its reason" {
	run -1 fetch alice --protocol 7 --src-ia "${isd_as[bob]}" --dst-host 192.0.2.99
	[[ $output == *"refused"*"dst_host != remote host"* ]]
	run -1 fetch alice --protocol guard --src-ia "${isd_as[bob]}" --dst-host "$(fulmar lab address alice)"
	[[ $output == *"only Fulmar's key server issues"* ]]
	keys alice control_service 127.0.0.1:1 >alice.closed.toml
	via=.closed run -1 fetch alice --protocol 1 --secret-value
	[[ $output == *"no key server answered: 127.0.0.1:1: Connection refused"* ]]
}

@test "key derive gives the known keys" {
	echo AAECAwQFBgcICQoLDA0ODw== >known.key
	derive=(fulmar key derive --master known.key --at 1800000000)
	scion=(--src-ia 1-ff00:0:110 --dst-ia 1-ff00:0:111)
	[[ $("${derive[@]}" "${scion[@]}" --protocol 1) == 6797da15218d9505f90b2190a5129258 ]]
	[[ $("${derive[@]}" "${scion[@]}" --protocol 7 --src-host 192.0.2.1 --dst-host 2001:db8::2) == 39d11d5c7bdb7f039e55d635d948768a ]]
	generic=$("${derive[@]}" "${scion[@]}" --protocol 0)
	[[ $("${derive[@]}" "${scion[@]}" --protocol 7) == "$generic" && $("${derive[@]}" "${scion[@]}" --protocol 61441) == "$generic" ]]

	guard=("${derive[@]}" --protocol 0xf001 --src-ia 0-64496 --dst-ia AS64497 --dst-host 192.0.2.2)
	[[ $("${guard[@]}" --own-secret) == 17c08b3dc60f4928c454dea1f7acbddb ]]
	run -0 "${guard[@]}"
	[[ $output != 17c08b3dc60f4928c454dea1f7acbddb ]]

	run -2 "${derive[@]}" "${scion[@]}" --protocol 0 --dst-host 192.0.2.2
	[[ $output == *"protocol 0 has no keys for hosts"* ]]
	run -2 "${derive[@]}" "${scion[@]}" --protocol 65536
	run -2 fulmar key derive --master missing.key "${scion[@]}" --protocol 1
	[[ $output == *"missing.key: the master key is missing"* ]]
}
