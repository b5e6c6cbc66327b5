# Follows a guide's own commands on machines of two-sites.bash. Load helpers, upstream and two-sites first.
#
# A block of `sh` begins with a comment that says where it runs: "# On office and branch". Others run on $default_place. The
# machines have no systemd and no ssh, so tests/stand-ins takes the place of systemctl, systemd-run, sudo and rsync.
# shellcheck shell=bash disable=SC2034,SC2154

# guide_setup PAGE [PROGRAM OF UPSTREAM'S]...
guide_setup() {
	guide=$tests/../docs/$1
	scratch=$(mktemp -d /tmp/fulmar.XXXXXX)
	cd "$scratch" || return
	export MACHINE_ROOTS=$scratch/roots
	(($# == 1)) || need_upstream "${@:2}"
	PATH=$tests/stand-ins:$PATH:${XDG_CACHE_HOME:-$HOME/.cache}/fulmar/bin${upstream:+:$upstream}
}

# reachable MACHINE...: puts their /etc where the stand-in for rsync finds it, with the folder that the package makes.
reachable() {
	local machine
	for machine; do
		install -d -m 700 "$MACHINE_ROOTS/$machine/etc/fulmar"
		at "$machine" mount -n --bind "$MACHINE_ROOTS/$machine/etc" /etc
	done
}

# blocks HEADING: writes the blocks of commands under the heading that starts so, or with "" all of them, and prints their names.
blocks() {
	awk -v heading="$1" -v page="${guide##*/}" 'BEGIN { wanted = !heading } /^## / { wanted = !heading || index($0, "## " heading) == 1 }
		/^```/ { file = "" } file && (!is_console || sub(/^\$ /, "")) { print >file }
		wanted && /^```(sh|console)$/ { is_console = /console/; print file = page "." NR }' "$guide"
}

# follow HEADING: runs that section's blocks in order, each on its machines. "The router" and "your own machine" are the
# machines `router` and `own`.
follow() {
	local names block places machine
	mapfile -t names < <(blocks "$1")
	((${#names[@]})) || fail "$guide has no commands under: $1" || return
	for block in "${names[@]}"; do
		read -ra places < <(sed '1!d; /^# On /!d; s///; s/ and / /g; s/the router/router/; s/your own machine/own/' "$block") || true
		for machine in "${places[@]:-$default_place}"; do
			at "$machine" timeout 1m bash -exo pipefail "$block" 3>&- </dev/null ||
				fail "on $machine, under \"$1\"; its units logged:"$'\n'"$(at "$machine" sh -c 'tail /run/*.log')" || return
		done
		touch "$block.done"
	done
}

follow_page() { follow ""; }

# No block of the guide has been left out.
followed_it_all() {
	local block
	for block in $(blocks ""); do [[ -e $block.done ]] || fail "no test runs line ${block##*.} of $guide" || return; done
}
