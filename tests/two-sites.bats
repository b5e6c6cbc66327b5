#!/usr/bin/env bats
# What docs/two-sites.md promises, on two boxes that have nothing but their bundles.
# shellcheck disable=SC2154

bats_require_minimum_version 1.5.0
load helpers
load two-sites

setup() { sites_setup; }
teardown() { sites_teardown; }

calls_meet_a_full_link() {
	calls_through_congestion
	holds congestion.json '.load > 3 and .fill > 0.8'
	holds calls.json '.end.sum.packets > 5000'
	echo "# $(jq -c '.end.sum | {packets, lost_packets}' calls.json) $(jq -c . congestion.json)" >&3
}

phones_connect() { at pbx ping -c 1 -W 1 192.168.20.2; }

# office_counts FILTER: a number from its status.
office_counts() { at office fulmar status --json | jq --exit-status "$1"; }

# calls_were_clear [EXCUSED]: but for that many packets, they lost under 0.1% of those that met the full link.
calls_were_clear() { holds calls.json ".end.sum.lost_packets - ${1:-0} < 3000 * 0.001"; }

@test "calls lose under 0.1% while plain TCP and UDP offer three times the link" {
	reserved='.gateway.peers[0].sent.reserved'
	over_rate='.gateway.peers[0].sent.excess + (.reasons.over_rate // 0)'
	sites_up
	# What waited while one of the agent's threads was held up comes all at once, and is above the rate. Only that loss
	# earns another try.
	for _ in 1 2 3 4; do
		reserved_before=$(office_counts "$reserved")
		over_rate_before=$(office_counts "$over_rate")
		calls_meet_a_full_link
		calls_were_clear 2>/dev/null && break
		calls_were_clear "$(office_counts "$over_rate - $over_rate_before")"
	done
	calls_were_clear
	box_is office "$reserved - $reserved_before > 3000 and any(.links[]; .sent.kernel_refused > 0)"
}

@test "without admission the same calls lose at least 3%" {
	sed -i '/^rate = /a settings.admission = false' network.toml
	sites_up
	calls_meet_a_full_link
	holds calls.json '.end.sum.lost_percent >= 3'
}

@test "the boxes restart and reboot in either order" {
	sites_up
	for order in "office branch" "branch office"; do
		stop_fulmar office
		stop_fulmar branch KILL
		run ! phones_connect
		for box in $order; do start_fulmar "$box"; done
		trunk_is_up
		phones_connect
	done
	for box in office branch; do
		reboot_box "$box"
		run ! phones_connect
		start_fulmar "$box"
		trunk_is_up
		eventually phones_connect
	done
}

@test "after an edit, a box with its new bundle works with one that has its old" {
	sites_up
	sed -i 's/^bandwidth = .*/bandwidth = "2mbit"/' network.toml
	install_bundles
	stop_fulmar office
	start_fulmar office
	trunk_is_up
	box_is office '.gateway.peers[0].reserved_bps > 3e6'
	box_is branch '.gateway.peers[0].reserved_bps < 3e6'
	phones_connect
}

@test "a route with a higher metric carries the phones' traffic only while Fulmar is stopped" {
	build_sites
	at office ip route add 192.168.20.0/24 via 192.0.2.2 metric 2000
	at branch ip route add 192.168.10.0/24 via 192.0.2.1 metric 2000
	for box in office branch; do start_fulmar "$box"; done
	trunk_is_up
	phones_connect
	eventually box_is office '.gateway.peers[0].sent.best_effort > 0'
	for box in office branch; do stop_fulmar "$box"; done
	phones_connect
}

@test "a box refuses the other's bundle, and says so" {
	build_sites
	at office cp -a bundles/branch/. /etc/fulmar
	run -1 at office timeout 20 fulmar run
	[[ $output == *"no device has 192.0.2.2"*"wrong host for this bundle"* ]]
	run ! at office ip link show fulmar0
}

@test "WireGuard runs inside the gateways, on the reservation" {
	sed -i '/^\[gateway/,$d' network.toml
	from_guide 'In place of the gateways' >>network.toml
	sites_up
	umask 077
	for box in office branch; do wg genkey >"$box.key"; done
	from_guide /etc/wireguard >office.conf
	sed 's/172.31.0.2/172.31.0.1/; s/192.168.20/192.168.10/' office.conf >branch.conf
	for pair in office:branch branch:office; do
		box=${pair%:*}
		start_at "$box" "$box.log" wireguard-go --foreground wg0
		disown
		eventually at "$box" wg show wg0
		# What wg-quick would do.
		sed -e "/^PrivateKey/s|\.\.\.|$(cat "$box.key")|" -e "/^PublicKey/s|\.\.\.|$(wg pubkey <"${pair#*:}.key")|" \
			-e '/^MTU/d' "$box.conf" >wg0.conf
		at "$box" wg setconf wg0 wg0.conf
		at "$box" ip link set wg0 up mtu "$(sed -n 's/^MTU = //p' "$box.conf")"
		at "$box" ip route add "$(sed -n 's/^AllowedIPs = //p' "$box.conf")" dev wg0
	done
	eventually phones_connect
	start_calls 2
	wait "$calls"
	holds calls.json '.end.sum.lost_packets == 0'
	box_is office '.gateway.peers[0].sent.reserved > 900'
}

@test "the gateway demo shows iperf3 and ping getting through a flood" {
	flood_demo gateway
	holds demo.json '.ok and .goodput_bps >= 0.75 * .reservation_bps and .goodput_bps > 3 * .unreserved.ip_bps'
}
