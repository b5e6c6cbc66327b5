# Builds tests/networks/soak.toml, and starts the roles that a network file cannot name.
# shellcheck shell=bash disable=SC2034,SC2154

routers=(office transit site botnet)
sellers=(office transit site)
agents=("${routers[@]}" alice bob notary reader near mid far client ckeys server skeys ledger)

build_lab() {
	network soak "ahead=\"$((minutes + 20))m\""
	mkdir reservations
	start_overlay
	start_guard
	start_signet
	patience=60 eventually tunnel_is_reserved
	on carol fulmar glwp discover --path "$(fulmar lab path carol sink)" --timeout 30s
} >>records/jobs.log

tunnel_is_reserved() {
	local gateway
	for gateway in alice bob; do [[ $(router_status $gateway) =~ \"state\":\ ?\"reserved\" ]] || return; done
}

market_address() { fulmar lab address "$1" | sed 's/^10\.0\./10.2./'; }

# run_alone HOST <TABLES: starts an agent there that has these tables, and nothing of the host's SCION AS.
run_alone() {
	cat - >"$(fulmar lab config "$1")" <<-END
		$(cat)
		[agent]
		state_dir = "$PWD/$1.state"
		runtime_dir = "$FULMAR_LAB/run/$1"
		[xdp]
		pin_dir = "$FULMAR_LAB/bpf"
	END
	fulmar lab start "$1"
}

# behind GATEWAY HOST ADDRESS PREFIX: gives the host an address of the gateway's site, and a route to the other site.
behind() {
	on "$1" sysctl --quiet net.ipv4.ip_forward=1
	on "$1" ip route add "$3" via "$(fulmar lab address "$2")"
	on "$2" ip address add "$3" dev eth0
	on "$2" ip route add "$4" via "$(fulmar lab address "$1")" src "$3"
	on mid ip route add "$3" via "$(market_address "$2")"
}

# sign_relays SERIAL: near and far are joined by the gateways' tunnel, and by way of mid.
sign_relays() {
	sign_topology "$1" "near=192.168.1.2 far=192.168.2.2 mid=$(market_address mid)" "near-far:10:256kbit near-mid mid-far"
}

start_overlay() {
	behind alice near 192.168.1.2 192.168.2.0/24
	behind bob far 192.168.2.2 192.168.1.0/24
	sign_relays 1
	relay_table near far | run_alone near
	relay_table far near | run_alone far
	relay_table mid | run_alone mid
	on far timeout $((minutes + 10))m node "$tests/ilp/peer.js" payee "$through_adapter" >records/payee.log 2>&1 &
	disown
	patience=60 eventually grep -q sharedSecret records/payee.log
}

# key_server HOST AS MEMBER [OPTION]...: makes its files, and enrols its one member.
key_server() {
	fulmar key-server init --dir "$1" --as "$2" --address "$(market_address "$1"):30260" --prefix "$(market_address "$3")/32"
	fulmar key-server enrol "$3" --config "$1/fulmar.toml" --out "$3" "${@:4}"
}

# in_folder FOLDER FILE: prints a configuration with the files that it names made absolute.
in_folder() { sed -E "s#\"([^\"/][^\"]*\.(pem|key))\"#\"$PWD/$1/\1\"#" "$1/$2"; }

start_guard() {
	local host demo=$repo/agent/fulmar/src/commands/demo/guard
	name_server=$(market_address server)
	key_server skeys 64496 server --protocol guard
	key_server ckeys 64497 client --prefix "$(market_address client)/32"
	fulmar key-server trust --config skeys/fulmar.toml --as 64497 --ca ckeys/ca.pem --server "$(market_address ckeys):30260"
	fulmar key-server trust --config ckeys/fulmar.toml --as 64496 --ca skeys/ca.pem --server "$(market_address skeys):30260"
	for host in skeys ckeys; do
		in_folder $host fulmar.toml | run_alone $host
	done
	# As on a wire, frames arrive with their checksums finished.
	for host in client server; do on wire.market ethtool --features to-$host tx off gro on; done
	run_alone server <<-END
		$(in_folder server keys.toml)
		[guard.services.dns]
		listen = ["$name_server:53"]
		unsigned = "drop"
	END
	run_alone client <<-END
		$(in_folder client keys.toml)
		[signer]
		devices = ["market0"]
		destination = [{ prefix = "$name_server", port = 53, as = 64496 }]
	END
	printf '%s\n' server: "ip-address: $name_server" "xfrdir: $PWD" "zonesdir: $demo" | cat "$demo/nsd.conf" - >nsd.conf
	on server timeout $((minutes + 10))m nsd -d -c nsd.conf >records/nsd.log 2>&1 &
	disown
	eventually on client dig +tries=1 +timeout=1 "@$name_server" www.example.org
}

# The notifier sends over the reservations that carol buys.
start_signet() {
	local witness profile listen
	witness=$(witness_id site)
	listen=$(fulmar lab address notary --port "$notifier_port")
	topic=$(as_node chain topic create)
	profile=$(as_node notary notifier register --listen "$listen" --witness "$witness" --fee '0.1 SUI' --deposit "$deposit MIST" \
		--bond "$bond MIST" --term $((minutes + 10))m --sla 30s --window 3m --timeout 40s)
	mkdir paths
	cp "$(fulmar lab path notary reader)" paths
	cat >>"$(fulmar lab config notary)" <<-END
		[notifier]
		listen = "$listen"
		profile = "$profile"
		topics = ["$topic"]
		paths = "$PWD/paths"
		reservations = "$PWD/reservations"
	END
	cat >>"$(fulmar lab config reader)" <<-END
		[recipient]
		address = "$(fulmar lab address reader --port "$recipient_port")"
		output = "$PWD/records/reader.jsonl"
		challenge_unwatched = true
		max_challenges = $rounds
	END
	fulmar lab start notary
	fulmar lab start reader
	subscription=$(as_node reader recipient subscribe "$profile" --topic "$topic" --witness "$witness" --wait 2m --json |
		jq --raw-output --exit-status 'select(.state == "active").subscription')
}
