#!/usr/bin/env bats
# Setting up key servers with the commands, and what they then give to whom.
# shellcheck disable=SC2154 # guard.bash and `run` set variables.

bats_require_minimum_version 1.5.0
load helpers
load guard

setup_file() {
	export now=$EPOCHSECONDS
	internet_up client outsider server ckeys1 ckeys2 skeys1
	fulmar key-server init --dir c --as "$client_as" --prefix 192.0.2.0/24 --address "$(ip4 ckeys1):30260" --state-dir c/state
	fulmar key-server init --dir s --as "$server_as" --prefix 198.51.100.0/24 --address "$(ip4 skeys1):30260" --state-dir s/state
	fulmar key-server trust --config c/fulmar.toml --as "$server_as" --ca s/ca.pem --server "$(ip4 skeys1):30260"
	fulmar key-server trust --config s/fulmar.toml --as "$client_as" --ca c/ca.pem
	fulmar key-server enrol guard --config s/fulmar.toml --protocol guard --out guard
	printf '[keys]\nas = %s\nca = "c/ca.pem"\nservers = ["%s:30260"]\n' "$client_as" "$(ip4 ckeys1)" >host.toml
	printf '[metrics]\nprometheus = "127.0.0.1:30442"\n' >>s/fulmar.toml
	run_server skeys1 s
	run_server ckeys1 c
}

teardown_file() { internet_down; }
setup() { cd "$scratch" || return; }

# server_is NODE FOLDER CONDITION
server_is() { at "$1" fulmar status --config "$2/fulmar.toml" --json | holds /dev/stdin ".key_server | $3"; }

# run_server NODE FOLDER
run_server() {
	start "$1" "$1" fulmar run --config "$2/fulmar.toml"
	eventually server_is "$1" "$2" .listen || fail "$(tail "$1.log")"
}

# host_key NODE ADDRESS [FILE]: the guard's key from the servers' AS to that address.
host_key() {
	at "$1" fulmar key fetch --config "${3:-host.toml}" --at "$now" --protocol guard --src-ia "$server_as" --dst-host "$2"
}

# gets_own_key NODE [FILE]
gets_own_key() {
	local derived
	derived=$(fulmar key derive --master s/keys/master0.key --at "$now" --protocol guard --own-secret \
		--src-ia "$server_as" --dst-ia "$client_as" --dst-host "$(ip4 "$1")")
	[[ $(host_key "$1" "$(ip4 "$1")" "${@:2}") == "$derived" ]]
}

# secret FOLDER PROTOCOL
secret() { at server fulmar key fetch --config "$1/keys.toml" --protocol "$2" --secret-value; }

# refused CAUSE COMMAND...
refused() {
	local said
	if said=$("${@:2}" 2>&1) || [[ $said != *"$1"* ]]; then fail "${*:2}: $said"; fi
}

@test "a host gets its own key, and neither a neighbour nor an outsider does" {
	eventually server_is ckeys1 c '.keys >= 2 and .requests == {}'
	gets_own_key client
	refused "another host's" host_key ckeys2 "$(ip4 client)"
	refused "not in this AS's prefixes" host_key outsider "$(ip4 outsider)"
	server_is ckeys1 c '.requests.other_host >= 1 and .requests.outsider >= 1'
}

@test "a guard gets its protocol's secret and no other, and no secret is shown or readable" {
	value=$(secret guard guard)
	[[ $value =~ ^[0-9a-f]{32}$ ]]
	refused "not delegated" secret guard dns
	refused "not delegated" secret guard 0
	at skeys1 curl --silent --noproxy '*' http://127.0.0.1:30442/metrics >shown
	grep -q '^fulmar_key_server_requests_total{.*outcome="not_delegated".*} [1-9]' shown
	at skeys1 fulmar status --config s/fulmar.toml >>shown
	fulmar check --config s/fulmar.toml --json >>shown
	run -1 grep -F -e "$value" -e "$(<s/keys/master0.key)" shown skeys1.log
	[[ $(stat --format %a s/{ca,server}.key s/keys/master0.key guard/client.key c/state/key-server-* | sort -u) == 600 ]]
}

@test "a client counts from the reload that lists it, until it expires or is struck off" {
	cp s/fulmar.toml before.toml
	fulmar key-server enrol brief --config s/fulmar.toml --protocol dns --out brief --valid-for 1s
	fulmar key-server enrol late --config s/fulmar.toml --protocol dns --out late
	refused "unknown here" secret late dns
	signal skeys1 HUP
	eventually secret late dns
	eventually refused "expired at" secret brief dns
	cp before.toml s/fulmar.toml
	signal skeys1 HUP
	eventually refused "unknown here" secret late dns
}

@test "a second server with an expired certificate is shunned until it is renewed, and then finds its peer in the DNS" {
	fulmar key-server init --dir c2 --join c/fulmar.toml --address "$(ip4 ckeys2):30260" --state-dir c2/state --valid-for 1s
	[[ ! -e c2/ca.key ]]
	sed -i '/^servers = /d' c2/fulmar.toml
	printf '[key_server.discovery]\nzone = "keys.test"\nresolver = "%s:53"\n' "$(ip4 server)" >>c2/fulmar.toml
	printf '[[key_server.authority]]\nca = "../s/ca.pem"\nases = [64511]\n' >>c2/fulmar.toml
	cat >keys.zone <<-EOT
		\$TTL 60
		@ SOA ns admin 1 60 60 60 60
		_piskes._tcp.as$server_as SRV 10 0 9 keys
		_piskes._tcp.as$server_as SRV 20 0 30260 keys
		keys A $(ip4 skeys1)
	EOT
	cat >nsd.conf <<-EOT
		$(sed '/^zone:/,$d' "$tests/../agent/fulmar/src/commands/demo/guard/nsd.conf")
		server:
		xfrdir: "$scratch"
		zonesdir: "$scratch"
		ip-address: $(ip4 server)
		zone:
		name: keys.test
		zonefile: keys.zone
	EOT
	start server nsd nsd -d -c nsd.conf
	eventually at ckeys2 dig +tcp +tries=1 "@$(ip4 server)" keys.test SOA || fail "$(<nsd.log)"
	sed "s/$(ip4 ckeys1)/$(ip4 ckeys2)/" host.toml >second.toml
	run_server ckeys2 c2
	eventually refused xpired host_key client "$(ip4 client)" second.toml

	refused "renew it where it was issued" fulmar key-server renew --config c2/fulmar.toml --authority s
	fulmar key-server renew --config c2/fulmar.toml --authority c
	stop ckeys2 && rm -r c2/state && run_server ckeys2 c2
	eventually gets_own_key client second.toml
	refused "no keys are known" at client fulmar key fetch --config second.toml --protocol guard --src-ia 64511 \
		--dst-host "$(ip4 client)"
}

@test "keys outlast the other AS's server and a kill of ours" {
	gets_own_key client
	stop skeys1 KILL
	stop ckeys1 KILL
	run_server ckeys1 c
	gets_own_key client
	server_is ckeys1 c '.fetches.fetched == null'
}

@test "a command that is refused changes nothing" {
	before=$(cat s/fulmar.toml s/keys/master0.key s/ca.key | cksum)
	run -2 fulmar key-server init --dir s --as 1 --prefix 192.0.2.0/24 --address 192.0.2.1:1
	run -2 fulmar key-server trust --config s/fulmar.toml --as "$client_as" --ca c/ca.pem
	run -2 fulmar key-server trust --config s/fulmar.toml --as 64511 --ca c/ca.key
	run -2 fulmar key-server enrol guard --config s/fulmar.toml --out none
	run -2 fulmar key-server enrol 'a"b' --config s/fulmar.toml --out none
	run -2 fulmar key-server enrol all --config s/fulmar.toml --out none --protocol generic
	run -2 fulmar key-server enrol wide --config s/fulmar.toml --out none --prefix 0.0.0.0/0
	run -2 fulmar key-server enrol both --config s/fulmar.toml --config c/fulmar.toml --out none
	[[ ! -e none && $(cat s/fulmar.toml s/keys/master0.key s/ca.key | cksum) == "$before" ]]
}
