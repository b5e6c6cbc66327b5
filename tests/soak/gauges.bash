# What must not grow: each agent's memory, descriptors and map entries, and the lab's maps, programs and pins.
# shellcheck shell=bash disable=SC2154

# find_agent NAME: sets `pid`.
find_agent() {
	local file=$FULMAR_LAB/run/$1.pid
	[[ $1 != ledger ]] || file=$FULMAR_LAB/market/ledger.pid
	pid=
	read -r pid <"$file" || [[ $pid ]]
}

is_running() { find_agent "$1" && [[ -e /proc/$pid/fd/0 ]]; }

# gauge OWNER PID NAME VALUE
gauge() { record gauges '"round": %d, "owner": "%s", "pid": %d, "name": "%s", "value": %d' "$round" "$@"; }

# Resident memory leaves out the pages of files, which the kernel maps and evicts as it likes.
read_process() {
	local status descriptors=("/proc/$2/fd"/*)
	mapfile status <"/proc/$2/status" && [[ ${status[*]} =~ RssAnon:[^0-9]*([0-9]+) ]] || return
	gauge "$1" "$2" memory_kb "${BASH_REMATCH[1]}"
	gauge "$1" "$2" descriptors ${#descriptors[@]}
}

# ids map|prog PID: those that the process has open.
ids() { grep --no-filename --no-messages "^$1_id:" "/proc/$2/fdinfo"/* | cut -f 2 | sort -u; }

# Arrays have a fixed number of entries, so only hash tables are counted. Maps and programs are the machine's, and the lab's
# are those that one of its agents has ever had open.
read_maps() {
	local agent id kind entries pins
	local -A is_table=()
	for id in $(bpftool map show | awk -F '[: ]+' '$2 ~ /hash/ { print $1 }'); do is_table[$id]=1; done
	for agent in "${routers[@]}" client server; do
		entries=0
		ids prog "${pids[$agent]}" >>seen.prog
		for id in $(ids map "${pids[$agent]}" | tee -a seen.map); do
			[[ ! ${is_table[$id]:-} ]] || entries=$((entries + $(bpftool --json map dump id "$id" | grep -o '{"key":\[' | wc -l)))
		done
		gauge "$agent" "${pids[$agent]}" map_entries $entries
	done
	for kind in map prog; do gauge lab 0 ${kind}s "$(bpftool $kind show | cut -d : -f 1 | grep -cxFf seen.$kind)"; done
	pins=("$FULMAR_LAB"/bpf/*/*)
	gauge lab 0 pins ${#pins[@]}
}

# At the end of each round, when its faults are over.
read_gauges() {
	local round agent
	local -A pids
	for ((round = 0; round < rounds; round++)); do
		await_round $round 9500
		for agent in "${agents[@]}"; do
			find_agent "$agent" && pids[$agent]=$pid && read_process "$agent" "$pid"
		done
		((round % 3)) || read_maps
	done
	for agent in "${agents[@]}"; do is_running "$agent" || mishap "$agent has ended by itself"; done
}
