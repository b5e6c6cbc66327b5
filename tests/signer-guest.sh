#!/bin/sh
# For scripts/guest: a signer and a guard of one AS on a veth, and what comes back of each shape of request.
set -eu
cd /tmp
ip=/usr/local/bin/ip
echo AAECAwQFBgcICQoLDA0ODw== >master.key
chmod 600 master.key
at() { node=$1 && shift && nsenter --net="/run/netns/$node" "$@"; }

for node in 1 2; do $ip netns add $node; done
$ip -n 1 link add wire type veth peer name wire netns 2
for node in 1 2; do
	$ip -n $node address add 192.0.2.$node/24 dev wire
	$ip -n $node address add 2001:db8::$node/64 dev wire nodad
	$ip -n $node link set wire up
	$ip -n $node link set lo up
	cat >$node.toml <<-EOT
		keys = { as = 64496, master = "master.key" }
		agent = { state_dir = "$node.state", runtime_dir = "$node.run" }
		xdp.pin_dir = "/sys/fs/bpf/$node"
	EOT
done
cat >>1.toml <<-EOT
	signer.devices = ["wire"]
	signer.destination = [
		{ prefix = "192.0.2.2", port = 7000, as = 64496 },
		{ prefix = "2001:db8::2", port = 7000, as = 64496, cover_payload = true },
	]
EOT
echo 'guard.services.echo = { listen = ["192.0.2.2:7000", "[2001:db8::2]:7000"], unsigned = "drop" }' >>2.toml

at 2 datagram serve :7000 >/dev/null &
for node in 1 2; do at $node fulmar run --config $node.toml & done
for node in 1 2; do
	until at "$node" fulmar status --config "$node.toml" >/dev/null 2>&1; do
		[ "$(pidof fulmar | wc -w)" -ge 2 ]
		sleep 0.5
	done
done

for offload in on off; do
	for node in 1 2; do at $node /usr/local/bin/ethtool --features wire tx $offload >/dev/null; done
	for server in 192.0.2.2:7000 '[2001:db8::2]:7000'; do
		at 1 datagram send --size 101 --options "$server"
		# Linux 6.1 refuses an offloaded send on a device without checksum offload.
		[ $offload = off ] || at 1 datagram send --size 1001 --segments 5 --replies 2 "$server"
	done
done
