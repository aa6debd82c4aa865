package lane

import (
	"bytes"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// head is a request's line and headers. Its map and slices are used again for the connection's next request.
type head struct {
	target string
	url    url.URL
	host   string
	length int64
	close  bool
	header http.Header
	values []string
}

var endOfHead = []byte("\r\n\r\n")

// parse returns the size of the head that data starts with, or 0 unless the lane takes it.
func (h *head) parse(data []byte) int {
	size := bytes.Index(data, endOfHead)
	if size < 0 {
		return 0
	}
	line, rest, _ := strings.Cut(string(data[:size]), "\r\n")
	if !h.parseLine(line) {
		return 0
	}
	clear(h.header)
	h.host, h.length, h.close, h.values = "", -1, false, h.values[:0]
	for more := true; more; {
		if line, rest, more = strings.Cut(rest, "\r\n"); !h.parseField(line) {
			return 0
		}
	}
	if h.host == "" || h.length < 0 {
		return 0
	}
	return size + len(endOfHead)
}

func (h *head) parseLine(line string) bool {
	line, post := strings.CutPrefix(line, "POST ")
	target, current := strings.CutSuffix(line, " HTTP/1.1")
	if !post || !current || !strings.HasPrefix(target, "/") {
		return false
	}
	for i := range len(target) {
		if !plainTarget[target[i]] {
			return false
		}
	}
	h.target = target
	h.url.Path, h.url.RawQuery, _ = strings.Cut(target, "?")
	return true
}

// plainTarget marks the bytes of a URL that need no decoding.
var plainTarget = func() (plain [256]bool) {
	for _, c := range "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/-._~:@?&=" {
		plain[c] = true
	}
	return plain
}()

func (h *head) parseField(line string) bool {
	name, value, ok := strings.Cut(line, ":")
	if !ok || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
		return false
	}
	name, value = http.CanonicalHeaderKey(name), strings.Trim(value, " \t")
	switch name {
	case "Transfer-Encoding", "Expect", "Upgrade", "Trailer", "Pragma":
		return false
	case "Host":
		first := h.host == ""
		h.host = value
		return first && value != "" && httpguts.ValidHostHeader(value)
	case "Content-Length":
		length, err := strconv.ParseUint(value, 10, 63)
		if err != nil || h.length >= 0 {
			return false
		}
		h.length = int64(length)
	case "Connection":
		if strings.EqualFold(value, "close") {
			h.close = true
		} else if !strings.EqualFold(value, "keep-alive") {
			return false
		}
	}
	if earlier := h.header[name]; earlier != nil {
		h.header[name] = append(earlier, value)
		return true
	}
	h.values = append(h.values, value)
	last := len(h.values)
	h.header[name] = h.values[last-1 : last : last]
	return true
}
