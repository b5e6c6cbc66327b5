# What the tests of `fulmar capture` and `fulmar top` share. Load helpers.bash and guard.bash first.
# shellcheck shell=bash disable=SC2034,SC2154

# Each has another engine, so one flow from alice to bob meets every way into the tap.
routers=(a core b)

# From setup_file. Alice holds 10 Mbit/s in each AS, which `reserved` uses.
three_engines() {
	lab_setup
	export scratch
	more_network=$'[engines]\na = "socket"\nb = "afxdp"' FULMAR_ENGINE=xdp network line 'hummingbird.freshness="1m"'
	fulmar lab exec bob fulmar perf server --listen "$(fulmar lab address bob --port "$perf_port")" --time 10m \
		>bob.log 2>&1 3>&- &
	disown
	eventually is_listening bob
	grant a 0 1 10mbit a.res
	grant core 1 2 10mbit core.res
	grant b 1 0 10mbit b.res
	jq '.key = "000102030405060708090a0b0c0d0e0f"' core.res >forged.res
}

reserved=(--reservation a.res --reservation core.res --reservation b.res)

# ask ROUTER COMMAND [OPTION]...
ask() { on "$1" timeout 1m fulmar "$2" --config "$(fulmar lab config "$1")" "${@:3}"; }

# begin NAME ROUTER COMMAND [OPTION]...: the same in the background until `finish NAME`, into NAME.out and NAME.err.
begin() {
	rm -f "$1".{out,err}
	fulmar lab exec "$2" fulmar "$3" --config "$(fulmar lab config "$2")" "${@:4}" >"$1.out" 2>"$1.err" 3>&- &
	echo $! >"$1.client"
}

# finish NAME [SIGNAL]: returns its status. The signal 0 leaves it to end by itself.
finish() {
	local client
	client=$(<"$1.client")
	kill -s "${2:-INT}" "$client" 2>/dev/null || true
	eventually test ! -e "/proc/$client/fd/1" || return
	rm "$1.client"
	wait "$client"
}

# From teardown.
end_clients() {
	local file
	for file in "$scratch"/*.client; do
		[[ -e $file ]] || continue
		kill -KILL "$(<"$file")" 2>/dev/null || true
		rm "$file"
	done
}

# tap_is on|off: what the program in the core's kernel reads for each packet.
tap_is() {
	local program map
	program=$(on core ip -json link show ext1 | jq '.[0].xdp.prog.id')
	for map in $(bpftool --json prog show id "$program" | jq '.map_ids[]'); do
		[[ $(bpftool map show id "$map") == *.data.tap* ]] || continue
		bpftool --json map dump id "$map" |
			holds /dev/stdin "(if .[0].value[:8] | all(. == \"0x00\") then \"off\" else \"on\" end) == \"$1\""
		return
	done
	fail "the program has no tap"
}

# A network of its own, in a new $scratch: server's port 7000 takes only signed datagrams, and client signs.
guarded_server() {
	internet_up client server outsider
	echo AAECAwQFBgcICQoLDA0ODw== >master.key
	local keys="keys = { as = $server_as, master = \"$scratch/master.key\" }"
	write_config server <<<"[guard.services.sink]"$'\n'"listen = [\"$(ip4 server):7000\"]"$'\nunsigned = "drop"'
	write_config client <<-EOT
		[signer]
		devices = ["eth0"]
		destination = [{ prefix = "$(ip4 server)/32", port = 7000, as = $server_as }]
	EOT
	sed -i "1i $keys" server.toml client.toml
	start_agent server
	start_agent client
	eventually status_is client '.signer.keys | .missing == 0 and .ready > 0'
}

# datagrams NODE COUNT
# shellcheck disable=SC2016
datagrams() { at "$1" bash -c 'for ((n = 0; n < $1; n++)); do echo hello >"/dev/udp/$0/7000"; done' "$(ip4 server)" "$2"; }
