# Real scrapes, replayed to promtool as if they had gone on for 40 minutes. Needs helpers.bash.
# shellcheck shell=bash disable=SC2154

monitoring=$tests/../monitoring
PATH=$PATH:${XDG_CACHE_HOME:-$HOME/.cache}/fulmar/bin

scrape() { on "$1" curl --silent --show-error --fail --noproxy '*' --max-time 15 http://127.0.0.1:30442/metrics; }

# shows NODE REGEX
shows() { scrape "$1" | grep -E "$2" >/dev/null; }

# record NODE...: prints each series as JSON, labelled as Prometheus would. Times are taken relative to the scrape.
record() {
	local node began
	for node; do
		began=$EPOCHREALTIME
		scrape "$node" >"$node.scrape" || return
		jq --raw-input --compact-output --arg node "$node" --argjson began "$began" --argjson ended "$EPOCHREALTIME" '
			select(startswith("#") | not)
			| split(" ") as [$series, $value] | ($series | rtrimstr("}") | split("{")) as [$name, $labels]
			| {$name, series: "\($name){job=\"fulmar\",instance=\"\($node)\",\($labels // "")}", value: ($value | tonumber)}
			| if $name == "fulmar_time_seconds" then .value -= ([$began, .value, $ended] | sort[1])
			  elif $name | test("_(timestamp|start_time)_seconds$") then .value -= $began
			  else . end' <(sed '1i up 1' "$node.scrape") || return
	done
}

# replay BEFORE AFTER <CASES: counters rise each minute as they did between two records, and all else stays as in the
# second. A case is {expr, exp_samples}, as in promtool's promql_expr_test.
replay() {
	jq --slurp --slurpfile before "$1" --slurpfile after "$2" --arg rules "$monitoring/alerts.yml" \
		--rawfile used <(cat "$monitoring"/{alerts.yml,dashboard.json}) '
		($before | map({key: .series, value}) | from_entries) as $earlier
		| ($after | map(.name) | unique | map(select(inside($used)) | {(.): true}) | add) as $is_used
		| def step:
			if .name | endswith("_total") then [.value - ($earlier[.series] // 0), 0] | max
			elif .name == "fulmar_time_seconds" or (.name | endswith("_timestamp_seconds")) then 60
			else 0 end;
		{rule_files: (if any(.expr | contains("ALERTS")) then [$rules] else [] end), tests: [{
			interval: "1m",
			input_series: [$after[] | select($is_used[.name]) | {series, values: "\(.value)+\(step)x40"}],
			promql_expr_test: map(.eval_time = "40m")}]}' >replay.json
	promtool test rules replay.json
}

# has_data RECORD <QUERIES: each line is a query that gives at least one series.
has_data() {
	jq --raw-input '{expr: "group(\(.))", exp_samples: [{labels: "{}", value: 1}]}' | replay "$1" "$1"
}

# The dashboard's queries, as Grafana sends them for all agents. Those that hide idle series show them here.
dashboard_queries() {
	jq --raw-output '.panels[].targets[]?.expr | rtrimstr(" > 0")' "$monitoring/dashboard.json" |
		sed -e 's/[$]instance/.+/g' -e 's/[$]__rate_interval/4m/g'
}

# selectors <TEXT: each metric with its matchers, and again for each alternative that a matcher names.
selectors() {
	grep -oE '\b(fulmar|router|process)_\w+(\{[^}]*\})?' | jq --raw-input --raw-output '
		., (split("{")[0] as $name | scan("(\\w+)(?:=~|!~|!=)\"([\\w|]+)\"") as [$key, $values]
			| $values | split("|")[] | "\($name){\($key)=\"\(.)\"}")' | sort -u
}

# fire BEFORE AFTER [ALERT@NODE]...: these alerts fire, and fire nowhere else. Without any, none fires at all.
fire() {
	jq --null-input --args '$ARGS.positional | map(split("@")) | {
		expr: "group by (alertname, instance) (ALERTS{alertstate=\"firing\",alertname=~\"\(map(.[0]) | join("|") | sub("^$"; ".+"))\"})",
		exp_samples: map({labels: "{alertname=\"\(.[0])\",instance=\"\(.[1])\"}", value: 1})}' "${@:3}" | replay "$1" "$2"
}
