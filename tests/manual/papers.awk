# Prints each test that is named under "Tested in" and is not in the file named before it.

function has(file, name,    line, marked, found) {
	while (!found && (getline line <file) > 0) {
		if (file ~ /\.bats$/) found = index(line, "@test \"" name) == 1
		else if (line ~ /#\[(tokio::)?test/) marked = 1
		else if (line ~ /(fn|fun) [a-z0-9_]+\(/) { found = marked && line ~ "(fn|fun) " name "\\("; marked = 0 }
	}
	close(file)
	return found
}

!/^\|/ { inside = 0 }
inside && !/^\|---/ {
	n = split($0, cells, "|")
	n = split(cells[n - 1], spans, "`")
	if (n < 5) print FILENAME ":" FNR ": it names no test"
	for (at = 2; at < n; at += 2) {
		if (spans[at] ~ /\.(bats|rs|move)$/) file = spans[at]
		else if (!has(file, spans[at])) print FILENAME ":" FNR ": " file " has no test " spans[at]
	}
	rows++
}
/\| Tested in \|$/ { inside = 1 }
END { if (!rows) print "no test was found" }
