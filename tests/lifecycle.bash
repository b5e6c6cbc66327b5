# What the tests of upgrades and devices share. They work on `core` of networks/line.toml. Needs helpers.bash.
# shellcheck shell=bash

# core COMMAND [OPTION]...: one of fulmar's, there and with its configuration.
core() { on core fulmar "$1" --config "$(fulmar lab config core)" "${@:2}"; }

core_is() { router_status core | holds /dev/stdin "$@"; }

# programs: a line `DEVICE MODE ID` for each XDP program.
programs() { on core ip -json link show | jq --raw-output '.[] | select(.xdp) | "\(.ifname) \(.xdp.mode) \(.xdp.prog.id)"'; }

# filters DEVICE: the id of each BPF program on its egress.
filters() { on core tc -json filter show dev "$1" egress | jq '.[].options.prog.id // empty'; }

# All that an agent may attach or pin.
footprint() {
	programs
	on core tc qdisc show
	filters ext1 && filters ext2
	find "$FULMAR_LAB/bpf" | sort
}

# footprint_is TEXT
footprint_is() { diff <(echo "$1") <(footprint) >&2; }

# compile_foreign SECTION PROTOCOL: leaves in foreign.o an XDP program that drops that protocol of IPv4.
# shellcheck disable=SC2154 # helpers.bash sets $tests.
compile_foreign() (
	source "$tests/../scripts/lib.bash"
	"$(llvm clang)" -target bpf -O2 -DSECTION="\"$1\"" -DPROTOCOL="$2" -c "$tests/foreign.bpf.c" -o foreign.o
)

# foreign_program PIN SECTION PROTOCOL: pins such a program, and prints its id.
foreign_program() {
	compile_foreign "$2" "$3" && bpftool prog load foreign.o "$1" && bpftool --json prog show pinned "$1" | jq .id
}

# says PATTERN: the output of `run` has it.
# shellcheck disable=SC2053,SC2154
says() { [[ $output == *$1* ]] || fail "no \"$1\" in: $output"; }
