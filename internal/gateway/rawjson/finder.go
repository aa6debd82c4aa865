package rawjson

import "bytes"

// maxFound bounds the key and the value that a Finder keeps.
const maxFound = 16 << 10

// Finder picks one top-level member out of an object that arrives in pieces, however large the object is.
// It trusts the object to be well formed, and gives no value or a malformed one when it is not.
type Finder struct {
	quotedKey string
	depth     int
	inString  bool
	escaped   bool
	// inValue is true from a top-level colon to the end of that member, and wanted says that the member is ours.
	inValue, wanted bool
	text            []byte
	found           bool
}

// Reset prepares to find the member whose name, with its quotes, is quotedKey.
func (f *Finder) Reset(quotedKey string) { *f = Finder{quotedKey: quotedKey, text: f.text[:0]} }

// Value returns the raw value, or nil until all of it has been fed.
func (f *Finder) Value() []byte {
	if !f.found {
		return nil
	}
	return bytes.TrimSpace(f.text)
}

// Feed takes the next piece.
func (f *Finder) Feed(piece []byte) {
	from := 0
	for at := 0; at < len(piece) && !f.found; {
		if f.inString {
			at += f.skipString(piece[at:])
			continue
		}
		c := piece[at]
		switch c {
		case '"':
			f.inString = true
		case '{', '[':
			if f.depth++; f.depth == 1 {
				from = at + 1
			}
		case '}', ']', ',', ':':
			if f.depth == 1 {
				f.keep(piece[from:at])
				f.boundary(c == ':')
				from = at + 1
			}
			if c == '}' || c == ']' {
				f.depth--
			}
		}
		at++
	}
	if f.depth > 0 && !f.found {
		f.keep(piece[from:])
	}
}

// skipString returns how many bytes of piece it has passed over.
func (f *Finder) skipString(piece []byte) int {
	if f.escaped {
		f.escaped = false
		return 1
	}
	quote := bytes.IndexByte(piece, '"')
	if quote < 0 {
		f.escaped = endsInEscape(piece)
		return len(piece)
	}
	f.inString = endsInEscape(piece[:quote])
	return quote + 1
}

func (f *Finder) keep(text []byte) {
	if f.inValue && !f.wanted {
		return
	}
	if len(f.text)+len(text) > maxFound {
		f.wanted = false
		return
	}
	f.text = append(f.text, text...)
}

// boundary handles the end of a top-level key or value.
func (f *Finder) boundary(endOfKey bool) {
	if f.found = f.wanted; f.found {
		return
	}
	f.inValue = endOfKey
	f.wanted = endOfKey && string(bytes.TrimSpace(f.text)) == f.quotedKey
	f.text = f.text[:0]
}
