package main

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/scionproto/scion/pkg/addr"
	"github.com/scionproto/scion/pkg/drkey"
	"github.com/scionproto/scion/pkg/drkey/specific"
	libepic "github.com/scionproto/scion/pkg/experimental/epic"
	"github.com/scionproto/scion/pkg/scrypto"
	"github.com/scionproto/scion/pkg/slayers"
	"github.com/scionproto/scion/pkg/slayers/path"
	"github.com/scionproto/scion/pkg/slayers/path/epic"
	"github.com/scionproto/scion/pkg/slayers/path/scion"
	"github.com/scionproto/scion/pkg/spao"
	"github.com/scionproto/scion/pkg/stun"
)

type probe struct {
	router, local, host   netip.AddrPort
	masterFile, drkeyFile string
	age, patience         time.Duration
	forge                 bool
	count                 int
}

func (p *probe) badMAC() string {
	route, _ := p.route()
	route.HopFields[1].Mac[5] ^= 1
	return p.describe(p.exchange(p.local, p.echoReply(p.header(route))))
}

func (p *probe) traceroute() string {
	route, _ := p.route()
	route.HopFields[1].IngressRouterAlert = true
	h := p.header(route)
	scmp := message(h, slayers.SCMPTypeTracerouteRequest, 0, &slayers.SCMPTraceroute{Identifier: 1, Sequence: 2})
	sent := time.Now().Add(-p.age)
	key, epoch := p.key(sent)
	if p.forge {
		key[0] ^= 1
	}
	spi := must(slayers.MakePacketAuthSPIDRKey(uint16(drkey.SCMP), slayers.PacketAuthASHost, slayers.PacketAuthReceiverSide))
	return p.describe(p.exchange(p.local, signed(*h, scmp, key, spi, must(spao.RelativeTimestamp(epoch, sent)))))
}

func (p *probe) epic() string {
	route, authenticator := p.route()
	base := route.InfoFields[0].Timestamp
	id := epic.PktID{Timestamp: must(libepic.CreateTimestamp(time.Unix(int64(base), 0), time.Now().Add(-p.age))), Counter: 9}
	hidden := &epic.Path{PktID: id, PHVF: make([]byte, 4), LHVF: make([]byte, 4), ScionPath: must(route.ToRaw())}
	h := p.header(hidden)
	// Serialising fills in the payload's length, which the tag covers.
	p.echoReply(h)
	hidden.LHVF = must(libepic.CalcMac(authenticator, id, h, base, nil))
	if p.forge {
		hidden.LHVF[3] ^= 1
	}
	return p.describe(p.exchange(p.host, p.echoReply(h)))
}

// service writes to the discovery service, and describes the first answer.
func (p *probe) service() string {
	route, _ := p.route()
	packet := p.echoReply(header(addr.HostIP(p.local.Addr()), addr.HostSVC(addr.SvcDS), route))
	packets := make([][]byte, p.count)
	for i := range packets {
		packets[i] = packet
	}
	return p.describe(p.exchange(p.local, packets...))
}

func (p *probe) stun() string {
	id := stun.NewTxID()
	request := stun.Request(id)
	if p.forge {
		request[len(request)-1] ^= 1
	}
	response := p.exchange(p.local, request)
	if response == nil {
		return "nothing"
	}
	answered, seen, err := stun.ParseResponse(response)
	check(err)
	if answered != id {
		return "another transaction"
	}
	return seen.String()
}

// route is a path that has reached the router's interface 1 and ends in its AS, and the last hop's full MAC.
func (p *probe) route() (*scion.Decoded, []byte) {
	info := path.InfoField{ConsDir: true, SegID: 0x1234, Timestamp: uint32(time.Now().Add(-time.Hour).Unix())}
	hop := path.HopField{ExpTime: 63, ConsIngress: 1}
	mac := path.FullMAC(must(scrypto.HFMacFactory(readKey(p.masterFile)))(), info, hop, nil)
	hop.Mac = [6]byte(mac)
	return &scion.Decoded{
		Base:       scion.Base{PathMeta: scion.MetaHdr{CurrHF: 1, SegLen: [3]uint8{2}}, NumINF: 1, NumHops: 2},
		InfoFields: []path.InfoField{info},
		HopFields:  []path.HopField{{ExpTime: 63, ConsEgress: 9}, hop},
	}, mac
}

func (p *probe) header(route path.Path) *slayers.SCION {
	return header(addr.HostIP(p.local.Addr()), addr.HostIP(p.host.Addr()), route)
}

// echoReply is a packet that routers deliver to the host's port.
func (p *probe) echoReply(h *slayers.SCION) []byte {
	return serialize(h, gopacket.Payload(message(h, slayers.SCMPTypeEchoReply, 0, &slayers.SCMPEcho{Identifier: p.host.Port()})))
}

// key is the one that the router's AS shares with us at that time.
func (p *probe) key(at time.Time) (drkey.Key, drkey.Epoch) {
	begin := uint32(at.Unix() / 86400 * 86400)
	epoch := drkey.NewEpoch(begin, begin+86400)
	if p.drkeyFile == "zero" {
		return drkey.Key{}, epoch
	}
	secret := must(drkey.DeriveSV(drkey.SCMP, epoch, readKey(p.drkeyFile)))
	level1 := must(specific.Deriver{}.DeriveLevel1(neighbourAS, secret.Key))
	return must(specific.Deriver{}.DeriveASHost(p.local.Addr().String(), level1)), epoch
}

// exchange sends to the router, and returns the first datagram that arrives at listen, or nil.
func (p *probe) exchange(listen netip.AddrPort, packets ...[]byte) []byte {
	sender := must(net.ListenUDP("udp", net.UDPAddrFromAddrPort(p.local)))
	receiver := sender
	if listen != p.local {
		receiver = must(net.ListenUDP("udp", net.UDPAddrFromAddrPort(listen)))
	}
	for _, packet := range packets {
		must(sender.WriteToUDPAddrPort(packet, p.router))
	}
	check(receiver.SetReadDeadline(time.Now().Add(p.patience)))
	buffer := make([]byte, 2048)
	n, err := receiver.Read(buffer)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil
	}
	return buffer[:must(n, err)]
}

// describe names an SCMP packet's type and says whether its tag is right.
func (p *probe) describe(raw []byte) string {
	if raw == nil {
		return "nothing"
	}
	packet := gopacket.NewPacket(raw, slayers.LayerTypeSCION, gopacket.Default)
	h, scmp := packet.Layer(slayers.LayerTypeSCION).(*slayers.SCION), packet.Layer(slayers.LayerTypeSCMP).(*slayers.SCMP)
	upper := message(h, scmp.TypeCode.Type(), scmp.TypeCode.Code(), gopacket.Payload(scmp.Payload))
	if !bytes.HasSuffix(raw, upper) {
		return "wrong checksum"
	}
	extension, present := packet.Layer(slayers.LayerTypeEndToEndExtn).(*slayers.EndToEndExtn)
	if !present {
		return fmt.Sprint(scmp.TypeCode, " unsigned")
	}
	option := must(slayers.ParsePacketAuthOption(must(extension.FindOption(slayers.OptTypeAuthenticator))))
	// An epoch may have begun since it was signed.
	for _, at := range []time.Time{time.Now(), time.Now().Add(-time.Minute)} {
		key, epoch := p.key(at)
		fresh := time.Since(spao.AbsoluteTimestamp(epoch, option.TimestampSN())).Abs() < time.Minute
		if fresh && option.SPI() == 1 && bytes.Equal(option.Authenticator(), tag(key, option, h, upper)) {
			return fmt.Sprint(scmp.TypeCode, " authentic")
		}
	}
	return fmt.Sprint(scmp.TypeCode, " forged")
}

func readKey(file string) []byte {
	return must(base64.StdEncoding.DecodeString(string(must(os.ReadFile(file)))))
}
