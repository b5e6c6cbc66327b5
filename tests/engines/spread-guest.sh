#!/bin/sh
# For scripts/guest: a router with xdp.spread between two hosts. For each mode it prints a flow's report, and how
# often the kernel's thread for the CPU has been woken.
set -eu
export FULMAR_LAB=/tmp/lab
for mode in native generic; do
	cat >/tmp/network.toml <<-EOT
		version = 1
		engine = "socket"
		engines.core = "xdp"
		settings = { xdp.mode = "$mode", xdp.spread = [0], router.bfd.disable = true }
		as.core = { isd_as = "1-ff00:0:110", core = true, hosts = ["alice"] }
		as.b = { isd_as = "1-ff00:0:112", hosts = ["bob"] }
		link = [{ from = "core#1", to = "b#1", type = "child" }]
	EOT
	fulmar lab up /tmp/network.toml >/dev/null
	server=$(fulmar lab address bob --port 31000)
	fulmar lab exec bob fulmar perf server --listen "$server" --time 2m >/dev/null 2>&1 &
	until fulmar lab exec bob grep -q ':7918 ' /proc/net/udp; do sleep 0.2; done
	fulmar lab exec alice fulmar perf client --json "$server" --path "$(fulmar lab path alice bob)" --rate 500kbit --time 1s
	sed -n 's/^voluntary_ctxt_switches:\(.*\)/{"woken": \1}/p' "/proc/$(pgrep -n cpumap)/status"
	fulmar lab down >/dev/null 2>&1
done
