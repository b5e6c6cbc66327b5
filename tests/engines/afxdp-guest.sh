#!/bin/sh
# For scripts/guest: one router on AF_XDP between two hosts. It prints a JSON object for each flow and each status.
set -eu
export FULMAR_LAB=/tmp/lab
cat >/tmp/network.toml <<-EOT
	version = 1
	engine = "socket"
	engines.core = "afxdp"
	settings = { xdp.mode = "generic", router.bfd.disable = true }
	as.core = { isd_as = "1-ff00:0:110", core = true, hosts = ["alice"], mtu = 9000 }
	as.b = { isd_as = "1-ff00:0:112", hosts = ["bob"], mtu = 9000 }
	link = [{ from = "core#1", to = "b#1", type = "child", mtu = 9000 }]
EOT
fulmar lab up /tmp/network.toml >/dev/null
server=$(fulmar lab address bob --port 31000) config=$(fulmar lab config core) path=$(fulmar lab path alice bob)
fulmar lab exec bob fulmar perf server --listen "$server" --time 3m >/dev/null 2>&1 &
until fulmar lab exec bob grep -q ":$(printf %X 31000) " /proc/net/udp; do sleep 0.2; done

flow() { fulmar lab exec alice fulmar perf client --json "$server" --path "$path" --size "$1" --rate $(($1 / 4))kbit --time 1s; }
status() { fulmar lab exec core fulmar status --json --config "$config"; }

flow 500
flow 8800
status

fulmar lab stop core
fulmar lab exec core fulmar detach --config "$config" >/dev/null 2>&1
sed -i 's/"generic"/"native"/' "$config"
fulmar lab exec core timeout 60 fulmar run --engine afxdp --config "$config" >&2 || true

for device in int0 ext1; do fulmar lab exec core /usr/local/bin/ip link set dev $device mtu 3498; done
fulmar lab start core
# With its headers, such a packet fills the MTU.
flow 3390
status
fulmar lab stop --kill core
flow 3390
