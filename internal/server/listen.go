package server

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"syscall"
)

// listen words the usual failures for someone who gives the address with setting.
func listen(address, setting string) (net.Listener, error) {
	if _, err := strconv.ParseUint(address, 10, 16); err == nil {
		address = "127.0.0.1:" + address
	}
	if _, _, err := net.SplitHostPort(address); err != nil {
		return nil, fmt.Errorf("%q is not an address; give HOST:PORT, such as 127.0.0.1:8080, with %s", address, setting)
	}
	listener, err := net.Listen("tcp", address)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("%s is already in use by another program; stop that, or choose another port with %s", address, setting)
	case err != nil:
		return nil, fmt.Errorf("cannot listen on %s: %s; choose another address with %s", address, strings.TrimPrefix(err.Error(), "listen tcp "+address+": "), setting)
	}
	return listener, nil
}

func onLoopback(listener net.Listener) bool { return listener.Addr().(*net.TCPAddr).IP.IsLoopback() }

// localURL returns how this machine reaches a listener.
func localURL(listener net.Listener) string {
	address := *listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return "http://" + address.String()
}
