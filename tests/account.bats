#!/usr/bin/env bats
# `fulmar account` against `fulmar ledger` on loopback, and scripts/publish against a stand-in for `sui`.

bats_require_minimum_version 1.5.0
load helpers

payee=0x$(printf 'be%.0s' {1..32})

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	export HOME=$PWD TMPDIR=$PWD
	unset FULMAR_CONFIG
	keystore=$HOME/.sui/sui_config/sui.keystore
}

teardown() { if [[ -n ${ledger:-} ]]; then kill "$ledger" 2>/dev/null || true; fi; }

# start_ledger [OPTION]...: leaves its URL in $url.
start_ledger() {
	rm -f ledger.url
	fulmar ledger --listen "${listen:-127.0.0.1:0}" --store ledger.db "$@" >ledger.url 2>ledger.log 3>&- &
	ledger=$!
	eventually grep -q http ledger.url
	url=$(grep -o 'http[^ ]*' ledger.url)
}

stop_ledger() {
	kill -9 "$ledger"
	wait "$ledger" || true
}

account() { fulmar account "$@" --url "$url"; }

# refused STATUS TEXT COMMAND...
refused() {
	run "-$1" "${@:3}"
	[[ $output == *"$2"* ]] || fail "$output"
}

# Makes a funded account, and another whose address is $friend.
two_accounts() {
	fulmar account new
	account fund
	friend=$(fulmar account new --keystore friend.keystore)
}

friend_has() { account show --keystore friend.keystore --json | holds /dev/stdin ".balance == $1"; }

in_flight() { compgen -G "$keystore.journal/*/*/in-flight.json"; }

@test "an account is made, funded and paid from" {
	start_ledger
	address=$(fulmar account new)
	[[ $(stat -c %a "$keystore") == 600 && $(fulmar account show --offline) == "$address" ]]
	refused 1 'fulmar account fund' account send --to "$payee" --amount 1sui
	account fund --json >funded.json
	holds funded.json '.received > 0 and .balance == .received'
	account send --to "$payee" --amount '1.5 SUI' --json >sent.json
	account show --json | holds /dev/stdin ".balance == $(jq .balance funded.json) - 1500000000 - $(jq .gas sent.json)"
	[[ $(account show) == *"$address  ed25519"*SUI ]]
}

@test "a second key is added only on request, and must then be chosen" {
	first=$(fulmar account new)
	refused 2 "already has the account $first" fulmar account new
	second=$(fulmar account new --another)
	refused 2 "among $first, $second" fulmar account show --offline
	[[ $(fulmar account show --offline --address "$first") == "$first" ]]
	refused 2 "no key for $payee" fulmar account show --offline --address "$payee"
}

@test "a file with only [chain] serves the commands, and cannot be run" {
	start_ledger
	mkdir etc
	printf '\xef\xbb\xbf[chain]\r\nurl = "%s"\r\nkeystore = "keys"\r\n' "$url" >etc/chain.toml
	refused 2 'fulmar account new' fulmar check --config etc/chain.toml
	fulmar account new --config etc/chain.toml
	[[ -f etc/keys && ! -e $keystore ]]
	fulmar check --config etc/chain.toml
	FULMAR_CONFIG=etc/chain.toml fulmar account fund
	refused 2 'has only [chain]' timeout 20 fulmar run --config etc/chain.toml
}

@test "slips are refused with what to do" {
	start_ledger
	refused 2 'fulmar account new' account show
	fulmar account new
	refused 2 '64 hexadecimal digits' account send --to "${payee%e}" --amount 1sui
	refused 2 'with its unit' account send --to "$payee" --amount 1
	refused 2 'above zero' account send --to "$payee" --amount 0sui
	refused 2 'must be a URL' fulmar account show --url "${url#http://}"
	refused 2 'not encrypted' account show --ca-file ledger.url
	# No request is made, and the name is one that cannot exist.
	refused 1 'send SUI to 0x' fulmar account fund --url https://node.invalid
	stop_ledger
	refused 1 'fulmar ledger' account show
}

@test "TLS trusts the CA file and nobody else" {
	key=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2)
	for ca in ours other; do openssl req -x509 "${key[@]}" -subj "/CN=$ca" -keyout $ca.key -out $ca.pem; done
	openssl req -x509 "${key[@]}" -subj /CN=node -CA ours.pem -CAkey ours.key -keyout node.key -out node.pem \
		-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE
	start_ledger
	two_accounts
	stop_ledger
	start_ledger --tls-cert node.pem --tls-key node.key
	{ printf '\xef\xbb\xbf' && sed 's/$/ \r/' other.pem ours.pem; } >saved.pem

	account send --to "$friend" --amount 1sui --ca-file saved.pem
	account show --keystore friend.keystore --ca-file ours.pem --json | holds /dev/stdin '.balance == 1e9'
	refused 1 UnknownIssuer account show --ca-file other.pem
	refused 1 UnknownIssuer account show
	refused 1 'not valid for name' fulmar account show --url "${url/127.0.0.1/localhost}" --ca-file ours.pem
	refused 2 'no PEM certificate' account show --ca-file ours.key
}

@test "a payment killed in flight is finished by the same command, once" {
	start_ledger
	two_accounts
	stop_ledger
	start_ledger --finality 2s
	fulmar account send --url "$url" --to "$friend" --amount 1sui 3>&- &
	eventually in_flight
	kill -9 $!
	account send --to "$friend" --amount 1sui --json | holds /dev/stdin .resumed
	friend_has 1e9
	account send --to "$friend" --amount 1sui --json | holds /dev/stdin '.resumed == false'
	friend_has 2e9
}

@test "a payment outlasts kill -9 of the ledger" {
	start_ledger
	two_accounts
	stop_ledger
	start_ledger --finality 2s
	account send --to "$friend" --amount 1sui 3>&- &
	sender=$!
	eventually in_flight
	stop_ledger
	listen=${url#http://} start_ledger
	wait "$sender"
	friend_has 1e9
}

@test "processes that share an account take turns" {
	start_ledger
	two_accounts
	seq 6 | xargs -P 6 -I{} fulmar account send --url "$url" --to "$friend" --amount 1sui
	friend_has 6e9
}

@test "scripts/publish turns sui's answer into a configuration" {
	mkdir bin
	cat >bin/sui <<-'END'
		#!/bin/sh
		case $2 in *publish) echo "$*" >asked && cat answer ;; *) echo "$2" ;; esac
	END
	chmod +x bin/sui
	jq --null-input 'def made(id; name; owner): {type: "created", objectId: id, objectType: "0xa::\(name)", owner: owner};
		{Shared: {initial_shared_version: 3}} as $shared | {objectChanges: [{type: "published", packageId: "0xa"},
		made("0xb"; "registry::Registry"; $shared), made("0xc"; "redemption::Desk"; $shared),
		made("0xd"; "market::Market"; $shared), made("0xe"; "registry::RootCap"; {AddressOwner: "0x1"})]}' >answer
	publish() { PATH=$PWD/bin:$PATH "$BATS_TEST_DIRNAME/../scripts/publish" "$@"; }

	publish hummingbird -- --gas-budget 9 >chain.toml
	[[ $(<asked) == 'client publish --json --gas-budget 9 '*/contracts/hummingbird ]]
	grep -q '^# RootCap 0xe' chain.toml
	fulmar account new
	fulmar check --config chain.toml --json |
		holds /dev/stdin '.config.chain.hummingbird | [.package, .registry, .desk, .market | .[-1:]] | add == "abcd"'
	echo '{"objectChanges": [{"type": "published", "packageId": "0xf"}]}' >answer
	publish --ephemeral signet >>chain.toml
	[[ $(<asked) == 'client test-publish --build-env testnet --json '*/contracts/signet ]]
	fulmar check --config chain.toml --json | holds /dev/stdin '.config.chain.signet.package | endswith("00f")'
	[[ $(publish | grep '^\[' | xargs) == '[chain.hummingbird] [chain.signet]' ]]
	echo '{"objectChanges": []}' >answer
	refused 1 'may be published' publish hummingbird
	refused 1 'no package nothing' publish nothing
}

@test "an account publishes in its own topics, and bad terms make no profile" {
	start_ledger --admin "$payee"
	two_accounts
	topic=$(fulmar topic create --url "$url")
	head -c 480 /dev/zero >largest
	fulmar topic publish "$topic" --file largest --url "$url" --json | holds /dev/stdin ".topic == \"$topic\" and .ts > 0"
	refused 2 "481 bytes" fulmar topic publish "$topic" "$(printf '%0481d' 0)" --url "$url"
	refused 2 "--hex" fulmar topic publish "$topic" --hex 0g --url "$url"
	account fund --keystore friend.keystore
	refused 1 "does not belong" fulmar topic publish "$topic" news --url "$url" --keystore friend.keystore
	fulmar topic list --url "$url" --json | holds /dev/stdin ". == [{topic: \"$topic\", events: 1}]"

	register=(fulmar notifier register --url "$url" --listen '1-ff00:0:111,10.0.1.1:31000' --fee '1 SUI' --deposit '1 SUI'
		--bond '1 SUI' --term 1h --sla 5s --timeout 1m --witness "$topic")
	refused 2 "--window must be longer" "${register[@]}" --window 5s
	refused 1 "Witness" "${register[@]}" --window 1m
	refused 1 "Profile" fulmar notifier show "$topic" --url "$url"
}
