#!/usr/bin/env bats
# What is past a limit of docs/limits.md is refused, within a cap on time and memory.

# shellcheck disable=SC2154 # guard.bash sets them.
bats_require_minimum_version 1.5.0
load helpers
load guard
load overlay

KiB=1024 MiB=$((1 << 20))
capped=(timeout 1m prlimit --data=$((256 * MiB)) --core=0)
somebody=$(printf '0x%064d' 1)

setup_file() {
	internet_up client
	fulmar init --router --isd-as 1-ff00:0:111 --out router \
		--link interface=1,type=parent,isd_as=1-ff00:0:110,local=127.0.0.2,remote=127.0.0.3,rate=100mbit
	printf '%s\n' '[agent]' 'state_dir = "state"' 'runtime_dir = "run"' >>router/fulmar.toml
	fulmar key-server init --dir server --as 64496 --prefix 127.0.0.0/8 --address 127.0.0.1:30260 --state-dir "$PWD/state"
	fulmar key-server enrol --config server/fulmar.toml --out host host
	fulmar account new --keystore keystore
	jq --compact-output . keystore >misplaced
	sign_topology 1 'client=127.0.0.1 other=127.0.0.2 third=127.0.0.3' 'client-other client-third'
	relay_table client other '[overlay.peers.third]' "listen = '127.0.0.1:7004'" "token = 'token'" "url = 'http://127.0.0.1:7005'" |
		write_config client
}

teardown_file() { internet_down; }

setup() { cd "$scratch" || return; }

# refused TEXT ARGUMENT...: fulmar fails by itself with TEXT, which is a pattern, in a short message without the private key.
refused() {
	local status=0 message
	message=$(at client "${capped[@]}" fulmar "${@:2}" 2>&1) || status=$?
	[[ $message != *"$(jq --raw-output '.[0][2:22]' "$scratch/misplaced")"* ]] || fail "fulmar ${*:2} printed a private key" || return
	[[ $status == [12] && $message == *$1* && ${#message} -lt 2000 ]] ||
		fail "fulmar ${*:2}: expected \"$1\", and got status $status: ${message:0:2000}"
}

# limited FILE BYTES ARGUMENT...: fulmar names the file and the limit, whether the file is endless or only huge. It also refuses
# a keystore that stands in another file's place.
limited() {
	local status=0
	mkdir -p "$(dirname "$1")"
	[[ ! -e $1 ]] || mv "$1" original
	ln -s /dev/zero "$1" && refused "${1##*/}*[!0-9]$2 bytes" "${@:3}" &&
		rm "$1" && truncate --size=64G "$1" && refused "${1##*/}*[!0-9]$2 bytes" "${@:3}" &&
		cp misplaced "$1" && { [[ $1 == keystore ]] || refused "${1##*/}" "${@:3}"; } || status=1
	rm "$1"
	[[ ! -e original ]] || mv original "$1"
	return $status
}

# router_with LINE...: writes router/more.toml.
router_with() { printf '%s\n' "$@" | cat router/fulmar.toml - >router/more.toml; }

# repeated COUNT TEXT
repeated() { yes "$2" | head -n "$1" | tr -d '\n'; }

@test "a router's files" {
	check=(check --config router/fulmar.toml)
	limited router/fulmar.toml $MiB "${check[@]}"
	limited router/topology.json $((4 * MiB)) "${check[@]}"
	limited router/keys/master0.key $((4 * KiB)) "${check[@]}"
	limited router/keys/master1.key $((4 * KiB)) "${check[@]}"
	grant=(grant --config router/fulmar.toml --ingress 0 --egress 1 --bandwidth 1mbit --duration 1m --out granted.json)
	limited router/keys/change.json $((4 * KiB)) "${grant[@]}"
	limited router/standing.json $((4 * MiB)) "${grant[@]}"
	limited router/state/keys-1-ff00_0_111.json $((4 * KiB)) "${grant[@]}"
	limited router/state/grants-1-ff00_0_111.json $((64 * MiB)) "${grant[@]}"
	router_with '[glwp]' 'matrix = "matrix.csv"'
	limited router/matrix.csv $((2 * MiB)) check --config router/more.toml
}

@test "the files of senders and gateways" {
	limited path.json $((64 * KiB)) perf client 1-ff00:0:110,127.0.0.1:31000 --path path.json
	limited path.json $((64 * KiB)) glwp discover --path path.json
	limited network.json $((4 * MiB)) reserve 1-ff00:0:110 --network network.json --from 1-ff00:0:111 --bandwidth 1mbit \
		--duration 1m --quote --keystore keystore
	fulmar lab export "$tests/networks/pair.toml" --out guests
	limited granted.json $((4 * KiB)) perf client 1-ff00:0:111,127.0.0.1:31000 --reservation granted.json \
		--path "$(find guests -path '*alice*' -name '*_*.json' -print -quit)"
}

@test "network files, backups and captures" {
	limited network.toml $MiB init network.toml --out bundles
	limited network.toml $MiB lab machines network.toml
	run -2 fulmar lab machines router/keys/master0.key
	[[ $output != *"$(<router/keys/master0.key)"* ]]
	printf '%s\n' 'version = 1' 'as.a = { isd_as = "1-ff00:0:110", core = true }' 'as.b = { isd_as = "1-ff00:0:111" }' \
		'link = [{ from = "a#1", to = "b#1", type = "child", addresses = ["192.0.2.1", "192.0.2.2"] }]' >network.toml
	limited bundles/_state/init.json $((4 * MiB)) init network.toml --out bundles
	limited backup/manifest.json $((64 * MiB)) restore backup --check
	limited lab/fulmar-lab.json $((64 * MiB)) lab show --dir lab
	refused '/dev/zero: this is no pcap' trace --config router/fulmar.toml /dev/zero
	# One frame of 4 GB.
	basenc --base16 --decode <<<D4C3B2A1020004000000000000000000FFFFFFFF010000000000000000000000000000F0000000F0 >huge.pcap
	truncate --size=64G huge.pcap
	refused 'huge.pcap: frame 1*limit of 8 MB' trace --config router/fulmar.toml huge.pcap
}

@test "the chain's files" {
	limited keystore $MiB account show --offline --keystore keystore
	limited ca.pem $MiB account show --keystore keystore --url https://127.0.0.1:9 --ca-file ca.pem
	limited root.trc $MiB roots set root.trc --keystore keystore
	limited event 480 topic publish "$somebody" --file event --keystore keystore
	jq --raw-output '.[0]' keystore >bare
	sed 's/]/,/' misplaced >damaged
	echo "KEY=$(<bare)" >settings
	# Some writers of JSON escape each slash, and some each plus.
	printf '["AP%s"]' "$(printf '\\/%.0s' {1..42})" >slashes
	printf '["AP%s"]' "$(printf '\\u002B%.0s' {1..42})" >pluses
	for file in keystore misplaced bare damaged settings slashes pluses; do
		refused "$file: it holds a private key" topic publish "$somebody" --file "$file" --keystore keystore --url http://127.0.0.1:9
	done
	echo '["no key"]' >list
	refused 127.0.0.1:9 topic publish "$somebody" --file list --keystore keystore --url http://127.0.0.1:9
	limited tls.pem $MiB ledger --store ledger.db --tls-cert tls.pem --tls-key server/server.key
	limited tls.key $MiB ledger --store ledger.db --tls-cert server/server.pem --tls-key tls.key
	router_with '[chain]' 'keystore = "../keystore"' '[issuer]' 'certificate = "as.pem"'
	limited router/as.pem $MiB issuer register --config router/more.toml
}

@test "the files of key servers, their clients and the guard" {
	for file in server/server.{pem,key}; do limited "$file" $MiB check --config server/fulmar.toml; done
	for file in server/ca.{pem,key}; do limited "$file" $MiB key-server renew --config server/fulmar.toml; done
	limited peer.pem $MiB key-server trust --config server/fulmar.toml --as 64497 --ca peer.pem
	for file in host/{ca.pem,client.pem,client.key}; do limited "$file" $MiB key fetch --config host/keys.toml --protocol 1 --secret-value; done
	limited master.key $((4 * KiB)) key derive --master master.key --src-ia 64496 --dst-ia 64497 --protocol 1

	printf '%s\n' 'keys = { as = 64496, master = "server/keys/master0.key" }' \
		'guard = { devices = ["eth0"], rpki = "roas", services.dns.listen = ["192.0.2.2:53"] }' >guard.toml
	truncate --size=64G roas
	refused 'roas: it is past the limit of 512 MiB' check --config guard.toml
	truncate --size=500M roas
	refused 'roas*limit of 1 MiB for a record' check --config guard.toml
	ln -sf /dev/zero roas
	refused 'roas: it is not a regular file' check --config guard.toml
	rm roas
}

@test "the overlay's files" {
	limited overlay.toml $MiB overlay sign overlay.toml --key admin.key --out signed.json
	limited admin.key $((4 * KiB)) overlay sign overlay.toml --key admin.key --out signed.json
	limited signed.json $MiB overlay rollout signed.json --config client.toml
	limited topology.json $MiB check --config client.toml
	limited client.key $((4 * KiB)) check --config client.toml
	limited token $KiB check --config client.toml
	limited client.state/overlay-topology.json $MiB check --config client.toml
	limited client.state/overlay.json $((4 * KiB)) run --config client.toml
}

@test "standard input" {
	refused "standard input is larger than the limit of $MiB bytes" glwp allocation </dev/zero
	refused "line 1: it is longer than the limit of $MiB bytes" trace --jsonl </dev/zero
	refused 'as a keystore is' glwp allocation <misplaced
	refused 'as a keystore is' trace --jsonl <misplaced
}

@test "deep nesting" {
	for start in '[' '{a='; do
		{ echo -n 'a = ' && repeated 60000 "$start"; } >deep.toml
		refused 'deep.toml*recursion depth' check --config deep.toml
		refused 'deep.toml*recursion depth' lab machines deep.toml
		refused 'deep.toml*recursion depth' overlay sign deep.toml --key admin.key --out signed.json
	done
	cp -r router deep
	# Under a key that is ignored, so that no type ends it early.
	{ echo -n '{"ignored": ' && repeated 60000 '['; } >deep/topology.json
	refused topology.json check --config deep/fulmar.toml
	refused topology.json glwp discover --path deep/topology.json
	refused topology.json overlay rollout deep/topology.json --config client.toml
}

@test "tiny tables" {
	# tables COUNT: sixty to a line.
	tables() { seq --format "%.0f$(repeated 60 .a)=1" $(($1 / 60)); }
	for command in "check --config" "lab machines" "overlay sign --key admin.key --out signed.json"; do
		read -ra words <<<"$command"
		tables 480000 >tables.toml
		refused 'tables.toml*the limit is 65536' "${words[@]}" tables.toml
		# As many as may be fit the cap.
		tables 65536 >tables.toml
		refused 'tables.toml*@(unknown field|no version)' "${words[@]}" tables.toml
	done
}

# cut_off ADDRESS [START]: the listener hangs up on a client that sends START and then never stops.
cut_off() {
	local status=0
	{ printf '%b' "${2:-}" && tr '\0' a </dev/zero; } | at client timeout 1m socat -u - "$1" 2>socat.log || status=$?
	grep -qE 'Broken pipe|reset by peer' socat.log || fail "$1 did not hang up: status $status: $(<socat.log)"
}

# posted URL BYTES [OPTION]...: prints the status with which a body of that size is answered.
posted() {
	head -c "$2" /dev/zero >body
	at client curl --noproxy '*' --silent --max-time 60 --output /dev/null --write-out '%{http_code}' --data-binary @body "$1" "${@:3}"
}

@test "an agent's control socket, a relay's socket and its adapters" {
	start client client "${capped[@]}" fulmar run --config client.toml
	eventually agent_status client
	cut_off "UNIX-CONNECT:$(echo client.run/*.sock)"
	cut_off "UNIX-CONNECT:$(echo client.run/*.relay)"
	node -e 'const { connect } = require("net"), socket = process.argv[1];
		for (let silent = 0; silent < 64; silent++) connect(socket);
		connect(socket).on("data", () => process.exit(1)).on("error", () => {}).on("close", () => process.exit(0)).write("status\n")' \
		client.run/*.sock
	eventually agent_status client

	cut_off "TCP:$adapter" 'GET / HTTP/1.1\r\nLong: '
	websocket='GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n'
	websocket+='Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n'
	# shellcheck disable=SC2016 # A frame of 1 TiB, once the handshake is answered.
	run ! at client timeout 1m bash -c 'exec 5<>"/dev/tcp/${0/://}" && printf "$1" >&5 && read -r _ <&5 &&
		printf "\x82\xff\0\0\1\0\0\0\0\0" >&5 && exec cat /dev/zero >&5' "$adapter" "$websocket"
	eventually grep -q 'Message too long' client.log

	cut_off TCP:127.0.0.1:7004 'POST / HTTP/1.1\r\nLong: '
	[[ $(posted 127.0.0.1:7004 $((37 * KiB)) --header 'Authorization: Bearer token') == 413 ]]
	agent_status client
	stop client
}

@test "an agent's answer" {
	start client client fulmar run --config client.toml
	eventually agent_status client
	socket=$(echo client.run/*.sock)
	rm "$socket"
	printf '%s\n' 'read -r _ && printf {\" && exec tr "\0" a </dev/zero' >endless
	start client endless socat "UNIX-LISTEN:$socket,fork" 'EXEC:bash endless'
	eventually socat -u /dev/null "UNIX-CONNECT:$socket"
	for command in status upgrade; do refused "answer is past the limit of $((64 * MiB)) bytes" $command --config client.toml; done
	stop endless
	stop client
}

@test "a key server's port" {
	sed -i "/^\[agent\]/a runtime_dir = '$PWD/run'" server/fulmar.toml
	start client server "${capped[@]}" fulmar run --config server/fulmar.toml
	fetch=(at client fulmar key fetch --config host/keys.toml --protocol 1 --src-ia 64496 --dst-ia 64496 --src-host 127.0.0.1)
	eventually "${fetch[@]}"
	# A TLS record that begins a greeting of 16 MiB.
	cut_off TCP:127.0.0.1:30260 '\x16\x03\x01\x40\x00\x01\xff\xff\xff'
	"${fetch[@]}"
	stop server
}

@test "the ledger's port" {
	start client ledger "${capped[@]}" --nofile=1024 fulmar ledger --store ledger.db
	eventually at client fulmar account fund --keystore keystore
	cut_off TCP:127.0.0.1:9000 'POST /v2/gas HTTP/1.1\r\nLong: '
	[[ $(posted 127.0.0.1:9000/v2/gas $((2 * MiB + 1)) --header 'Content-Type: application/json') == 413 ]]
	[[ $(seated client 127.0.0.1:9000 970) == 960 ]]
	eventually at client fulmar account show --keystore keystore
	printf '\0\xff\xff\xff\xff' >message
	at client curl --noproxy '*' --silent --max-time 60 --include --http2-prior-knowledge --data-binary @message \
		--header 'Content-Type: application/grpc' 127.0.0.1:9000/sui.rpc.v2.LedgerService/GetObject >answer
	grep "too%20large.*$((4 * MiB))" answer

	at client fulmar account send --to "$somebody" --amount 1MIST --keystore keystore
	journal=$(dirname "$(find keystore.journal -name '*lock' -print -quit)")
	limited "$journal/in-flight.json" $((16 * MiB)) account send --to "$somebody" --amount 1MIST --keystore keystore
	stop ledger
}

@test "a node's answer" {
	# HTTP/2: settings, and once the request has begun, headers and the start of a message of 4 GiB.
	cat >node <<-'END'
		printf '\0\0\0\4\0\0\0\0\0'
		LC_ALL=C grep --quiet --null-data $'\1\4$'
		printf '\0\0\x14\1\4\0\0\0\1\x88\x0f\x10\x10application/grpc'
		printf '\0\0\5\0\0\0\0\0\1\0\xff\xff\xff\xff'
		cat >/dev/null
	END
	start client node socat TCP-LISTEN:9001,bind=127.0.0.1,fork 'EXEC:bash node'
	eventually at client socat -u /dev/null TCP:127.0.0.1:9001
	refused "127.0.0.1:9001*$((32 * MiB)) bytes" account show --keystore keystore --url http://127.0.0.1:9001
	stop node
}
