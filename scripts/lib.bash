# What the scripts share: messages, where things are, and which toolchains to use.
# shellcheck shell=bash

repo=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")

# Exported, so that a script run through sudo finds what the user's run left there.
export XDG_CACHE_HOME=${XDG_CACHE_HOME:-$HOME/.cache}
cache=$XDG_CACHE_HOME/fulmar

rust_version=1.95.0

say() { echo "==> $*" >&2; }

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

as_root() { "$repo/scripts/as-root" "$@"; }

run_bats() {
	say "bats"
	as_root bats --tap --timing --print-output-on-failure "$@" </dev/null | "$repo/scripts/tally"
}

have() { command -v "$1" >/dev/null; }

# at_least VERSION MINIMUM
at_least() { printf '%s\n' "$2" "$1" | sort --check=quiet --version-sort; }

# Prints the name under which one of clang's programs is installed, by the rule of agent/dataplane/build.rs.
llvm() { if have "$1-19"; then echo "$1-19"; else echo "$1"; fi; }

cargo_is_recent() { at_least "$(cargo --version 2>/dev/null | cut -d ' ' -f 2)" "$rust_version"; }

# Falls back to the toolchain that scripts/install adds, which leaves the user's default as it is.
select_rust() {
	cargo_is_recent || export PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
	cargo_is_recent || export RUSTUP_TOOLCHAIN=$rust_version
}

# Debian leaves sbin out of a user's PATH.
PATH=$cache/go/bin:$PATH:/usr/sbin:/sbin:$cache/bin

# Ubuntu 24.04's /usr/sbin/bpftool is a wrapper that refuses any kernel but its own; the real one does not mind.
for tools in /usr/lib/linux-tools/*; do
	if [[ -x $tools/bpftool ]]; then PATH=$tools:$PATH; fi
done
