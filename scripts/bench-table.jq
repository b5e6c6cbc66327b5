# Prints build/bench.json for people.

def fixed($places):
  pow(10; $places) as $scale | (fabs * $scale | round) as $n
  | "\(if . < 0 then "-" else "" end)\($n / $scale | floor).\($n % $scale + $scale | tostring | .[1:])";
def spaces($width): [range($width - length) | " "] | add // "";
def left($width): tostring | . + spaces($width);
def right($width): tostring | spaces($width) + .;
def row: "  " + (.[0] | left(34)) + (.[1:] | map(right(11)) | add);
def verdict: if .met then "met" else "MISSED" end;
def megabytes($what): [$what, "\(.value / 1e6 | fixed(1)) MB", "", "< \(.at_most / 1e6) MB", verdict] | row;

def pipeline:
  .scaling_reservations as $many
  | "", "Cost of a packet on one core. U, upstream's library on a plain packet, is \(.u_ns | round) ns.",
    (("xdp", "native") as $engine
      | ([$engine, "ns", "U", "target"] | row),
        (.rows[] | [
          "  " + (if .row == "scaling" then "reserved, \($many) live" elif .row == "witness_300" then "witness, 300 B" else .row end),
          (.[$engine] | (.ns | round), (.u | (.value | fixed(2)), (select(.at_most) | "<= \(.at_most)", verdict)))
        ] | row)),
    (.idle_roles | to_entries[] | ["every role against none, \(.key)", "", (.value | "\(.value | fixed(3))x", "<= \(.at_most)x", verdict)] | row),
    (.sender | ["sender, four flyovers, 500 B", (.ns | round), (.u | (.value | fixed(2)), "<= \(.at_most)", verdict)] | row),
    (.one_link | values | [
      "two workers against two routers", "\(.mpps | fixed(1)) Mpps",
      (.of_two_routers | "\(.value | fixed(2))x", ">= \(.at_least)x", verdict)
    ] | row),
    (.map_bytes | megabytes("maps")),
    (["guard in XDP, by sources", "ns", "U", "target", "", "maps", "flat"] | row),
    (.guard_sources[] | [
      "  \(.sources)", (.ns | round), (.u | (.value | fixed(2)), "<= \(.at_most)", verdict),
      (.map_bytes | "\(.value / 1e6 | fixed(1)) MB", verdict)
    ] | row),
    (["GLWP in XDP, by paths", "ns", "U", "maps", "flat"] | row),
    (.glwp_paths[] | [
      "  \(.paths)", (.ns | round), (.u | fixed(2)), (.map_bytes | "\(.value / 1e6 | fixed(1)) MB", verdict)
    ] | row);

def guarantees:
  "", "Guarantees among \(.ases) ASes, in kbit/s",
  (["ASes on the path", "paths", "10%", "median", "90%", "usable"] | row),
  (.sizes[] | [.ases, .paths, (.p10_bps, .median_bps, .p90_bps | . / 1e3 | fixed(1)), "\(.usable * 100 | fixed(1))%"] | row);

def ratios:
  (["", "rate", "per CPU", "target"] | row),
  (.ratios[] | [
    "\(.contender) against \(.peer)", (.rate.value, .rate_per_cpu | "\(fixed(2))x"), (.rate | ">= \(.at_least)x", verdict)
  ] | row);

def end_to_end:
  "", "End to end over veth, 172-byte frames",
  (["", "flows", "kpps", "CPU ns", "cores"] | row),
  (.contenders[] | ["\(.contender), \(.packets) packets", .flows, (.pps / 1e3, .cpu_ns | round), (.cores | fixed(1))] | row),
  ratios,
  (.agent_bytes | megabytes("agent, peak resident")),
  "  The generator shares XDP's one core and is the limit of the bare redirect. CPU time is the whole machine's.";

def engines:
  "", "Engines over veth, in copy mode. Mpps and delay with 172-byte frames, and Gbit/s by payload",
  (["", "Mpps", "idle delay", "100 B", "500 B", "1,500 B"] | row),
  (.contenders[] | [
    "\(.contender), \(.packets) packets", (.pps / 1e6 | fixed(3)), "\(.delay_us | fixed(1)) us", (.payloads[].bps / 1e9 | fixed(2))
  ] | row),
  ratios;

def checks($title):
  def shown: if . == null then "none" elif . >= 1e6 then "\(. / 1e6 | fixed(1))M" elif . == floor then . else fixed(4) end;
  def outcome: if .ok | not then (if .target then "MISSED" else "BROKEN" end) elif .min or .max then "met" else "" end;
  "", $title,
  (["", "measured", "at least", "at most"] | row),
  (.checks | . as $checks | keys[] as $i | .[$i]
    | (select($i == 0 or .scenario != $checks[$i - 1].scenario) | "  \(.scenario)"),
      (["  \(.figure)", (.value | shown), .min // "", .max // "", outcome] | row));

(.machine | "\(.cpu), \(.cpus) CPUs, Linux \(.kernel)"),
(.pipeline | values | pipeline),
(.end_to_end | values | end_to_end),
(.engines | values | engines),
(.flood | values | checks("Under a flood")),
(.gateway | values | checks("Ordinary programs")),
(.guard | values | checks("Signer and guard")),
(.key_server | values | checks("A key server")),
(.signet | values | checks("Receipts and proofs")),
(.market | values | checks("The market")),
(.guarantees | values | guarantees),
(.overlay | values | checks("The overlay")),
(.scale | values | checks("At ten times the size")),
(.watch | values | {checks: [{scenario: .engine, figure: "slowdown", value: .slowdown, max: 0.03, target: true, ok: .met}]}
  | checks("With top and a scrape"))
