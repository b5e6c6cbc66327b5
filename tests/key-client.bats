#!/usr/bin/env bats
# A host's source of keys, against real key servers.
# shellcheck disable=SC2154 # guard.bash and `run` set variables.

bats_require_minimum_version 1.5.0
load helpers
load guard

setup_file() {
	local node
	export now=$EPOCHSECONDS
	internet_up client victim ckeys1 ckeys2 skeys1 skeys2
	key_servers 2
	sed -i 's/^listen = .*/listen = "[::]:30260"/' ckeys1/keys.toml
	printf '[key_server.nat]\n"%s/32" = "192.0.2.77"\n' "$(ip4 victim)" >>ckeys1/keys.toml
	for node in ckeys1 ckeys2 skeys1 skeys2; do start_key_server $node; done
}

teardown_file() { internet_down; }
setup() { cd "$scratch" || return; }

# use_servers ADDRESS...: writes host.toml, for a host without a certificate.
use_servers() {
	printf '[keys]\nas = %s\nca = "ckeys1/ca.pem"\nservers = [%s]\n' "$client_as" "$(printf '"%s:30260", ' "$@")" >host.toml
}

# fetch NODE ADDRESS, derive ADDRESS: the guard's key from the servers' AS to that address.
fetch() { at "$1" fulmar key fetch --config host.toml --at "$now" --protocol guard --src-ia "$server_as" --dst-host "$2"; }
derive() {
	fulmar key derive --master skeys1/keys/master0.key --at "$now" --protocol guard --own-secret \
		--src-ia "$server_as" --dst-ia "$client_as" --dst-host "$1"
}

# gets NODE ADDRESS [OTHER]: asking for the key of ADDRESS gives it, or gives that of OTHER.
gets() {
	local fetched derived
	fetched=$(fetch "$1" "$2") && derived=$(derive "${3:-$2}") && [[ $fetched == "$derived" ]]
}

@test "a host asks from whichever of its addresses the key is for" {
	at client ip address add 192.0.2.50/25 dev eth0
	use_servers "$(ip4 ckeys1)" "[$(ip6 ckeys1)]"
	for address in "$(ip4 client)" 192.0.2.50 "$(ip6 client)"; do gets client "$address"; done
	run -1 fetch victim 192.0.2.50
	[[ $output == *refused* ]]
}

@test "behind a NAT it gets the key of its public address" {
	use_servers "$(ip4 ckeys1)"
	echo 'nat = true' >>host.toml
	gets victim "$(ip4 victim)" 192.0.2.77
}

@test "an AS without keys is told from a refusal" {
	use_servers "$(ip4 ckeys1)"
	run -1 at client fulmar key fetch --config host.toml --protocol guard --src-ia 64511 --dst-host "$(ip4 client)"
	[[ $output == *"no keys are known for AS 0-64511"* ]]
}

@test "a file with only [keys] passes the check, however it was saved, and has nothing to run" {
	use_servers "$(ip4 ckeys1)"
	sed -i -e '1s/^/\xef\xbb\xbf/' -e 's/$/ \r/' host.toml
	run -0 fulmar check --config host.toml
	[[ $output == *"a source of keys in AS64497"* ]]
	run -2 at client timeout 5 fulmar run --config host.toml
	[[ $output == *"has only [keys]"* ]]
	sed -i s/ca.pem/gone.pem/ host.toml
	run -2 fulmar check --config host.toml
	[[ $output == *gone.pem* ]]
}

@test "the second server answers while the first hangs or is gone, and alone the first gives nothing" {
	stop ckeys1 KILL
	use_servers "$(ip4 ckeys1)" "$(ip4 ckeys2)"
	gets client "$(ip4 client)"

	start ckeys1 mute socat -u TCP-LISTEN:30260,reuseaddr CREATE:hello.tls
	eventually listens ckeys1 tcp 30260
	gets client "$(ip4 client)"
	eventually test -s hello.tls
	stop mute

	use_servers "$(ip4 ckeys1)"
	run -1 fetch client "$(ip4 client)"
	[[ $output == *"no key server answered: $(ip4 ckeys1):30260: Connection refused"* ]]
}
