package host

import (
	"fmt"
	"math/rand/v2"
	"net"
)

// Ports come from below the range of outgoing connections, and above that of Ray's workers. An engine binds its port
// only after the download, and in those ranges it could be taken by then.
const (
	firstPort = 20000
	lastPort  = 29999
	portTries = 200
)

// portPicker picks at random, so that homes side by side seldom want the same port.
type portPicker struct {
	held   map[int]bool
	picked []int
}

func newPortPicker(members []*member) *portPicker {
	p := &portPicker{held: map[int]bool{}}
	for _, m := range members {
		for _, port := range m.Held {
			p.held[port] = true
		}
	}
	return p
}

// take returns the first of count free ports in a row.
func (p *portPicker) take(count int) (int, error) {
	for range portTries {
		first := firstPort + rand.IntN(max(lastPort-firstPort-count+2, 1))
		if !p.free(first, count) {
			continue
		}
		for port := first; port < first+count; port++ {
			p.held[port], p.picked = true, append(p.picked, port)
		}
		return first, nil
	}
	return 0, fmt.Errorf("found no run of %d free ports from %d to %d on %s", count, firstPort, lastPort, loopback)
}

func (p *portPicker) free(first, count int) bool {
	for port := first; port < first+count; port++ {
		if p.held[port] || port > lastPort {
			return false
		}
		listener, err := net.Listen("tcp", address(port))
		if err != nil {
			return false
		}
		_ = listener.Close()
	}
	return true
}
