# Prints each subcommand and flag of `fulmar`, and each target, demo and suite of `make`, that these pages name and that
# does not exist. It reads blocks of shell, spans of code, and the first column of a table that a command heads.

function fault(text) { print FILENAME ":" FNR ": " text }

function help(command,    line, program) {
	if (!(command in helps)) {
		for (program = command " --help 2>&1"; (program | getline line) > 0;) helps[command] = helps[command] "\n" line
		close(program)
	}
	return helps[command]
}

function has_subcommands(command) { return help(command) ~ /\nCommands:/ }

# These two check the command whose arguments start at words[at].
function fulmar(at,    command, word) {
	for (command = "fulmar"; at <= count && (word = words[at]) != "fulmar"; at++) {
		if (word ~ /^--[a-z]/) {
			sub(/=.*/, "", word)
			if (help(command) !~ "\n +(-[a-zA-Z], )?" word "([ \n.[]|$)") fault("`" command "` has no " word)
		} else if (word ~ /^[a-z][a-z-]*$/ && has_subcommands(command)) {
			if (help(command) !~ "\n  " word " ") return fault("`" command "` has no subcommand " word)
			command = command " " word
		} else if (word ~ /^[a-z]+$/ && command == "fulmar demo") {
			demo(word)
		}
		if (command == "fulmar lab exec") return
	}
}

function make(at,    word) {
	for (; at <= count; at++) {
		word = words[at]
		# A kernel's own targets.
		if (word ~ /^(defconfig|olddefconfig|modules_install)$/) return
		if (word ~ /^[a-z][a-z0-9-]*$/ && !(word in targets)) fault("there is no `make " word "`")
		if (word ~ /^DEMO=[a-z]+$/) demo(substr(word, 6))
		if (word ~ /^SUITE=[a-z-]+$/ && system("test -e tests/" substr(word, 7) ".bats")) fault("there is no " word)
	}
}

function demo(name) { if (help("fulmar demo") !~ "- " name ":") fault("there is no demo " name) }

function check(code,    commands, n, inner, at) {
	sub(/(^| )#.*/, "", code)
	while (match(code, /\$\([^()]*\)/)) {
		inner = substr(code, RSTART + 2, RLENGTH - 3)
		code = substr(code, 1, RSTART - 1) "X" substr(code, RSTART + RLENGTH)
		check(inner)
	}
	gsub(/[]["']/, " ", code)
	for (n = split(code, commands, /[;&]| \|+ /); n; n--) {
		count = split(commands[n], words, " ")
		for (at = 1; at < count; at++) {
			if (words[at] ~ /(^|build\/|bin\/)fulmar$/ && words[at - 1] != "--unit") { fulmar(at + 1); checked++ }
			if (words[at] == "make") { make(at + 1); checked++ }
		}
	}
}

function check_spans(text, prefix,    parts, n, at) {
	n = split(text, parts, "`")
	for (at = 2; at < n; at += 2) check(prefix parts[at])
}

BEGIN { while ((getline line <"Makefile") > 0) if (sub(/:.*##.*/, "", line)) targets[line] }
/^ *```/ { language = language ? "" : $1; next }
language && language !~ /sh$|console$/ { next }
language || /^    (sudo |fulmar |make )/ {
	if (language ~ /console$/ && !/^\$ /) next
	continued = continued $0
	if (sub(/\\$/, "", continued)) next
	check(continued)
	continued = ""
	next
}
!/^\|/ { heading = "" }
{ check_spans($0, "") }
heading { split($0, cells, "|"); check_spans(cells[2], heading) }
/^\| `fulmar [a-z -]+(\.\.\.)?` \| What it does/ { split($0, cells, "`"); heading = cells[2] " " }
END { if (!checked) print "no command was found" }
