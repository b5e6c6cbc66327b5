# Draws the engines of build/bench.json beside their peers, as SVG.

def labels: {
  xdp: "Fulmar, xdp", afxdp: "Fulmar, afxdp", bare_afxdp: "A bare AF_XDP forwarder",
  dpdk: "Fulmar, dpdk", testpmd: "dpdk-testpmd", upstream: "Upstream's router, plain packets"
};

(.engines.contenders // error("run scripts/bench engines first") | INDEX(.contender)) as $runs
| ([$runs[].pps / 5e5] | max | ceil) as $ticks
| (labels | length * 26 + 10) as $bottom
| def x: 230 + . / ($ticks * 5e5) * 440 | round;
  "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 700 \($bottom + 44)' width='700' font-family='sans-serif' font-size='13'>",
  "<rect width='100%' height='100%' fill='white'/>",
  (range($ticks + 1) | (. * 5e5 | x) as $x
    | "<path d='M\($x) 6V\($bottom)' stroke='#ddd'/><text x='\($x)' y='\($bottom + 15)' text-anchor='middle'>\(. / 2)</text>"),
  (labels | to_entries | to_entries[] | (.key * 26 + 12) as $y | .value
    | "<text x='222' y='\($y + 14)' text-anchor='end'>\(.value)</text>"
      + "<rect x='230' y='\($y)' width='\(($runs[.key].pps | x) - 230)' height='18' fill='\(if .value | startswith("Fulmar") then "#1f6fb2" else "#999" end)'/>"),
  "<text x='450' y='\($bottom + 36)' text-anchor='middle'>Million packets of 172 bytes a second, over veth</text>",
  "</svg>"
