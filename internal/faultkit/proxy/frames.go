package proxy

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

// Protocol says how to find requests and replies in a connection's bytes. Only Opaque works through TLS.
type Protocol struct{ requests, replies func() frameReader }

var (
	// GRPC is gRPC on plain HTTP/2. A request is a data frame; its reply is its stream's next data frame or trailer.
	GRPC = Protocol{http2Requests, func() frameReader { return readHTTP2 }}
	// NATS is the NATS client protocol. A request is a publish with a reply subject; its reply is a message on that
	// subject. The addresses of other cluster nodes are hidden, so that a client cannot go around the proxy.
	NATS = Protocol{func() frameReader { return readNATS }, func() frameReader { return readNATS }}
	// Opaque is any other protocol. It has no requests for a trap to catch, but can be cut, refused and frozen.
	Opaque = Protocol{func() frameReader { return readOpaque }, func() frameReader { return readOpaque }}
)

type frame struct {
	bytes []byte
	// call is shared by a request and its reply, and empty for other frames.
	call string
}

type frameReader func(*bufio.Reader) (frame, error)

// maxFrameBytes is the largest payload that NATS can be set to allow, with room for its header.
const maxFrameBytes = 65 << 20

func readMore(in *bufio.Reader, head []byte, count int) ([]byte, error) {
	if count < 0 || count > maxFrameBytes {
		return nil, fmt.Errorf("a frame claims %d bytes", count)
	}
	whole := slices.Grow(head, count)[:len(head)+count]
	_, err := io.ReadFull(in, whole[len(head):])
	return whole, err
}

func readOpaque(in *bufio.Reader) (frame, error) {
	if _, err := in.Peek(1); err != nil {
		return frame{}, err
	}
	arrived, err := readMore(in, nil, in.Buffered())
	return frame{bytes: arrived}, err
}

// From RFC 9113, sections 3.4, 4.1 and 6.
const (
	http2PrefaceBytes = 24
	http2HeaderBytes  = 9
	http2Data         = 0
	http2Headers      = 1
	http2EndStream    = 1
)

func http2Requests() frameReader {
	greeted := false
	return func(in *bufio.Reader) (frame, error) {
		if greeted {
			return readHTTP2(in)
		}
		greeted = true
		preface, err := readMore(in, nil, http2PrefaceBytes)
		return frame{bytes: preface}, err
	}
}

func readHTTP2(in *bufio.Reader) (frame, error) {
	header, err := readMore(in, nil, http2HeaderBytes)
	if err != nil {
		return frame{}, err
	}
	length, kind, flags := int(header[0])<<16|int(header[1])<<8|int(header[2]), header[3], header[4]
	var f frame
	if kind == http2Data && length > 0 || kind == http2Headers && flags&http2EndStream != 0 {
		f.call = string(header[5:])
	}
	f.bytes, err = readMore(in, header, length)
	return f, err
}

func readNATS(in *bufio.Reader) (frame, error) {
	line, err := in.ReadString('\n')
	if err != nil {
		return frame{}, err
	}
	if info, isInfo := strings.CutPrefix(line, "INFO "); isInfo {
		return withoutPeers(info)
	}
	f, words := frame{bytes: []byte(line)}, strings.Fields(line)
	if len(words) < 3 {
		return f, nil
	}
	switch verb := words[0]; {
	case verb == "PUB" && len(words) == 4, verb == "HPUB" && len(words) == 5:
		f.call = words[2]
	case verb == "MSG", verb == "HMSG":
		f.call = words[1]
	case verb != "PUB" && verb != "HPUB":
		return f, nil
	}
	size, err := strconv.Atoi(words[len(words)-1])
	if err == nil {
		f.bytes, err = readMore(in, f.bytes, size+len("\r\n"))
	}
	return f, err
}

func withoutPeers(info string) (frame, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal([]byte(info), &fields); err != nil {
		return frame{}, err
	}
	delete(fields, "connect_urls")
	encoded, err := json.Marshal(fields)
	return frame{bytes: fmt.Appendf(nil, "INFO %s\r\n", encoded)}, err
}
