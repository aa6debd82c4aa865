package kvevents

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

const (
	flagMore    = 1
	flagLong    = 2
	flagCommand = 4

	maxMessage = 16 << 20
	maxFrames  = 8
	// patience bounds connecting, and each answer that is waited for.
	patience = 5 * time.Second
)

// socket is the client's side of ZMTP 3.0 without security. The pure-Go ZeroMQ library allocates whatever size a frame
// claims and has no deadline on its handshake, which would let one engine stop a gateway.
type socket struct {
	conn   net.Conn
	in     *bufio.Reader
	detach func() bool
}

var dialer = net.Dialer{
	Timeout:         patience,
	KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 10 * time.Second, Interval: 5 * time.Second, Count: 3},
}

// dial connects as a socket of the given type, and sends one message. The end of ctx closes it.
func dial(ctx context.Context, address, kind string, message ...[]byte) (*socket, error) {
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	s := &socket{conn: conn, in: bufio.NewReader(conn), detach: context.AfterFunc(ctx, func() { _ = conn.Close() })}
	if err := s.shake(kind, message); err != nil {
		s.close()
		return nil, fmt.Errorf("greeting %s: %w", address, err)
	}
	return s, nil
}

func (s *socket) close() {
	s.detach()
	_ = s.conn.Close()
}

func (s *socket) shake(kind string, message [][]byte) error {
	_ = s.conn.SetDeadline(time.Now().Add(patience))
	greeting := make([]byte, 64)
	copy(greeting, "\xff\x00\x00\x00\x00\x00\x00\x00\x00\x7f\x03\x00NULL")
	if _, err := s.conn.Write(greeting); err != nil {
		return err
	}
	if _, err := io.ReadFull(s.in, greeting); err != nil {
		return err
	}
	if greeting[0] != 0xff || greeting[10] < 3 || !bytes.HasPrefix(greeting[12:], []byte("NULL\x00")) {
		return errors.New("it does not speak ZeroMQ 3 without security")
	}
	ready := append(binary.BigEndian.AppendUint32([]byte("\x05READY\x0bSocket-Type"), uint32(len(kind))), kind...)
	if _, err := s.conn.Write(appendFrame(nil, flagCommand, ready)); err != nil {
		return err
	}
	_, theirs, err := readFrame(s.in, 4096)
	if err != nil {
		return err
	}
	if !bytes.HasPrefix(theirs, []byte("\x05READY")) {
		return fmt.Errorf("it refused a %s socket", kind)
	}
	var out []byte
	for _, frame := range message[:len(message)-1] {
		out = appendFrame(out, flagMore, frame)
	}
	_, err = s.conn.Write(appendFrame(out, 0, message[len(message)-1]))
	return err
}

// appendFrame takes only short frames, which are all that a subscriber sends.
func appendFrame(out []byte, flags byte, body []byte) []byte {
	return append(append(out, flags, byte(len(body))), body...)
}

// receive returns the next message. A wait of 0 has no end.
func (s *socket) receive(wait time.Duration) ([][]byte, error) {
	var deadline time.Time
	if wait > 0 {
		deadline = time.Now().Add(wait)
	}
	_ = s.conn.SetDeadline(deadline)
	return readMessage(s.in)
}

func readMessage(in *bufio.Reader) ([][]byte, error) {
	var frames [][]byte
	for room := maxMessage; len(frames) < maxFrames; {
		flags, body, err := readFrame(in, room)
		if err != nil {
			return nil, err
		}
		if flags&flagCommand != 0 {
			continue
		}
		if frames, room = append(frames, body), room-len(body); flags&flagMore == 0 {
			return frames, nil
		}
	}
	return nil, fmt.Errorf("a message has more than %d frames", maxFrames)
}

func readFrame(in *bufio.Reader, room int) (flags byte, body []byte, err error) {
	if flags, err = in.ReadByte(); err != nil {
		return 0, nil, err
	}
	var size [8]byte
	from := 7
	if flags&flagLong != 0 {
		from = 0
	}
	if _, err := io.ReadFull(in, size[from:]); err != nil {
		return 0, nil, err
	}
	n := binary.BigEndian.Uint64(size[:])
	if n > uint64(room) {
		return 0, nil, fmt.Errorf("a frame of %d bytes is too long", n)
	}
	body = make([]byte, n)
	_, err = io.ReadFull(in, body)
	return flags, body, err
}
