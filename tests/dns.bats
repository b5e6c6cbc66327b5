#!/usr/bin/env bats
# The EDNS(0) option between Debian's dig and nsd, and the guard's truncated replies.
# shellcheck disable=SC2154

bats_require_minimum_version 1.5.0
load helpers
load guard

# Where the client's proxies listen.
over4=127.0.0.53 over6=127.0.0.54 strict=127.0.0.55 lenient=127.0.0.56 keyless=127.0.0.57 tapped=127.0.0.58

setup_file() {
	internet_up client server outsider ckeys1 skeys1
	key_servers
	start_key_server ckeys1
	start_key_server skeys1
	start_nsd server 5353 127.0.0.1 ::1
	start_nsd skeys1
	serve </dev/null
	write_config client <<-EOT
		[dns]
		sign = [
			{ listen = "$over4:53", server = "$(ip4 server):53", as = $server_as },
			{ listen = "$over6:53", server = "[$(ip6 server)]:53", as = $server_as },
			{ listen = "$strict:53", server = "$(ip4 skeys1):53", as = $server_as },
			{ listen = "$lenient:53", server = "$(ip4 skeys1):53", as = $server_as, unsigned = "pass" },
			{ listen = "$keyless:53", server = "$(ip4 server):53", as = 64511 },
			{ listen = "$tapped:53", server = "$(ip4 server):54", as = $server_as },
		]
	EOT
	start_agent client
}

teardown_file() { internet_down; }

setup() { cd "$scratch" || return; }

# serve <TABLES: starts the server's proxies afresh, with these beside them.
serve() {
	remove_agent server
	write_config server <<-EOT
		[dns]
		threads = 2
		verify = [
			{ listen = "$(ip4 server):53", name_server = "127.0.0.1:5353" },
			{ listen = "[$(ip6 server)]:53", name_server = "[::1]:5353" },
		]
		$(cat)
	EOT
	start_agent server
	eventually status_is server 'all(.dns.proxies[]; .key == "ready")'
}

# guard [SETTING]... : the table of the service's guard.
guard() { printf '%s\n' '[guard.services.dns]' "listen = ['$(ip4 server):53', '[$(ip6 server)]:53']" "$@"; }

# counted NODE REASON CONDITION
counted() { eventually status_is "$1" "[.dns.proxies[].reasons.$2] | add $3"; }

unanswered() { ! wait=1 resolves "$@"; }

# capture: puts a signed query, which the server has not seen, in the file `query`.
capture() {
	rm -f query
	start server tap socat -u UDP4-RECVFROM:54 CREATE:query
	eventually listens server udp 54
	at client dig +tries=1 +timeout=1 "@$tapped" www.example.org >/dev/null 3>&- &
	eventually test -s query
}

@test "dig's signed query is answered over IPv4 and IPv6, and neither end sees the option" {
	local proxy edns
	for proxy in $over4 $over6; do
		for edns in +edns +noedns; do
			diff <(at client dig +tries=1 $edns +noall +comments +answer +additional +qid=7 "@$proxy" www.example.org) \
				<(at server dig $edns +noall +comments +answer +additional +qid=7 -p 5353 @127.0.0.1 www.example.org)
		done
	done
	counted server signed_query '== 4'
	counted client signed_answer '== 4'
}

@test "the name server sees the client's address, signed or not, over UDP and TCP" {
	local family transport node
	start server seen tcpdump -Z root --immediate-mode -lnqi lo dst port 5353
	eventually grep -q listening seen.log
	for transport in +notcp +tcp; do
		resolves client $over4 $transport
		resolves client $over6 $transport
		for family in ip4 ip6; do resolves outsider "$($family server)" $transport; done
	done
	for family in ip4 ip6; do
		for node in client outsider; do
			for transport in UDP tcp; do eventually grep " $($family $node)\\.[0-9]* > .*: $transport" seen.log; done
		done
	done
	stop seen
}

@test "the server's own machine is answered, and the network cannot reach the proxy's inner socket" {
	local port
	for port in $(at server ss --no-header -4lun | sed -n 's/.* 0\.0\.0\.0:\([0-9]\+\) .*/\1/p'); do
		echo stray | at outsider socat -u - "UDP:$(ip4 server):$port"
	done
	[[ $port ]]
	resolves server "$(ip4 server)"
	resolves server "$(ip6 server)"
	counted server unexpected '== 0'
}

@test "an answer too large for UDP comes by TCP" {
	run -0 at client dig +noedns "@$over4" big.example.org TXT
	[[ $output == *'Truncated, retrying in TCP'*'ANSWER: '[1-9]* ]]
}

@test "one address holds only 32 connections" {
	[[ $(seated outsider "$(ip4 server):53" 40) == 32 ]]
	counted server stream_refused '== 8'
	eventually resolves outsider "$(ip4 server)" +tcp
}

@test "a server without the proxy ignores the option, and its answer counts only by choice" {
	resolves client $lenient
	run -0 at client dig +noedns "@$lenient" www.example.org
	[[ $output == *192.0.2.80* && $output != *OPT* ]]
	unanswered client $strict
	counted client unsigned '== 1'
}

@test "without a key the client gets SERVFAIL" {
	[[ $(at client dig +tries=1 "@$keyless" www.example.org) == *SERVFAIL* ]]
	status_is client '.dns.proxies[4].key | contains("no keys")'
}

@test "a query counts once, and from no other address" {
	capture
	at client sh -c "for _ in 1 2; do socat -u OPEN:query UDP:$(ip4 server):53; done"
	at outsider socat -u OPEN:query "UDP:$(ip4 server):53"
	# A busy machine may take so long that the copies are refused for their age.
	eventually status_is server '.dns.proxies[0].reasons | .replay + .bad_tag + .stale >= 2'
	status_is server '.dns.proxies[0].reasons | .stale > 0 or (.replay == 1 and .bad_tag == 1)'
}

@test "a stream of queries is answered whole" {
	echo 'www.example.org A' >queries
	run -0 at client dnsperf -s $over4 -d queries -n 5000 -q 50 -l 20
	[[ $output =~ Queries\ completed:\ +5000\  ]]
}

@test "the guard leaves signed queries to the proxy, and a false option is no way round it" {
	local false_option=+ednsopt=65401:00480000fbf1000000000000000000000000000000000000
	resolves outsider "$(ip4 skeys1)" +nocookie "$false_option"
	guard 'unsigned = "drop"' | serve
	resolves client $over4
	resolves client $over6
	unanswered outsider "$(ip4 server)"
	unanswered outsider "$(ip4 server)" +nocookie "$false_option"
	counted server stale '== 1'
	counted server plain_query '== 0'
	status_is server '.guard.reasons.dns_option == 3'
}

@test "the guard's block list and rates hold for signed queries" {
	{ printf '[guard]\nblock = ["AS%s"]\n' "$client_as" && guard; } | serve
	unanswered client $over4
	counted server signed_query '== 0'
	{ printf '[guard]\nas_rate = 5\n' && guard; } | serve
	echo 'www.example.org A' >queries
	at client dnsperf -s $over4 -d queries -n 100 -t 0.5 >/dev/null
	counted server as_rate '> 50'
	counted server signed_query '>= 5'
}

# truncated FAMILY [DIG OPTION]...: a query gets a truncated reply, as large as itself at most.
truncated() {
	local sent received
	at outsider dig +ignore +qr +tries=1 +timeout=1 "@$($1 server)" "${@:2}" big.example.org TXT >reply
	read -r sent received < <(sed -n 's/^;; \(QUERY SIZE\|MSG SIZE  rcvd\): //p' reply | xargs)
	grep -q 'flags: qr tc rd; QUERY: 1, ANSWER: 0' reply && ((received <= sent)) && ! grep -iE 'malformed|extra' reply
}

@test "past the limit a query gets a truncated reply, no larger, and TCP still answers" {
	local family
	guard 'prefix_rate = 1' | serve
	for family in ip4 ip6; do
		eventually truncated $family +dnssec
		[[ $(grep -c 'EDNS: version: 0, flags: do' reply) == 2 ]]
		eventually truncated $family +noedns
		resolves outsider "$($family server)" +tcp
	done
}

@test "without a proxy the option earns nothing" {
	remove_agent server
	guard 'unsigned = "drop"' | write_config server
	start_agent server
	unanswered client $over4
	status_is server '.guard.reasons | (.dns_option // 0) == 0 and .unsigned_dropped == 1'
}

@test "restarts add one rule in all, and the manual's commands remove it" {
	[[ $(at server ip rule show table 65401 | wc -l) == 1 ]]
	sed -n '/^ip r/p' "$tests/../docs/dns.md" | at server sh -e
	[[ ! $(at server ip rule show table 65401) && ! $(at server ip route show table 65401) ]]
}
