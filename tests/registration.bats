#!/usr/bin/env bats
# Registering ASes on `fulmar ledger`, with certificates and TRCs that upstream's scion-pki has just made.

bats_require_minimum_version 1.5.0
load helpers
load upstream

as=1-ff00:0:111

# ISD 1 has a core AS that issues for $as, and ISD 2 is apart. The account `admin` may set roots.
setup() {
	cd "$BATS_TEST_TMPDIR" || return
	need_upstream scion-pki
	test_crypto pki
	cp -r pki/ASff00_0_111/crypto .
	ca=(--ca pki/ASff00_0_110/crypto/ca/ISD1-ASff00_0_110.ca.crt --ca-key pki/ASff00_0_110/crypto/ca/cp-ca.key)
	chain=crypto/as/ISD1-ASff00_0_111.pem
	trc=pki/trcs/ISD1-B1-S1.trc

	mkdir keys
	head -c 16 /dev/urandom | base64 | tee keys/master0.key >keys/master1.key
	jq --null-input --arg ia $as '{isd_as: $ia, mtu: 1472, border_routers: {br: {internal_addr: "192.0.2.1:30001",
		interfaces: {"1": {isd_as: "1-ff00:0:110", link_to: "parent", mtu: 1472,
			underlay: {local: "198.51.100.1:50001", remote: "198.51.100.2:50001"}}}}}}' >topology.json

	timeout 120 fulmar ledger --listen 127.0.0.1:0 --store ledger.db \
		--admin "$(fulmar account new --keystore admin.keystore)" >url 2>ledger.log 3>&- &
	ledger=$!
	eventually test -s url
	account admin
	account alice
}

teardown() { kill "$ledger"; }

test_crypto() {
	cat >pki.topo <<-END
		ASes:
		  "1-ff00:0:110": {core: true, voting: true, authoritative: true, issuing: true}
		  "$as": {cert_issuer: "1-ff00:0:110"}
		  "2-ff00:0:210": {core: true, voting: true, authoritative: true, issuing: true}
	END
	# shellcheck disable=SC2154
	"$upstream/scion-pki" testcrypto --topo pki.topo --out "$1" >pki.log
}

# account NAME: a funded account, and NAME.toml for the AS's router with that account.
account() {
	cat >"$1.toml" <<-END
		general = { id = "br", config_dir = "." }
		links.1.rate = "20mbit"
		agent.state_dir = "$1.state"
		chain = { url = "$(<url)", keystore = "$1.keystore" }
		[issuer]
	END
	[[ -f $1.keystore ]] || fulmar account new --config "$1.toml"
	fulmar account fund --config "$1.toml"
}

roots() { fulmar roots "$@" --config admin.toml; }
register() { fulmar issuer register --config "${1:-alice}.toml" --json; }
balance() { fulmar account show --config alice.toml --json | jq .balance; }

# reissue OPTION...: replaces the AS's chain and key.
reissue() {
	"$upstream/scion-pki" certificate create --force --bundle "${ca[@]}" --not-after 1d "$@" \
		"pki/ASff00_0_111/$chain" "$chain" crypto/as/cp-as.key
}

# refused TEXT: registering fails with that text, and costs nothing.
refused() {
	local before
	before=$(balance)
	run ! register
	[[ $output == *"$1"* ]] || fail "not $1: $output" || return
	[[ $(balance) == "$before" ]]
}

# is_past startdate|enddate: of the AS certificate.
is_past() { (($(date +%s) > $(date +%s --date "$(openssl x509 -in "$chain" -noout "-$1" | cut -d= -f2)"))); }

@test "an AS registers under the roots of a TRC, renews, and moves to another account" {
	roots set pki/trcs/*.trc --json >roots.json
	holds roots.json 'map(.isd_as) == ["1-ff00:0:110", "2-ff00:0:210"]'
	register | holds /dev/stdin '.action == "registered"'
	register | holds /dev/stdin '.action == "unchanged"'

	cp -r crypto/as first
	eventually is_past startdate
	reissue
	register | holds /dev/stdin '.action == "renewed"'
	account bob
	register bob | holds /dev/stdin '.action == "registered"'

	cp first/* crypto/as
	refused EOlderCertificate
}

@test "a TRC in PEM or DER and the root certificate itself give the same root" {
	local root=pki/ASff00_0_110/crypto/ca/ISD1-ASff00_0_110.root.crt format digest
	digest=$(openssl x509 -in $root -outform der | sha256sum | cut -d' ' -f1)
	for format in pem der; do "$upstream/scion-pki" trc format --format $format --out "trc.$format" "$trc"; done
	for file in trc.pem trc.der $root; do
		roots set "$file" --json | holds /dev/stdin "map(.sha256) == [\"$digest\"]"
		[[ $(roots show) == *"1-ff00:0:110"*"$digest" ]]
		roots remove 1 --json | holds /dev/stdin '. == []'
	done
}

@test "only the administrator sets roots, and only to roots" {
	run -1 fulmar roots set "$trc" --config alice.toml
	[[ $output == *"does not hold the RootCap"* ]]
	run -2 roots set "$trc" "$chain"
	[[ $output == *"$chain"*ENotRootCertificate* ]]
	head -c 900 "$trc" >cut.trc
	run -2 roots set cut.trc
	[[ $output == *"cut.trc: it is not a valid TRC"* ]]
	"$upstream/scion-pki" certificate create --profile cp-root --curve P-384 "$chain" p384.crt p384.key
	run -2 roots set p384.crt
	[[ $output == *"only P-256 with SHA-256"* ]]
	roots show --json | holds /dev/stdin '. == []'
}

@test "a chain counts only under a stored root of its own ISD" {
	roots set pki/trcs/ISD2-B1-S1.trc
	refused ENoRoots
	test_crypto impostor
	roots set impostor/trcs/ISD1-B1-S1.trc
	refused EUnknownRoot
	roots set "$trc" impostor/trcs/ISD1-B1-S1.trc
	register

	reissue --ca pki/ASff00_0_210/crypto/ca/*.ca.crt --ca-key pki/ASff00_0_210/crypto/ca/cp-ca.key
	refused EDifferentIsd
}

@test "each wrong certificate gets its named refusal before any gas is spent" {
	roots set "$trc"
	reissue --curve P-384
	refused "Sui can verify only P-256 with SHA-256"
	reissue --curve P-521
	refused EOnlyP256WithSha256
	reissue --not-before 1h
	refused ENotYetValid
	reissue --not-after 1s
	eventually is_past enddate
	refused EExpired

	reissue
	cp "$chain" good.pem
	openssl x509 -in good.pem >leaf.pem
	cat "${ca[1]}" leaf.pem >"$chain"
	refused ENotAsCertificate
	cat leaf.pem leaf.pem >"$chain"
	refused ENotCaCertificate
	cat leaf.pem pki/ASff00_0_210/crypto/ca/*.ca.crt >"$chain"
	refused EDifferentIsd
	test_crypto impostor
	cat leaf.pem impostor/ASff00_0_110/crypto/ca/*.ca.crt >"$chain"
	refused EWrongIssuer
	openssl x509 -in leaf.pem -outform der | LC_ALL=C sed 's/AS Certificate/AS Counterfeit/' |
		openssl x509 -inform der | cat - "${ca[1]}" >"$chain"
	refused EBadSignature
	cp leaf.pem "$chain"
	refused "needs two certificates"

	cp good.pem "$chain"
	mv crypto/as/cp-as.key good.key
	cp pki/ASff00_0_111/crypto/as/cp-as.key crypto/as
	refused "the key is not the one in the certificate"
	mv good.key crypto/as/cp-as.key
	register
}
