// Judge holds Fulmar to upstream SCION's own libraries, in what braccept does not compare.
//
//	judge vectors
//	judge [flags] error|traceroute|epic|service|stun
//
// The first prints keys and packets for agent/wire's tests. The others play the neighbour behind a router's
// interface 1, or one of its hosts: they send, and print what comes of it or "nothing".
package main

import (
	"flag"
	"fmt"
	"log"
	"net/netip"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/scionproto/scion/pkg/addr"
)

var (
	routerAS    = addr.MustParseIA("1-ff00:0:110")
	neighbourAS = addr.MustParseIA("2-ff00:0:220")
)

func main() {
	log.SetFlags(0)
	var p probe
	flag.TextVar(&p.router, "router", netip.AddrPort{}, "the router's address")
	flag.TextVar(&p.local, "local", netip.AddrPort{}, "the address to send from")
	flag.TextVar(&p.host, "host", netip.AddrPort{}, "the address of a host in the router's AS")
	flag.StringVar(&p.masterFile, "master", "", "the router's master key, for hop fields")
	flag.StringVar(&p.drkeyFile, "drkey", "", "the master key from which to derive DRKeys, or \"zero\" for the zero key")
	flag.DurationVar(&p.age, "age", 0, "how long ago a request claims to have been sent")
	flag.BoolVar(&p.forge, "forge", false, "flip a bit of the request's tag")
	flag.IntVar(&p.count, "count", 1, "how many packets to send to a service")
	flag.DurationVar(&p.patience, "patience", 10*time.Second, "how long to wait")
	flag.Parse()

	commands := map[string]func() string{
		"vectors": vectors, "error": p.badMAC, "traceroute": p.traceroute, "epic": p.epic, "service": p.service,
		"stun": p.stun,
	}
	command, known := commands[flag.Arg(0)]
	if !known {
		log.Fatal("usage: judge [flags] vectors|error|traceroute|epic|service|stun")
	}
	fmt.Println(command())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func serialize(layers ...gopacket.SerializableLayer) []byte {
	buffer := gopacket.NewSerializeBuffer()
	check(gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}, layers...))
	return buffer.Bytes()
}
