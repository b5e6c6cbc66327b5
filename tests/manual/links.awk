# Prints each link of these pages that leads nowhere, and each page that the first one does not link to.

# As GitHub names a heading.
function anchor(heading) {
	sub(/^#+ +/, "", heading)
	heading = tolower(heading)
	gsub(/[^a-z0-9_ -]/, "", heading)
	gsub(/ /, "-", heading)
	return heading
}

FNR == 1 { pages[FILENAME]; folder = FILENAME; sub(/[^\/]*$/, "", folder); fenced = 0 }
/^ *```/ { fenced = !fenced }
fenced { next }
/^#+ / {
	name = FILENAME "#" anchor($0)
	repeats = seen[name]++
	anchors[repeats ? name "-" repeats : name]
}
{
	for (rest = $0; match(rest, /\]\([^) ]+\)/); rest = after) {
		target = substr(rest, RSTART + 2, RLENGTH - 3)
		after = substr(rest, RSTART + RLENGTH)
		if (target ~ /^https?:/) continue
		target = (target ~ /^#/ ? FILENAME : folder) target
		sub(/^[^\/]+\/\.\.\//, "", target)
		links[target] = FILENAME ":" FNR
		if (FILENAME == ARGV[1]) indexed[target]
	}
}
END {
	for (target in links)
		if (target ~ /#/ ? !(target in anchors) : !(target in pages) && system("test -e '" target "'"))
			print links[target] ": there is no " target
	for (page in pages)
		if (page != ARGV[1] && !(page in indexed)) print ARGV[1] " does not link to " page
}
