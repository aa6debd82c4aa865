// Package rawjson finds and replaces the top-level members of a JSON object without decoding or copying it.
//
// Engines cache by prompt prefix and templates print tool schemas in key order, so a body must go on as it came.
package rawjson

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// Bounds on what Scan accepts.
const (
	MaxDepth   = 128
	MaxMembers = 512
)

// Object is a scanned JSON object. It refers to the scanned bytes, and can be reused for another Scan.
type Object struct {
	data    []byte
	members []span
	// open is the offset just past the opening brace.
	open int
}

// span holds the offsets of a member: the key with its quotes, then the value.
type span struct{ start, keyEnd, value, end int }

// SyntaxError says where and why data is not a JSON object.
type SyntaxError struct {
	Offset int
	Cause  string
}

func (e *SyntaxError) Error() string { return fmt.Sprintf("%s at byte %d", e.Cause, e.Offset) }

var byteOrderMark = []byte("\ufeff")

// Scan checks that data is one JSON object and notes where its members are. A leading byte order mark is dropped.
//
// It checks the whole grammar but for the insides of strings, which are most of a prompt and which it only skips.
func (o *Object) Scan(data []byte) error {
	data = bytes.TrimPrefix(data, byteOrderMark)
	o.data, o.members = data, o.members[:0]
	s := scanner{data: data}
	if s.peek() != '{' {
		return &SyntaxError{s.at, "expected an object"}
	}
	o.open = s.at + 1
	if !s.object(1, o) {
		return &SyntaxError{min(s.at, len(data)), s.cause}
	}
	if s.peek(); s.at < len(data) {
		return &SyntaxError{s.at, "text after the object"}
	}
	return nil
}

// Reset lets go of the scanned bytes.
func (o *Object) Reset() { o.data, o.members = nil, o.members[:0] }

// Len is the number of members.
func (o *Object) Len() int { return len(o.members) }

// Key returns the decoded name of member i.
func (o *Object) Key(i int) []byte {
	key, _ := String(o.data[o.members[i].start:o.members[i].keyEnd])
	return key
}

// Value returns the raw value of member i.
func (o *Object) Value(i int) []byte { return o.data[o.members[i].value:o.members[i].end] }

// Get returns the raw value of the last member called key, or nil.
func (o *Object) Get(key string) []byte {
	for i := len(o.members) - 1; i >= 0; i-- {
		if string(o.Key(i)) == key {
			return o.Value(i)
		}
	}
	return nil
}

// String decodes a raw value that is a string. It copies only one that has escapes.
func String(raw []byte) ([]byte, bool) {
	if len(raw) < 2 || raw[0] != '"' {
		return nil, false
	}
	if bytes.IndexByte(raw, '\\') < 0 {
		return raw[1 : len(raw)-1], true
	}
	var text string
	if json.Unmarshal(raw, &text) != nil {
		return nil, false
	}
	return []byte(text), true
}

// Count decodes a raw value that is a whole number from 0 to 10^15.
func Count(raw []byte) (int64, bool) {
	if len(raw) == 0 || len(raw) > 15 {
		return 0, false
	}
	var n int64
	for _, c := range raw {
		if !isDigit(c) {
			return 0, false
		}
		n = n*10 + int64(c-'0')
	}
	return n, true
}

// Quote returns text as a JSON string.
func Quote(text string) []byte {
	quoted, _ := json.Marshal(text) // A string always encodes.
	return quoted
}

// Absent says whether a raw value is missing or null.
func Absent(raw []byte) bool { return len(raw) == 0 || raw[0] == 'n' }

type scanner struct {
	data  []byte
	at    int
	cause string
}

func (s *scanner) fail(cause string) bool {
	if s.at >= len(s.data) {
		cause = "unexpected end"
	}
	s.cause = cause
	return false
}

// peek skips white space and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.at < len(s.data); s.at++ {
		if c := s.data[s.at]; c > ' ' || !isSpace(c) {
			return c
		}
	}
	return 0
}

func (s *scanner) value(depth int) bool {
	switch c := s.peek(); c {
	case '"':
		return s.text()
	case '{', '[':
		if depth >= MaxDepth {
			return s.fail(fmt.Sprintf("more than %d levels of nesting", MaxDepth))
		}
		if c == '{' {
			return s.object(depth+1, nil)
		}
		return s.array(depth + 1)
	case 't':
		return s.literal("true")
	case 'f':
		return s.literal("false")
	case 'n':
		return s.literal("null")
	default:
		return s.number()
	}
}

// object skips an object, and notes its members in top when that is given.
func (s *scanner) object(depth int, top *Object) bool {
	if s.at++; s.accept('}') {
		return true
	}
	for {
		member, ok := s.member(depth)
		if !ok {
			return false
		}
		if top != nil {
			if len(top.members) == MaxMembers {
				return s.fail(fmt.Sprintf("more than %d fields", MaxMembers))
			}
			top.members = append(top.members, member)
		}
		if !s.accept(',') {
			return s.accept('}') || s.fail("expected ',' or '}'")
		}
	}
}

func (s *scanner) member(depth int) (m span, ok bool) {
	if s.peek() != '"' {
		return m, s.fail("expected a field name in double quotes")
	}
	if m.start = s.at; !s.text() {
		return m, false
	}
	if m.keyEnd = s.at; !s.accept(':') {
		return m, s.fail("expected ':'")
	}
	s.peek()
	m.value = s.at
	ok = s.value(depth)
	m.end = s.at
	return m, ok
}

func (s *scanner) array(depth int) bool {
	if s.at++; s.accept(']') {
		return true
	}
	for s.value(depth) {
		if !s.accept(',') {
			return s.accept(']') || s.fail("expected ',' or ']'")
		}
	}
	return false
}

func (s *scanner) accept(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.at++
	return true
}

func (s *scanner) text() bool {
	for at := s.at + 1; ; at++ {
		quote := bytes.IndexByte(s.data[at:], '"')
		if quote < 0 {
			s.at = len(s.data)
			return s.fail("")
		}
		at += quote
		if !endsInEscape(s.data[s.at:at]) {
			s.at = at + 1
			return true
		}
	}
}

// endsInEscape says whether the byte after text is escaped.
func endsInEscape(text []byte) bool {
	i := len(text)
	for i > 0 && text[i-1] == '\\' {
		i--
	}
	return (len(text)-i)%2 == 1
}

func (s *scanner) literal(word string) bool {
	end := s.at + len(word)
	if end > len(s.data) || string(s.data[s.at:end]) != word {
		return s.fail("expected a value")
	}
	s.at = end
	return true
}

func (s *scanner) number() bool {
	s.skip('-', '-')
	if !s.skip('0', '0') && !s.digits() {
		return s.fail("expected a value")
	}
	if s.skip('.', '.') && !s.digits() {
		return s.fail("expected a digit")
	}
	if s.skip('e', 'E') {
		s.skip('+', '-')
		return s.digits() || s.fail("expected a digit")
	}
	return true
}

func (s *scanner) skip(a, b byte) bool {
	if s.at < len(s.data) && (s.data[s.at] == a || s.data[s.at] == b) {
		s.at++
		return true
	}
	return false
}

func (s *scanner) digits() bool {
	start := s.at
	for s.at < len(s.data) && isDigit(s.data[s.at]) {
		s.at++
	}
	return s.at > start
}

func isDigit(c byte) bool { return c-'0' < 10 }

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }
