# Turns the soak's records into its verdict. A check's `ok` is null if the run was too short to tell.

def total(f): map(f) | add // 0;
def median: sort | .[length / 2 | floor];
def percent: . * 100 | round;
def check($name; ok; summary): {$name, ok: ok, summary: summary} + .;

# When a flow had no working path. A packet that left just before may still have been in a link's queue of 50 ms.
def outages($flow): $windows | map(select(.flow == $flow) | .from -= 50);
def overlap($from; $to): total([([.to, $to] | min) - ([.from, $from] | max), 0] | max);

# A round may lose as many packets as it sent during outages. A sender that fell far below its rate proves nothing.
def flow($name; $bps):
  outages($name) as $outages
  | $flows | map(select(.name == $name) | .from as $from | ($outages | overlap($from; $from + 10000)) as $out
    | {round, sent: (.report.sent // 0), lost: ((.report.sent // 0) - (.report.received // 0)), loaded: (.report.offered_bps > $bps / 2)}
    | .excusable = (.sent * $out / 10000 | ceil))
  | {
      sent: total(.sent), lost: total(.lost), excusable: total(.excusable), unexcused: total([.lost - .excusable, 0] | max),
      rounds: length, bad_rounds: map(select(.lost > .excusable or (.loaded | not)).round)
    }
  | check($name; .rounds == $run.rounds and .bad_rounds == [];
      "\(.sent) packets, \(.lost - .unexcused) lost without a path and \(.unexcused) with one; \(.bad_rounds | length) bad rounds");

# Each unanswered ping is judged by its own time, which lies evenly between those of the answered ones around it.
def tunnel:
  outages("tunnel") as $outages
  | [$pings[] | select(.lost) | .from + (.to - .from) * range(1; .lost + 1) / (.lost + 1) | round] as $lost
  | ($pings | total(.overtaken)) as $overtaken
  | ($lost | map(. as $at | select(any($outages[]; .from <= $at and $at <= .to) | not))) as $at
  | {sent: ($pings | total(.sent)), lost: (($lost | length) - $overtaken), unexcused: ($at | length), unexcused_at: $at[:20]}
  | check("tunnel"; .sent > $run.rounds * 100 and .unexcused == 0;
      "\(.sent) pings, \(.lost - .unexcused) lost without a path and \(.unexcused) with one");

def flood:
  ($flows | map(select(.name == "unprotected").report)) as $reports
  | {offered_bps: ($flood | total(.offered_bps)), unprotected_loss: ($reports | 1 - total(.received) / ([total(.sent), 1] | max))}
  | check("flood"; .offered_bps > 12.5e6 and .unprotected_loss > 0.3;
      "\(.offered_bps / 1e5 | round / 10) Mbit/s into 5, and a flow without protection lost \(.unprotected_loss | percent)%");

def queries($name): {sent: 0, answered: 0} + ($queries | map(select(.name == $name) | del(.name))[0]);

def signed:
  queries("signed") | check("signed"; .sent > $run.rounds * 100 and .answered == .sent; "\(.answered) of \(.sent) queries answered");

def unsigned:
  queries("unsigned") | check("unsigned"; .sent > $run.rounds * 1000 and .answered == 0; "\(.answered) of \(.sent) queries answered");

# The payer's connector is new for each payment, and the payee's adds them up.
def payments:
  def negated: 0 - (. // 0);
  [range([$payer, $payee | length] | max) as $n | $payer[$n] as $from | $payee[$n] as $to
    | ([$from.sent, $from.books.customer, ($from.books.peer | negated), $to.received] | unique) == [$run.payment]
      and ([$to.books.peer, ($to.books.customer | negated)] | unique) == [$run.payment * ($n + 1)]]
  | {payments: length, exact: (map(select(.)) | length), received: ($payee | total(.received))}
  | check("payments"; .payments > 0 and .exact == .payments; "\(.exact) of \(.payments) exact at both connectors, \(.received) units in all");

# What the sellers earned is read from the chain, so a payment of which a buyer has no record shows as a difference.
def purchases:
  ($leases | group_by(.digest) | map(last)) as $leases
  | ($leases + ($purchases | map({price: .price_mist, states: [.hops[].state]}))) as $all
  | {
      by_command: ($purchases | length), finished_by_repeating: ($purchases | map(select(.repeated)) | length),
      by_gateways: ($leases | length),
      undelivered: ($all | map(select(.states != ["delivered", "delivered", "delivered"])) | length),
      # A gateway's leases overlap by 5 s. Any more was bought twice, and any less left a gap.
      misfits: ([$leases | group_by(.source)[] | sort_by(.start) | range(1; length) as $n | select(.[$n - 1].end - .[$n].start != 5)] | length),
      paid_mist: ($all | total(.price)), earned_mist: ($earnings | total(.earned))
    }
  | check("purchases"; .by_command == $run.slots and .by_gateways >= 2 * $run.minutes and .undelivered + .misfits == 0 and .paid_mist == .earned_mist;
      "\(.by_command + .by_gateways) made, \(.undelivered) undelivered, \(.misfits) doubled or late; \(.paid_mist) MIST paid and \(.earned_mist) earned");

def lines($kind): $reader | map(select(.kind == $kind)) | unique_by(.event);

# The notifier stops at the witness's receipt, so a notification is lost if the recipient is away just then.
def notifications:
  outages("notifications") as $outages
  | (lines("missing") | map(.published_ms as $at | select($outages | overlap($at; $at + 30000) > 0).event)) as $excused
  | (($events | map(.event)) - (lines("notification") | map(.event))) as $lost
  | {events: ($events | length), lost: ($lost | length), unexcused: ($lost - $excused | length), "false": (lines("false") | length)}
  | check("notifications"; .events == $run.rounds and .unexcused + .false == 0;
      "\(.events) events, \(.lost - .unexcused) missed while the recipient was away and \(.unexcused) otherwise");

def deposit:
  $subscriptions[0][0] as $chain
  | {challenges: (lines("challenged") | length), defeated: $chain.defeated_challenges, open: $chain.open_challenges, state: $chain.state}
  | check("deposit"; .state == "active" and .open == 0 and .defeated == .challenges and .challenges >= $run.rounds / 2 - 1;
      "\(.defeated) of \(.challenges) challenges defeated, and the subscription is \(.state)");

# Each life of five minutes or more: the median of its second quarter against that of its last. The first is for warming up.
# `step` is the largest rise from one sample to the next between the middles of those quarters.
def lives($names):
  $gauges | map(select(.name | IN($names[]))) | group_by([.owner, .pid, .name])
  | map((last.round - first.round + 1) as $rounds | select($rounds >= 30) | (length / 4 | floor) as $quarter | map(.value) as $values
    | (first | {owner, name}) + {
        minutes: ($rounds / 6 | round), early: ($values[$quarter:2 * $quarter] | median), late: ($values[-$quarter:] | median),
        step: ([0, (range(($quarter * 1.5 | floor) + 1; length - ($quarter / 2 | floor)) | $values[.] - $values[. - 1])] | max)
      });

def flat($name; $names; $owners; slack):
  lives($names) | (map(select(.late - .early > slack))) as $grown | (map(.owner) | unique | length) as $judged
  | {early: total(.early), late: total(.late), lives: .}
  | check($name; if $grown != [] then false elif $judged == $owners then true elif $run.minutes >= 10 then false else null end;
      "\(.early) early and \(.late) late, over \($judged) of \($owners) owners" + ($grown | map("; \(.owner) \(.name) \(.early) to \(.late)") | add // ""));

# A machine that stalls breaks BFD, leases and deadlines alike. This tells such a run from a fault of Fulmar's.
def machine:
  {latest_start_ms: ($flows | map(.from - $run.began - .round * 10000) | max)}
  | check("machine"; .latest_start_ms < 1000; "no round began more than \(.latest_start_ms) ms late");

def faults:
  {
    faults: ($faults | group_by(.fault) | map({(first.fault): length}) | add), mishaps: $mishaps,
    slowest_recovery_ms: ($windows | map(.to - .mended) | max // 0)
  }
  | check("faults"; .mishaps == [] and ($faults | length) == $run.rounds * 1.5;
      (.faults // {} | to_entries | map("\(.value) \(.key)") | join(", ")) + "; slowest recovery \(.slowest_recovery_ms) ms"
      + (.mishaps[:3] | map("; " + .what) | add // ""));

[
  machine, faults, flood, flow("reserved"; 250e3), flow("guaranteed"; 60e3), tunnel, signed, unsigned, payments, purchases, notifications, deposit,
  # The allocator keeps what a router's first reload took, whenever that comes. So one step is no leak.
  flat("memory"; ["memory_kb"]; 16; 512 + .step),
  flat("descriptors"; ["descriptors"]; 16; 1),
  flat("maps"; ["map_entries", "maps", "progs", "pins"]; 7; 0)
]
| {ok: all(.ok != false)} + ($run | {minutes, seed, sabotage, began}) + {checks: .}
