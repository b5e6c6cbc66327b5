#!/usr/bin/env bats
# What the README and docs/ name exists: pages, headings, commands, flags, targets and tests.
# shellcheck disable=SC2154,SC2016 # The backticks are Markdown's.

bats_require_minimum_version 1.5.0
load helpers

setup() { cd "$tests/.." || return; }

# faults CHECK PAGE...
faults() { awk -f "$tests/manual/$1.awk" "${@:2}"; }

has_no_faults() {
	local found
	found=$(faults "$@") || return
	[[ ! $found ]] || fail "$found"
}

@test "every link leads to a file or a heading, and the README links to every page" {
	has_no_faults links README.md docs/*.md
}

@test "every fulmar command and flag, and every make target, exists" {
	has_no_faults commands README.md docs/*.md
}

@test "every test that the page of the papers names exists" {
	has_no_faults papers docs/papers.md
}

@test "each of those checks finds what is wrong" {
	local page=$BATS_TEST_TMPDIR/page.md
	cat >"$page" <<-'EOT'
		[A page](gone.md), [a heading](#gone), `make gone`, `make demo DEMO=gone` and `fulmar key gone`.
		```sh
		fulmar check --config "$(fulmar lab config --gone)" \
		    --also-gone
		```
		| `fulmar lab` | What it does |
		| `down --gone` | |

		| Tested in |
		| `tests/flood.bats`: `gone`; `agent/wire/tests/glwp.rs`: `gone` |
	EOT
	[[ $(faults links "$page" | grep -c gone) == 2 ]]
	[[ $(faults commands "$page" | grep -c gone) == 6 ]]
	[[ $(faults papers "$page" | grep -c gone) == 2 ]]
}
