# Turns the list of cases that scripts/test-kernel gathers into TAP or JUnit.
# A case is {suite, name, result: "passed" | "failed" | "skipped", ms, notes: [LINE]}.

# From lines of "suite NAME" and "tap LINE".
def cases:
  reduce .[] as $line ({cases: []};
    if $line | startswith("suite ") then .suite = $line[6:] | .early = [] | .open = false
    elif $line | test("^tap (not )?ok [0-9]+ ") then
      ($line | capture("^tap (?<not>not )?ok [0-9]+ (?<name>.*?)( in (?<ms>[0-9]+)ms)?( # (?<skip>skip.*))?$")) as $test
      | .cases += [{
          suite, name: $test.name, ms: ($test.ms // 0 | tonumber),
          result: (if $test.not then "failed" elif $test.skip then "skipped" else "passed" end),
          notes: (.early + [$test.skip // empty | ltrimstr("skip") | ltrimstr(" ")])
        }]
      | .early = [] | .open = true
    elif $line | test("^tap 1\\.\\.") then .
    else ($line[4:] | ltrimstr("# ")) as $note | if .open then .cases[-1].notes += [$note] else .early += [$note] end
    end)
  | .cases;

# From `fulmar trace --verifier --json`: a row of [KIND, NAME, PROBLEMS] for each program.
def verifier_checks($budgets):
  .programs[] | . as $used | $budgets[.name] as $budget
  | if .error then ["test-failure", "\(.name) loads", "\(.error); see verifier.log"]
    else ["budget", "\(.name) is within its budget",
      if $budget | not then "it has no budget"
      elif .stack_bytes == null then "this verifier states stack depths in an unknown format; see verifier.log"
      else [("instructions", "stack_bytes") | select($used[.] > $budget[.]) | "\(.): \($used[.]), over \($budget[.])"] | join("; ")
      end]
    end;

def verifier_table($budgets):
  ["PROGRAM", "INSTRUCTIONS", "BUDGET", "STACK BYTES", "BUDGET"],
  (.programs[] | $budgets[.name] as $budget
    | [.name, .instructions // "refused", $budget.instructions // "-", .stack_bytes // "-", $budget.stack_bytes // "-"]);

def tap:
  "1..\(length)",
  (to_entries[] | (.key + 1) as $number | .value | "\($number) \(.suite): \(.name | gsub("#"; "\\#"))" as $title
    | if .result == "skipped" then "ok \($title) # SKIP \(.notes | join(" "))"
      else "\(if .result == "failed" then "not " else "" end)ok \($title)", "# \(.notes[])"
      end);

# XML 1.0 has no way to write most control characters.
def xml: explode | map(if (. < 32 and . != 9 and . != 10) or . == 65534 or . == 65535 then 65533 else . end) | implode | @html;

def totals:
  def count($result): map(select(.result == $result)) | length;
  "tests=\"\(length)\" failures=\"\(count("failed"))\" errors=\"0\" skipped=\"\(count("skipped"))\" time=\"\((map(.ms) | add) / 1000)\"";

def junit:
  "<?xml version=\"1.0\" encoding=\"UTF-8\"?>",
  "<testsuites \(totals)>",
  (group_by(.suite)[]
    | "  <testsuite name=\"\(.[0].suite | xml)\" \(totals)>",
      (.[] | (.notes | join("\n") | xml) as $notes
        | "    <testcase classname=\"\(.suite | xml)\" name=\"\(.name | xml)\" time=\"\(.ms / 1000)\">"
          + if .result == "failed" then "<failure>\($notes)</failure>"
            elif .result == "skipped" then "<skipped message=\"\($notes)\"/>"
            elif $notes != "" then "<system-out>\($notes)</system-out>"
            else "" end
          + "</testcase>"),
      "  </testsuite>"),
  "</testsuites>";
