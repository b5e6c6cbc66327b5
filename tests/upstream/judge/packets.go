package main

import (
	"github.com/gopacket/gopacket"
	"github.com/scionproto/scion/pkg/addr"
	"github.com/scionproto/scion/pkg/drkey"
	"github.com/scionproto/scion/pkg/slayers"
	"github.com/scionproto/scion/pkg/slayers/path"
	"github.com/scionproto/scion/pkg/spao"
)

// header is that of an SCMP packet from the neighbour's AS to the router's.
func header(source, destination addr.Host, route path.Path) *slayers.SCION {
	h := &slayers.SCION{
		TrafficClass: 0xe7, FlowID: 0xabcde, NextHdr: slayers.L4SCMP, SrcIA: neighbourAS, DstIA: routerAS,
		PathType: route.Type(), Path: route,
	}
	check(h.SetSrcAddr(source))
	check(h.SetDstAddr(destination))
	return h
}

// message is the SCMP upper layer of a packet with header h.
func message(h *slayers.SCION, kind slayers.SCMPType, code slayers.SCMPCode, body ...gopacket.SerializableLayer) []byte {
	scmp := &slayers.SCMP{TypeCode: slayers.CreateSCMPTypeCode(kind, code)}
	scmp.SetNetworkLayerForChecksum(h)
	return serialize(append([]gopacket.SerializableLayer{scmp}, body...)...)
}

func tag(key drkey.Key, option slayers.PacketAuthOption, h *slayers.SCION, scmp []byte) []byte {
	input := spao.MACInput{Key: key[:], Header: option, ScionLayer: h, PldType: slayers.L4SCMP, Pld: scmp}
	return must(spao.ComputeAuthCMAC(input, make([]byte, spao.MACBufferSize), make([]byte, 16)))
}

// signed is a packet with an authenticator option.
func signed(h slayers.SCION, scmp []byte, key drkey.Key, spi slayers.PacketAuthSPI, timestamp uint64) []byte {
	option := must(slayers.NewPacketAuthOption(slayers.PacketAuthOptionParams{
		SPI: spi, Algorithm: slayers.PacketAuthCMAC, TimestampSN: timestamp, Auth: make([]byte, 16),
	}))
	copy(option.Authenticator(), tag(key, option, &h, scmp))
	extension := &slayers.EndToEndExtn{Options: []*slayers.EndToEndOption{option.EndToEndOption}}
	h.NextHdr, extension.NextHdr = slayers.End2EndClass, slayers.L4SCMP
	return serialize(&h, extension, gopacket.Payload(scmp))
}
