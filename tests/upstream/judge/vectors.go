package main

import (
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/gopacket/gopacket"
	"github.com/scionproto/scion/pkg/addr"
	"github.com/scionproto/scion/pkg/drkey"
	"github.com/scionproto/scion/pkg/drkey/generic"
	"github.com/scionproto/scion/pkg/drkey/specific"
	"github.com/scionproto/scion/pkg/slayers"
	"github.com/scionproto/scion/pkg/slayers/path"
	"github.com/scionproto/scion/pkg/slayers/path/empty"
	"github.com/scionproto/scion/pkg/slayers/path/epic"
	"github.com/scionproto/scion/pkg/slayers/path/onehop"
	"github.com/scionproto/scion/pkg/slayers/path/scion"
)

type deriver interface {
	DeriveASHost(string, drkey.Key) (drkey.Key, error)
	DeriveHostAS(string, drkey.Key) (drkey.Key, error)
	DeriveHostHost(string, drkey.Key) (drkey.Key, error)
}

func vectors() string {
	var out strings.Builder
	out.WriteString("# Made by upstream SCION's libraries: go -C tests/upstream run ./judge vectors\n")
	keyVectors(&out)
	messageVectors(&out)
	tagVectors(&out)
	return strings.TrimSpace(out.String())
}

func keyVectors(out *strings.Builder) {
	out.WriteString("# drkey PROTOCOL HOST_IN_A HOST_IN_B AS_HOST HOST_AS HOST_HOST\n")
	for _, protocol := range []drkey.Protocol{drkey.SCMP, 0x1234} {
		var level2 deriver = specific.Deriver{}
		hierarchy := protocol
		if !protocol.IsPredefined() {
			level2, hierarchy = generic.Deriver{Proto: protocol}, drkey.Generic
		}
		secret := must(drkey.DeriveSV(hierarchy, drkey.NewEpoch(1799971200, 1800057600), []byte("a master key of 24 bytes")))
		level1 := must(specific.Deriver{}.DeriveLevel1(neighbourAS, secret.Key))
		for _, hosts := range [][2]string{{"192.0.2.1", "2001:db8::2"}, {"2001:db8::1", "CS"}, {"DS", "::ffff:192.0.2.2"}} {
			asHost, hostAS := must(level2.DeriveASHost(hosts[1], level1)), must(level2.DeriveHostAS(hosts[0], level1))
			hostHost := must(level2.DeriveHostHost(hosts[1], hostAS))
			fmt.Fprintf(out, "drkey %d %s %s %x %x %x\n", uint16(protocol), hosts[0], hosts[1], asHost[:], hostAS[:], hostHost[:])
		}
	}
}

func sample(route path.Path) *slayers.SCION {
	return header(addr.MustParseHost("192.0.2.2"), addr.MustParseHost("2001:db8::1"), route)
}

func messageVectors(out *strings.Builder) {
	out.WriteString("# scmp PACKET\n")
	h := sample(empty.Path{})
	echo := &slayers.SCMPEcho{Identifier: 31000, SeqNumber: 7}
	traceroute := &slayers.SCMPTraceroute{Identifier: 31000, Sequence: 7, IA: routerAS, Interface: 41}
	rest := gopacket.Payload("odd")
	for _, scmp := range [][]byte{
		message(h, 1, 3, &slayers.SCMPDestinationUnreachable{}, rest),
		message(h, 2, 0, &slayers.SCMPPacketTooBig{MTU: 1400}, rest),
		message(h, 4, 51, &slayers.SCMPParameterProblem{Pointer: 300}, rest),
		message(h, 5, 0, &slayers.SCMPExternalInterfaceDown{IA: routerAS, IfID: 41}, rest),
		message(h, 6, 0, &slayers.SCMPInternalConnectivityDown{IA: routerAS, Ingress: 41, Egress: 42}, rest),
		message(h, 128, 0, echo, rest),
		message(h, 129, 0, echo, rest),
		message(h, 130, 0, traceroute),
		message(h, 131, 0, traceroute),
	} {
		fmt.Fprintf(out, "scmp %x\n", serialize(h, gopacket.Payload(scmp)))
	}
}

func tagVectors(out *strings.Builder) {
	out.WriteString("# spao PACKET\n")
	info := path.InfoField{ConsDir: true, SegID: 0x1234, Timestamp: 1800000000}
	hop := path.HopField{IngressRouterAlert: true, ExpTime: 63, ConsIngress: 1, ConsEgress: 2, Mac: [6]byte{1, 2, 3, 4, 5, 6}}
	standard := &scion.Decoded{
		Base:       scion.Base{PathMeta: scion.MetaHdr{CurrINF: 1, CurrHF: 3, SegLen: [3]uint8{2, 2}}, NumINF: 2, NumHops: 4},
		InfoFields: []path.InfoField{info, info},
		HopFields:  []path.HopField{hop, hop, hop, hop},
	}
	hidden := &epic.Path{
		PktID: epic.PktID{Timestamp: 1, Counter: 2}, PHVF: []byte("phvf"), LHVF: []byte("lhvf"),
		ScionPath: must(standard.ToRaw()),
	}
	// Between them the indices cover each rule about addresses: AS-host either way, host-host, and no DRKey.
	spis := []slayers.PacketAuthSPI{1, 1<<16 | 1, 1<<17 | 1, 1 << 21}
	for i, route := range []path.Path{standard, hidden, &onehop.Path{Info: info, FirstHop: hop, SecondHop: hop}, empty.Path{}} {
		h := sample(route)
		scmp := message(h, 128, 0, &slayers.SCMPEcho{Identifier: 31000, SeqNumber: 7})
		packet := signed(*h, scmp, drkey.Key([]byte("sixteen byte key")), spis[i], 0x123456789abc)
		fmt.Fprintln(out, "spao", hex.EncodeToString(packet))
	}
}
