#!/usr/bin/env bats
# The manual's configuration keys and commands are those of the binary.

# shellcheck disable=SC2013,SC2016 # Keys are single words, and the backticks are literal.
bats_require_minimum_version 1.5.0
load helpers

setup_file() {
	cd "$BATS_FILE_TMPDIR" || return
	# In a shell of its own, since bats traces every command.
	bash -ec "$(declare -f probe walk); walk '' @" >accepted
}

setup() {
	cd "$BATS_FILE_TMPDIR" || return
	docs=$BATS_TEST_DIRNAME/../docs
}

# probe TOML: sets $refusal.
probe() {
	echo "$1" >probe.toml
	refusal=$(fulmar check --config probe.toml 2>&1) || true
}

# walk KEY TOML: prints KEY and every key under it, with * for a name that the user chooses. TOML has @ in the place of
# a table's content. Each table refuses an unknown key by listing those that it knows.
walk() {
	local key refusal
	probe "${2/@/zzz = 1}"
	case $refusal in
	*'unknown field `zzz`'*)
		[[ ! $1 ]] || echo "$1"
		for key in $(grep -oP '`\K\w+(?=`)' <<<"${refusal#*\`zzz\`}"); do walk "${1:+$1.}$key" "${2/@/$key = \{@\}}"; done
		;;
	*'expected a sequence'*) walk "$1" "${2/\{@\}/[\{@\}]}" ;;
	*'unknown variant'*) echo "$1" ;;
	*'.zzz: '*) echo "$1" && walk "$1.*" "${2/@/1 = \{@\}}" ;;
	*'line 1: '*'missing field'*) echo "$1 ignores unknown keys" >&2 && return 1 ;;
	*'line 1: '*) echo "$1" ;;
	*) echo "$1 ignores unknown keys: $refusal" >&2 && return 1 ;;
	esac
}

# Prints the keys of every table in the manual with the columns Key and Default. Such a table may leave out a common
# start, such as `guard.`, so it gets the one under which most of its rows are accepted. If that is no more than half
# of them, it is about another file.
documented() {
	awk '
		function finish(   start, best, most, hits, row) {
			for (start in starts) {
				hits = 0
				for (row = 1; row <= count; row++) hits += (start rows[row]) in accepted
				if (hits > most) { most = hits; best = start }
			}
			if (2 * most > count) for (row = 1; row <= count; row++) print best rows[row]
			count = inside = 0
		}
		BEGIN { starts[""] }
		NR == FNR { accepted[$0]; starts[$0 "."]; next }
		!/^\|/ && inside { finish() }
		/^\| Key[^|]*\| Default / { inside = 1 }
		inside {
			split($0, cells, "|")
			for (span = split(cells[2], spans, "`") - 1; span > 0; span -= 2) {
				gsub(/[A-Z]+/, "*", spans[span])
				rows[++count] = spans[span]
			}
		}
		END { finish() }
	' accepted "$docs"/*.md | sort -u
}

@test "every key that the binary accepts is in the manual" {
	grep -qxF 'gateway.peers.*.buy.lease' accepted
	grep -qxF 'key_server.peer.servers' accepted
	documented >in-manual
	# A table needs no row of its own, and one row will do for all names of a map.
	run -0 awk '
		NR == FNR { known[$0]; known[$0 ".*"]; while (sub(/\.[^.]*$/, "")) known[$0]; next }
		!($0 in known)' in-manual accepted
	[[ ! $output ]]
}

@test "every key in the manual is accepted" {
	run -1 grep -vxFf accepted <(documented)
}

@test "the index of configuration.md has every table" {
	diff <(grep -vF . accepted | sort) <(grep '^| \[`\[' "$docs/configuration.md" | grep -oP '`\[\K\w+(?=\]`)' | sort -u)
}

# commands [WORD]...: prints a row of commands.md for each command under these that does something itself.
commands() {
	local help usage name
	help=$(fulmar "$@" --help)
	usage=${help#*Usage: } && usage=${usage%%$'\n'*} && usage=${usage/ \[OPTIONS\]/}
	[[ $usage == *' <COMMAND>' ]] || echo "| \`${usage//|/\\|}\` | ${help%%$'\n'*}. |"
	[[ $help != *$'\nCommands:\n'* ]] || while read -r name _ && [[ $name ]]; do
		[[ $name == help ]] || commands "$@" "$name"
	done <<<"${help#*$'\nCommands:\n'}"
}

@test "commands.md has every command as its help describes it, and no other" {
	diff <(bash -ec "$(declare -f commands); commands" | sort) <(grep '^| `fulmar ' "$docs/commands.md" | sort)
}
