# Judges what scripts/kernel-job and the console have left in $out, and writes the reports. Part of scripts/test-kernel.
# shellcheck shell=bash disable=SC2016,SC2154

# How the kernel begins the report of a bug, after the time and the caller.
trouble='^\[[ 0-9.]+\](\[[ TC0-9]+\])? (WARNING: |BUG: |kernel BUG |Oops|Internal error: |general protection fault|UBSAN: '
trouble+='|Unable to handle kernel |INFO: task .* blocked |rcu: INFO: |watchdog: BUG: |unregister_netdevice: waiting )'
# A bad page, an oops, a warning and a soft lockup.
bad_taints=$((1 << 5 | 1 << 7 | 1 << 9 | 1 << 14))

findings=()

records() { sed -n "s/^$1 //p" "$out/records"; }

# check KIND NAME [PROBLEMS]: a case of the runner's own, which passes if there are none.
check() {
	echo "suite kernel"
	if [[ ${3:-} ]]; then
		findings+=("$1")
		echo "tap not ok 0 $2"
		printf '%s\n' "$3" | sed 's/^/tap # /'
	else
		echo "tap ok 0 $2"
	fi
} >>"$out/checks"

unpack_files() {
	local name content
	while read -r name content; do
		[[ $name =~ ^[a-z]+\.[a-z]+$ ]] || continue
		base64 --decode <<<"$content" | gunzip >"$out/$name" || rm "$out/$name"
	done < <(records file) 2>/dev/null
	[[ ! -f $out/console.log ]] || sed -i -e 's/\r$//' -e '/^result:/d' "$out/console.log"
}

# The options of the fragment that the kernel's configuration lacks, if that is known.
unset_options() {
	[[ ${kernel_config:-} ]] || return 0
	local last='/^# On arm64/q'
	[[ $(uname -m) != aarch64 ]] || last=
	sed -n -e "$last" -e 's/^\(CONFIG_.*\)=y$/\1/p' kernel/fulmar.config | grep -vxFf <(sed -n 's/=[ym]$//p' "$kernel_config") |
		sed 's/$/ is in kernel\/fulmar.config, and not in its configuration/' || true
}

kernel_log() { cat "$out/console.log" "$out/dmesg.log" 2>/dev/null || true; }

warnings() {
	local found
	found=$(kernel_log | grep -aE "$trouble" | awk '!seen[$0]++') || true
	if [[ $found ]]; then
		grep -avE -- "${ignore:-^$}" <<<"$found" | head -n 20 || true
	elif (($(records tainted) + 0 & bad_taints)); then
		echo "the kernel has marked itself as tainted: $(records tainted)"
	fi
}

judge_verifier() {
	if ! jq --exit-status --null-input 'input.programs | length > 0' "$out/verifier.json" &>/dev/null; then
		check test-failure "the programs load" "$(tail -n 20 "$out/verifier.err"; echo "fulmar trace --verifier failed")"
		mv "$out/verifier.err" "$out/verifier.log"
		return
	fi
	rm "$out/verifier.err"
	jq --raw-output '.programs[] | "== \(.name)", .log' "$out/verifier.json" >"$out/verifier.log"
	local kind title problems
	while IFS=$'\t' read -r kind title problems; do
		check "$kind" "$title" "$problems"
	done < <(report 'verifier_checks($budgets[0]) | @tsv' --slurpfile budgets "$budgets" "$out/verifier.json")
	report 'verifier_table($budgets[0]) | @tsv' --slurpfile budgets "$budgets" "$out/verifier.json" |
		awk -F '\t' '{ printf "%-18s %12s %8s %12s %8s\n", $1, $2, $3, $4, $5 }' | tee "$out/verifier.txt"
}

# Suites that ran no test, or fewer than they planned. A failing setup_file is such a case.
short_suites() {
	awk 'function close_suite() { if (suite && (!planned || ran < planned)) print suite ": " ran " of " planned " tests ran" }
		/^suite / { close_suite(); suite = substr($0, 7); planned = ran = 0 }
		/^tap 1\.\./ { planned = substr($2, 4) + 0 }
		/^tap (not )?ok / { ran++ }
		END { close_suite() }' "$out/records"
}

judge_tests() {
	! grep -aq '^tap not ok ' "$out/records" || findings+=(test-failure)
	grep -aq '^tap 1\.\.' "$out/records" || check no-start "bats starts" "$(records tap | head -n 20; echo "it planned no test")"
	check test-failure "every chosen test ran" "$(short_suites)"
	[[ ${CI:-} != true ]] ||
		check test-failure "no test was skipped" "$(records tap | grep -a '^ok .* # skip' | grep -avF ../shared)"
}

# judge STATUS: of the job, or of the guest that ran it.
judge() {
	unpack_files
	if [[ ! $(records kernel) ]]; then
		check no-boot "the kernel starts the tests" "$(cat "$out/job.log"; kernel_log | tail -n 15; unset_options; echo "status $1")"
		return
	fi
	at_least "$(records kernel)" 6.1 || check missing-feature "the kernel is 6.1 or later" "it is $(records kernel)"
	check missing-feature "the kernel has every feature" \
		"$(records missing | sed 's/.*/CONFIG_& is missing, or its module is; see kernel\/fulmar.config/')"
	[[ ! -f $out/verifier.json ]] || judge_verifier
	[[ ! $(records suite) ]] || judge_tests

	local last
	last="It was in $(records suite | tail -n 1 | grep . || echo "the checks before the tests")."
	if (($1 == 124)); then
		check hang "the run comes to its end" "Nothing happened for $limit s. $last"
	elif ! grep -qx end "$out/records"; then
		check crash "the run comes to its end" "$(kernel_log | grep -a 'Kernel panic'; cat "$out/job.log"; echo "$last")"
	else
		check crash "the run comes to its end"
	fi
	check warning "the kernel logs no warning" "$(warnings)"
}

report() { jq --raw-output -L scripts "include \"kernel-report\"; $1" "${@:2}"; }

# Writes the reports, and exits with the status of the gravest finding.
conclude() {
	local verdict=passed status=0 entry
	for entry in budget=5 test-failure=1 no-start=125 missing-feature=125 warning=3 crash=4 hang=4 no-boot=125; do
		[[ " ${findings[*]} " != *" ${entry%=*} "* ]] || verdict=${entry%=*} status=${entry#*=}
	done
	grep -ahE '^(suite|tap) ' "$out/records" "$out/checks" | report '[inputs] | cases' --raw-input --null-input >"$out/cases"
	report tap "$out/cases" >"$out/results.tap"
	report junit "$out/cases" >"$out/results.xml"
	report 'map(select(.suite == "kernel" and .result == "failed"))[] | "not ok: \(.name)", "# \(.notes[])"' "$out/cases"
	jq --arg kernel "$(records kernel)" --arg verdict "$verdict" --argjson status "$status" --argjson seconds "$SECONDS" \
		'{version: 1, $kernel, $verdict, $status, $seconds, passed: 0, failed: 0, skipped: 0}
		+ (group_by(.result) | map({(.[0].result): length}) | add)' "$out/cases" >"$out/summary.json"
	rm "$out"/{cases,checks,records,job.log}
	jq --raw-output --arg out "$out" \
		'"\(.verdict): \(.passed) passed, \(.failed) failed, \(.skipped) skipped in \(.seconds) s; see \($out)"' "$out/summary.json"
	exit "$status"
}
