#!/usr/bin/env bats
# The alerts, the dashboard and the roles' restores, on one lab that runs every role. The last test breaks it.
# shellcheck disable=SC2154 # The helpers set them.

bats_require_minimum_version 1.5.0
load helpers
load market
load signet
load monitoring
load overlay

agents=(botnet mallory north alice bob chain)

setup_file() {
	lab_setup
	export scratch
	more_network='
		[settings.metrics]
		prometheus = "127.0.0.1:30442"
		[gateway.victim]
		prefixes = ["192.168.1.0/24"]
		[gateway.mallory]
		prefixes = ["192.168.2.0/24"]' signet_lab 2>/dev/null

	# The botnet's router sells its link, and mallory's gateway buys.
	configure botnet links.1 rate '"100mbit"'
	configure botnet issuer poll '"200ms"'
	configure botnet issuer granularity '"1s"'
	# Its link gives guarantees too.
	configure transit links.3 rate '"100mbit"'
	configure transit glwp listen "\"$(fulmar lab address transit):30270\""
	configure botnet glwp listen "\"$(fulmar lab address botnet):30270\""
	configure transit glwp.neighbours 3 "\"$(fulmar lab address botnet):30270\""
	configure botnet glwp.neighbours 1 "\"$(fulmar lab address transit):30270\""
	restart transit
	restart botnet
	configure mallory gateway.budget amount '"100 SUI"'
	configure mallory gateway.peers.victim reserve '[{}]'
	configure mallory gateway.peers.victim buy '{ bandwidth = "1mbit", max_price = "1 SUI", ases = ["1-ff00:0:666"] }'
	for host in mallory alice bob; do
		configure $host metrics prometheus '"127.0.0.1:30442"'
		restart $host
	done
	start_key_roles
	eventually shows mallory '^fulmar_gateway_peer_state.*"reserved".* 1$'
	for node in botnet mallory north alice bob; do eventually shows $node '^fulmar_chain_up 1'; done
}

teardown_file() { lab_teardown; }
setup() { cd "$scratch" || return; }

# On chain: a key server that is its own client, a guard, a signer, and a relay with a neighbour beside it.
start_key_roles() {
	sign_topology 1 "near=127.0.0.1 far=127.0.0.2" near-far
	adapter=127.0.0.2:7003 relay_table far near '[agent]' 'state_dir = "far.state"' 'runtime_dir = "far.run"' >far.toml
	on chain timeout 10m fulmar run --config far.toml >far.log 2>&1 3>&- &
	disown
	fulmar key-server init --dir keys --as 64496 --prefix 10.0.0.0/16 --address 127.0.0.1:30260 >/dev/null
	fulmar key-server enrol self --config keys/fulmar.toml --protocol guard --out keys/self >/dev/null
	sed -i '/^\[keys\]/a servers = ["127.0.0.1:30260"]\nca = "ca.pem"\ncertificate = "self/client.pem"\nkey = "self/client.key"' \
		keys/fulmar.toml
	cat >>keys/fulmar.toml <<-END
		[agent]
		state_dir = "state"
		runtime_dir = "run"
		[xdp]
		$(grep ^pin_dir "$(fulmar lab config chain)")
		[metrics]
		prometheus = "127.0.0.1:30442"
		[guard.services.echo]
		listen = ["$(fulmar lab address chain):7"]
		[signer]
		devices = ["eth0"]
		destination = [{ prefix = "10.0.99.1", port = 7, as = 64496 }]
		$(relay_table near far)
	END
	on chain timeout 10m fulmar run --config keys/fulmar.toml >keys.log 2>&1 3>&- &
	disown
	eventually scrape chain || fail "$(cat keys.log)"
}

@test "the alerts pass their tests, and each has a test and a section in the runbook" {
	promtool check rules --lint-fatal "$monitoring/alerts.yml"
	promtool test rules "$monitoring/alerts.test.yml"
	diff <(sed -n 's/.*- alert: //p' "$monitoring/alerts.yml" | sort -u) <(sed -n 's/^### \(Fulmar\w*\)$/\1/p' "$tests/../docs/runbook.md" | sort)
	diff <(sed -n 's/.*- alert: //p' "$monitoring/alerts.yml" | sort -u) <(sed -n 's/^ *alertname: //p' "$monitoring/alerts.test.yml" | sort -u)
}

is_quiet() { record "${agents[@]}" >before && record "${agents[@]}" >after && fire before after; }

@test "no alert fires while all is well" { patience=60 eventually is_quiet; }

@test "the agents export every metric and label that an alert or a panel names, and the manual has every metric" {
	record "${agents[@]}" >all
	{
		dashboard_queries
		dashboard_queries | cat - "$monitoring/alerts.yml" | selectors
	} >queries
	(($(wc -l <queries) > 100))
	has_data all <queries
	run ! has_data all <<<'fulmar_received_packets_total{reason="no_such_reason"}'

	for node in "${agents[@]}"; do grep -v router_service_instance_count "$node.scrape" | promtool check metrics; done
	for name in $(jq --raw-output '.name | select(startswith("fulmar_"))' all | sort -u); do
		grep -qF "\`$name\`" "$tests/../docs/metrics.md" || fail "the manual lacks $name"
	done
}

# lose_and_restore NODE FILE...: these go with its configuration and keystore, from the folder that its AS shares.
lose_and_restore() {
	local folder
	folder=$(as_dir "$1")
	as_node "$1" backup "$PWD/$1.backup"
	fulmar lab stop "$1" --kill
	(cd "$folder" && rm -r "$1".* "${@:2}")
	fulmar restore --keep-existing "$1.backup"
	fulmar lab start "$1"
}

@test "once restored, a gateway has its lease, a witness its chains, and a recipient its subscription" {
	lease=$(role_fact mallory gateway '.peers[0].reservations | tojson')
	lose_and_restore mallory state/gateway
	eventually role_is mallory gateway ".peers[0] | .reservations == $lease and .buying.purchases == 0"
	lose_and_restore south state keys crypto topology.json
	[[ $(witness_id south) == "$south" ]]
	lose_and_restore bob
	eventually role_is bob recipient '.subscriptions | length == 1'
	eventually reported notification "$(publish 'price 41')"
}

@test "once restored, a notifier defeats a challenge with a proof from the backup" {
	proofs=$(role_fact alice notifier .proofs)
	event=$(publish 'price 42')
	eventually reported notification "$event"
	# A proof is audited only once its root is on the chain.
	eventually role_is alice notifier ".proofs > $proofs and .in_flight == 0 and .audited == .proofs"
	# So that it cannot get the proof anew.
	rm paths/*
	lose_and_restore alice
	is_cleared "$event"
}

agent_pid() { on "$1" ss --no-header --listening --tcp --processes 'sport = 30442' | grep -oP 'pid=\K\d+'; }

@test "a wrong clock, an empty account, an ending certificate and a broken file fire their alerts" {
	serve victim
	fulmar lab stop mallory
	rm -r "$(as_dir mallory)/state/gateway"
	fulmar account new --keystore empty.keystore >/dev/null
	configure mallory chain keystore "\"$PWD/empty.keystore\""
	fulmar lab start mallory
	grant botnet 0 1 1mbit flow.res
	set_clock botnet 5s

	fulmar key-server renew --config keys/fulmar.toml --valid-for 10days
	echo '[' >>"$(fulmar lab config bob)"
	# No role of its own refuses this, and a gateway is never reloaded.
	configure mallory gateway.budget amount '"99 SUI"'
	for node in chain bob mallory; do kill -HUP "$(agent_pid $node)"; done

	eventually grep -q 'signer: reloaded' keys.log
	for node in bob mallory; do eventually shows $node '^fulmar_reload_refused 1$'; done
	eventually shows mallory '^fulmar_gateway_buying_trouble.* 1$'
	eventually shows mallory '^fulmar_chain_up 1'
	eventually shows botnet '^fulmar_chain_up 1'
	eventually links_are_up botnet transit north site
	record "${agents[@]}" >before
	send mallory victim --rate 500kbit --size 100 --time 500ms --reservation flow.res >/dev/null
	record "${agents[@]}" >after
	fire before after Fulmar{ClockSkew,ChainClockSkew,Demotions}@botnet Fulmar{GasLow,RenewalFailing,PeerUnprotected}@mallory \
		FulmarKeyCertificateExpiring@chain FulmarReloadRefused@{bob,mallory}
}
