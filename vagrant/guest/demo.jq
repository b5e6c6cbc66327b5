# What the demos measure, print and demand. $link is the narrow link's rate in bit/s.

def tenths: . * 10 | round / 10;
def percent: "\(. * 1000 | round / 10)%";
def mbit: "\(. / 1e6) Mbit/s";
def sui: "\(. / 1e6 | round / 1e3) SUI";
def times($count): [range($count) as $_ | .] | join("");

# From [gauge, Alice's report, gauge]. `load` is the flood that reached transit, as a multiple of the link's rate, and
# `fill` counts the 24 bytes that Ethernet adds to each frame.
def measurement:
  . as [$before, $flow, $after]
  | (($after.time - $before.time) * $link / 8) as $capacity
  | def rise(count): ($after | count) - ($before | count);
    ($flow | {sent, received, loss, p99_delay_ms: .delay_ms.p99})
    + {load: (rise(.arrived) / $capacity), fill: (rise(.queues[0] | .bytes + 24 * .packets) / $capacity)};

def line:
  (.loss * 25 | ceil) as $gap
  | "    [\("#" | times(25 - $gap))\("." | times($gap))] \(1 - .loss | percent) arrives,"
    + " p99 delay \(.p99_delay_ms // 0 | tenths) ms, flood \(.load | tenths)x, link \(.fill | percent) full";

def listings($name):
  .issuer | "    \($name): \(.listings) listings, from \([.on_sale[].price] | min // 0 | sui) per Mbit/s and hour";

def purchase:
  (.hops[] | "    \(.isd_as): \(.bandwidth_bps | mbit) until \(.end | todate)"),
  "    She paid \(.price_mist) MIST, and \(.gas_mist) for gas.";

def summary:
  def lost: "\(.sent - .received) of \(.sent) packets";
  "Alice lost \(.unreserved | lost) without a reservation, and \(.reserved | lost) with one.";

# Why the demo did not show what it is meant to, or null. The bounds are those of `fulmar demo flood`.
def shortfall:
  ([.unreserved.load, .reserved.load] | min) as $load
  | if $load < 3 then "the flood was only \($load | tenths) times the link's rate; lower that rate, or free some CPU"
    elif .unreserved.loss < 0.03 then "without a reservation the flow lost only \(.unreserved.loss | percent)"
    elif .reserved.sent == 0 or .reserved.loss >= 0.001 then
      "with a reservation only \(.reserved.received) of \(.reserved.sent) packets arrived"
    else null end;
