# Turns the rounds that scripts/bench measured into build/bench.json: medians, and each against its target.

def median: sort | (.[(length - 1) / 2 | floor] + .[length / 2 | floor]) / 2;
def at_most($limit): {value: .} + if $limit then {at_most: $limit, met: (. <= $limit)} else {} end;
def at_least($limit): {value: ., at_least: $limit, met: (. >= $limit)};

# In units of U. However many reservations are live, a packet may cost no more than one that misses every cache.
def targets: {
  scion: {xdp: 0.5, native: 0.15},
  reserved: {xdp: 1, native: 0.25},
  reserved_miss: {xdp: 2, native: 0.4},
  forged: {xdp: 2, native: 0.4},
  guard: {xdp: 3, native: 0.4},
  witness: {xdp: 5, native: 1},
  witness_300: {},
  glwp: {xdp: 1.5, native: 0.5}
} | .scaling = .reserved_miss;

def cost($row; $engine):
  map({u, ns: (if $row == "scaling" then .scaling[$engine] else .[$engine][$row] end)})
  | {ns: (map(.ns) | median), u: (map(.ns / .u) | median | at_most(targets[$row][$engine]))};

def pipeline: {
  rounds: length,
  u_ns: (map(.u) | median),
  rows: [
    (targets | keys_unsorted[]) as $row
    | select($row == "scaling" or .[0].xdp[$row])
    | {$row, xdp: cost($row; "xdp"), native: cost($row; "native")}
  ],
  idle_roles: {xdp: (map(.idle_roles.xdp) | median | at_most(1.02)), native: (map(.idle_roles.native) | median | at_most(1.02))},
  sender: {
    ns: (map(.sender.four_flyovers) | median),
    u: (map(.sender.four_flyovers / .u) | median | at_most(0.5))
  },
  # A source costs no more than a new one does, and no memory.
  guard_sources: (map([.u as $u | .guard_sources[] | . + {$u}]) | transpose | map({
    sources: .[0].sources,
    ns: (map(.xdp) | median),
    u: (map(.xdp / .u) | median | at_most(targets.guard.xdp)),
    map_bytes: (map(.map_bytes) | max)
  }) | .[0].map_bytes as $least | map(.map_bytes |= at_most($least * 1.01))),
  # A path costs no memory.
  glwp_paths: (map([.u as $u | .glwp_paths[] | . + {$u}]) | transpose | map({
    paths: .[0].paths,
    ns: (map(.xdp) | median),
    u: (map(.xdp / .u) | median),
    map_bytes: (map(.map_bytes) | max)
  }) | .[0].map_bytes as $least | map(.map_bytes |= at_most([$least, 32e6] | min))),
  one_link: (map(.one_link | values) | if . == [] then null else {
    mpps: (map(.two_workers) | median),
    of_two_routers: (map(.two_workers / .two_routers) | median | at_least(0.85))
  } end),
  scaling_reservations: .[0].scaling.reservations,
  map_bytes: (map(.map_bytes) | max | at_most(64e6)),
  verified_instructions: .[0].verified_instructions
};

def runs($contender): map(select(.contender == $contender and .flows == 1000 and .bytes == 172));

# The median, over the rounds, of one contender's figure divided by another's.
def ratio($over; $under; figure):
  [runs($over), runs($under)] | transpose | map(select(all) | (.[0] | figure) / (.[1] | figure)) | median;

def ratios(targets): [
  targets as [$contender, $peer, $target]
  | {$contender, $peer, rate: (ratio($contender; $peer; .pps) | at_least($target)),
     rate_per_cpu: ratio($peer; $contender; .cpu_ns)}
];

def rig: {
  contenders: (group_by([.contender, .flows]) | map(
    (.[0] | {contender, flows, packets})
    + {pps: (map(.pps) | median), cpu_ns: (map(.cpu_ns) | median), cores: (map(.cores) | median)}
  )),
  ratios: ratios(["xdp", "upstream", 5], ["xdp", "redirect", 0.5], ["socket", "upstream", 1.5]),
  agent_bytes: (map(.agent_bytes) | max | at_most(50e6))
};

# Gbit/s count whole frames. A reserved packet of the rig has 150 bytes of headers.
def engines: {
  contenders: (group_by(.contender) | map(.[0].contender as $contender | (runs($contender) | {
    $contender, packets: .[0].packets, pps: (map(.pps) | median), delay_us: (map(.delay_us) | median)
  }) + {
    payloads: (map(select(.bytes > 172)) | group_by(.bytes) | map({
      payload: (.[0].bytes - 150), bps: (map(.pps * .bytes * 8) | median)
    }))
  })),
  ratios: ratios(["afxdp", "bare_afxdp", 0.8], ["afxdp", "upstream", 4], ["dpdk", "testpmd", 0.8])
};

{
  version: 1,
  machine: {$cpu, $cpus, $kernel},
  pipeline: ($pipeline | if . == [] then null else pipeline end),
  end_to_end: ($rig | if runs("upstream") == [] then null else rig end),
  engines: ($engines | if runs("upstream") == [] then null else engines end),
  flood: $flood[0],
  gateway: $gateway[0],
  guard: $guard[0],
  key_server: $keys[0],
  signet: $signet[0],
  market: $market[0],
  guarantees: $glwp[0],
  overlay: $overlay[0],
  scale: $scale[0],
  watch: $watch[0]
}
