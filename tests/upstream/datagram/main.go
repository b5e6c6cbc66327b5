// An ordinary UDP client and server, with the socket options that change the shape of a packet.
//
//	datagram serve ADDRESS           answers, and prints a line of JSON for each datagram
//	datagram send [OPTION]... ADDRESS  prints what came back
//
// A payload follows from its length, so either end can tell whether it is whole. Its first three bytes ask for the
// size and number of the replies, which leave in one offloaded send.
package main

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"flag"
	"log"
	"net"
	"os"
	"syscall"
	"time"
)

const (
	headLen    = 3
	udpSegment = 103
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func payload(size int) []byte {
	data := make([]byte, size)
	for i := range data {
		data[i] = byte(7*i + size)
	}
	return data
}

func isWhole(data []byte) bool {
	head := min(headLen, len(data))
	return bytes.Equal(data[head:], payload(len(data))[head:])
}

func control(conn *net.UDPConn, set func(fd int) error) {
	check(must(conn.SyscallConn()).Control(func(fd uintptr) { check(set(int(fd))) }))
}

func setInt(conn *net.UDPConn, level, name, value int) {
	control(conn, func(fd int) error { return syscall.SetsockoptInt(fd, level, name, value) })
}

// Makes the next send that many copies of data, which the kernel splits as late as it can.
func segmented(conn *net.UDPConn, data []byte, segments int) []byte {
	size := 0
	if segments > 1 {
		size = len(data)
	}
	setInt(conn, syscall.IPPROTO_UDP, udpSegment, size)
	return bytes.Repeat(data, segments)
}

func report(fields map[string]any) { check(json.NewEncoder(os.Stdout).Encode(fields)) }

func serve(address string) {
	conn := must(net.ListenUDP("udp", must(net.ResolveUDPAddr("udp", address))))
	buffer := make([]byte, 1<<16)
	for {
		size, from, err := conn.ReadFromUDPAddrPort(buffer)
		check(err)
		report(map[string]any{"from": from.Addr().Unmap(), "size": size, "whole": isWhole(buffer[:size])})
		replies := 1
		if size >= headLen {
			size, replies = int(binary.BigEndian.Uint16(buffer)), int(buffer[2])
		}
		if _, err := conn.WriteToUDPAddrPort(segmented(conn, payload(size), replies), from); err != nil {
			log.Print(err)
		}
	}
}

func send(arguments []string) {
	flags := flag.NewFlagSet("send", flag.ExitOnError)
	size := flags.Int("size", 100, "bytes in a datagram")
	segments := flags.Int("segments", 1, "datagrams in the send")
	replySize := flags.Int("reply-size", 100, "bytes in a reply")
	replies := flags.Int("replies", 1, "replies to a datagram")
	source := flags.String("from", "", "the source address")
	options := flags.Bool("options", false, "add IPv4 options, or an IPv6 destination options header")
	noChecksum := flags.Bool("no-checksum", false, "leave IPv4's UDP checksum zero")
	wait := flags.Duration("wait", 5*time.Second, "how long to wait for all replies")
	check(flags.Parse(arguments))

	to := must(net.ResolveUDPAddr("udp", flags.Arg(0)))
	conn := must(net.DialUDP("udp", &net.UDPAddr{IP: net.ParseIP(*source)}, to))
	if *options {
		control(conn, func(fd int) error {
			if to.IP.To4() != nil {
				return syscall.SetsockoptString(fd, syscall.IPPROTO_IP, syscall.IP_OPTIONS, "\x01\x01\x01\x00")
			}
			return syscall.SetsockoptString(fd, syscall.IPPROTO_IPV6, syscall.IPV6_DSTOPTS, "\x00\x00\x01\x04\x00\x00\x00\x00")
		})
	}
	if *noChecksum {
		setInt(conn, syscall.SOL_SOCKET, syscall.SO_NO_CHECK, 1)
	}
	request, wanted := payload(*size), *size
	if *size >= headLen {
		wanted = *replySize
		binary.BigEndian.PutUint16(request, uint16(wanted))
		request[2] = byte(*replies)
	}
	must(conn.Write(segmented(conn, request, *segments)))

	check(conn.SetReadDeadline(time.Now().Add(*wait)))
	buffer, whole, damaged := make([]byte, 1<<16), 0, 0
	for whole+damaged < *segments**replies {
		size, err := conn.Read(buffer)
		if err != nil {
			break
		}
		if size == wanted && isWhole(buffer[:size]) {
			whole++
		} else {
			damaged++
		}
	}
	report(map[string]any{"asked": *segments * *replies, "whole": whole, "damaged": damaged})
}

func main() {
	switch {
	case len(os.Args) == 3 && os.Args[1] == "serve":
		serve(os.Args[2])
	case len(os.Args) > 2 && os.Args[1] == "send":
		send(os.Args[2:])
	default:
		log.Fatal("usage: datagram serve ADDRESS | datagram send [OPTION]... ADDRESS")
	}
}
