// Peer stands in for a gateway, with upstream SCION's libraries alone.
//
//	peer -listen IP:PORT -own MASTER -far MASTER [signed|unsigned|wrong-key|altered|stale|again]...
//
// It waits for a probe over a standard path, and prints whether that is authentic, forged or unsigned. Then it sends
// back one IP packet for each argument, from 192.168.1.1 to 192.168.2.1, with the argument as its text. "again" repeats
// the last one byte for byte, even that of an earlier run in the same folder.
package main

import (
	"bytes"
	"encoding/base64"
	"flag"
	"fmt"
	"log"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/scionproto/scion/pkg/drkey"
	"github.com/scionproto/scion/pkg/drkey/generic"
	"github.com/scionproto/scion/pkg/drkey/specific"
	"github.com/scionproto/scion/pkg/slayers"
	"github.com/scionproto/scion/pkg/slayers/path/scion"
	"github.com/scionproto/scion/pkg/spao"
)

const (
	protocol = 0xf100
	lastFile = "last.packet"
)

var spi = must(slayers.MakePacketAuthSPIDRKey(protocol, slayers.PacketAuthHostHost, slayers.PacketAuthSenderSide))

func main() {
	log.SetFlags(0)
	var listen netip.AddrPort
	flag.TextVar(&listen, "listen", netip.AddrPort{}, "the gateway's address")
	own := flag.String("own", "", "the master key of its AS")
	far := flag.String("far", "", "the master key of the other gateway's AS")
	flag.Parse()

	socket := must(net.ListenUDP("udp", net.UDPAddrFromAddrPort(listen)))
	check(socket.SetReadDeadline(time.Now().Add(20 * time.Second)))
	packet, router := probe(socket)
	fmt.Println(judge(packet, *far))

	h, udp := packet.Layer(slayers.LayerTypeSCION).(*slayers.SCION), packet.Layer(slayers.LayerTypeSCIONUDP).(*slayers.UDP)
	h.SrcIA, h.DstIA, h.RawSrcAddr, h.RawDstAddr = h.DstIA, h.SrcIA, h.RawDstAddr, h.RawSrcAddr
	h.SrcAddrType, h.DstAddrType = h.DstAddrType, h.SrcAddrType
	h.Path = must(h.Path.Reverse())
	udp.SrcPort, udp.DstPort = udp.DstPort, udp.SrcPort
	udp.SetNetworkLayerForChecksum(h)
	for _, kind := range flag.Args() {
		if kind != "again" {
			check(os.WriteFile(lastFile, build(*h, udp, kind, *own, *far), 0o600))
		}
		must(socket.WriteToUDPAddrPort(must(os.ReadFile(lastFile)), router))
	}
}

// probe is the first datagram whose path upstream can read, and the router that delivered it.
func probe(socket *net.UDPConn) (gopacket.Packet, netip.AddrPort) {
	for {
		buffer := make([]byte, 2048)
		n, router, err := socket.ReadFromUDPAddrPort(buffer)
		check(err)
		packet := gopacket.NewPacket(buffer[:n], slayers.LayerTypeSCION, gopacket.Default)
		if h, ok := packet.Layer(slayers.LayerTypeSCION).(*slayers.SCION); ok && h.PathType == scion.PathType &&
			packet.Layer(slayers.LayerTypeSCIONUDP) != nil {
			return packet, router
		}
	}
}

func judge(packet gopacket.Packet, master string) string {
	extension, present := packet.Layer(slayers.LayerTypeEndToEndExtn).(*slayers.EndToEndExtn)
	if !present {
		return "unsigned"
	}
	h := packet.Layer(slayers.LayerTypeSCION).(*slayers.SCION)
	option := must(slayers.ParsePacketAuthOption(must(extension.FindOption(slayers.OptTypeAuthenticator))))
	// An epoch may have begun since it was signed.
	for _, at := range []time.Time{time.Now(), time.Now().Add(-time.Minute)} {
		fresh := time.Since(spao.AbsoluteTimestamp(epoch(at), option.TimestampSN())).Abs() < time.Minute
		if fresh && option.SPI() == spi && bytes.Equal(option.Authenticator(), tag(master, at, option, h, extension.Payload)) {
			return "authentic"
		}
	}
	return "forged"
}

func build(h slayers.SCION, udp *slayers.UDP, kind, own, far string) []byte {
	sent, covered := time.Now(), kind
	switch kind {
	case "unsigned":
		h.NextHdr = slayers.L4UDP
		return serialize(&h, gopacket.Payload(datagram(udp, kind)))
	case "wrong-key":
		own = far
	case "altered":
		covered = "ALTERED"
	case "stale":
		sent = sent.Add(-10 * time.Minute)
	}
	option := must(slayers.NewPacketAuthOption(slayers.PacketAuthOptionParams{
		SPI: spi, Algorithm: slayers.PacketAuthCMAC, Auth: make([]byte, 16),
		TimestampSN: must(spao.RelativeTimestamp(epoch(sent), sent)),
	}))
	copy(option.Authenticator(), tag(own, sent, option, &h, datagram(udp, covered)))
	extension := &slayers.EndToEndExtn{Options: []*slayers.EndToEndOption{option.EndToEndOption}}
	h.NextHdr, extension.NextHdr = slayers.End2EndClass, slayers.L4UDP
	return serialize(&h, extension, gopacket.Payload(datagram(udp, kind)))
}

// datagram holds a gateway's frame with an IP packet, in which is text.
func datagram(udp *slayers.UDP, text string) []byte {
	ip := &layers.IPv4{
		Version: 4, TTL: 64, Protocol: layers.IPProtocolUDP, SrcIP: net.IP{192, 168, 1, 1}, DstIP: net.IP{192, 168, 2, 1},
	}
	inner := &layers.UDP{SrcPort: 9999, DstPort: 9999}
	check(inner.SetNetworkLayerForChecksum(ip))
	return serialize(udp, gopacket.Payload{1, 0, 0, 0}, ip, inner, gopacket.Payload("<"+text+">"))
}

func epoch(at time.Time) drkey.Epoch {
	begin := uint32(at.Unix() / 86400 * 86400)
	return drkey.NewEpoch(begin, begin+86400)
}

// tag is made with the host-host key from the source of h to its destination.
func tag(masterFile string, at time.Time, option slayers.PacketAuthOption, h *slayers.SCION, upper []byte) []byte {
	master := must(base64.StdEncoding.DecodeString(string(must(os.ReadFile(masterFile)))))
	level1 := must(specific.Deriver{}.DeriveLevel1(h.DstIA, must(drkey.DeriveSV(drkey.Generic, epoch(at), master)).Key))
	deriver := generic.Deriver{Proto: protocol}
	hostAS := must(deriver.DeriveHostAS(must(h.SrcAddr()).String(), level1))
	key := must(deriver.DeriveHostHost(must(h.DstAddr()).String(), hostAS))
	input := spao.MACInput{Key: key[:], Header: option, ScionLayer: h, PldType: slayers.L4UDP, Pld: upper}
	return must(spao.ComputeAuthCMAC(input, make([]byte, spao.MACBufferSize), make([]byte, 16)))
}

func serialize(all ...gopacket.SerializableLayer) []byte {
	buffer := gopacket.NewSerializeBuffer()
	check(gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}, all...))
	return buffer.Bytes()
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
