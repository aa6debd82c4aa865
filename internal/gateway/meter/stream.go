package meter

import (
	"bytes"
	"errors"

	"recua.dev/recua/internal/gateway/rawjson"
)

// MaxEvent bounds one server-sent event. The last event of the Responses API repeats the whole answer.
const MaxEvent = 16 << 20

// keptBuffer is the largest buffer that a Stream keeps for its next use.
const keptBuffer = 16 << 10

// doneMark closes a stream of chunks.
const doneMark = "[DONE]"

// ErrEventTooLarge means that an event is larger than MaxEvent.
var ErrEventTooLarge = errors.New("an event of the stream is larger than 16 MiB")

// Stream meters server-sent events. It passes on whole events only, so that an error event can follow at any point.
// Reset it before each use.
type Stream struct {
	dialect   Dialect
	hideUsage bool

	// pending holds an unfinished event from offset held on. What precedes that was returned by the last Feed.
	pending []byte
	held    int
	// searched is how much of the unfinished event is known to hold no blank line.
	searched int

	deltas        int64
	done, final   bool
	tally         tally
	event, nested rawjson.Object
}

// Reset prepares for another stream. With hideUsage, events that carry nothing but usage are dropped.
func (s *Stream) Reset(dialect Dialect, hideUsage bool) {
	if cap(s.pending) > keptBuffer {
		s.pending = nil
	}
	s.tally.reset()
	s.event.Reset()
	s.nested.Reset()
	*s = Stream{dialect: dialect, hideUsage: hideUsage, pending: s.pending[:0], tally: s.tally, event: s.event, nested: s.nested}
}

// Feed takes the next piece of the stream, which it may overwrite, and returns the events to pass on.
// They are valid until the next call, and for as long as piece is.
func (s *Stream) Feed(piece []byte) ([]byte, error) {
	if s.held > 0 {
		s.pending, s.held = s.pending[:copy(s.pending, s.pending[s.held:])], 0
	}
	buffered := len(s.pending) > 0
	if buffered {
		s.pending = append(s.pending, piece...)
		piece = s.pending
	}
	passed, used := s.filter(piece)
	if buffered {
		s.held = used
	} else {
		s.pending = append(s.pending, piece[used:]...)
	}
	if len(piece)-used > MaxEvent {
		return nil, ErrEventTooLarge
	}
	return piece[:passed], nil
}

// Rest returns a last event that the engine did not end with a blank line.
func (s *Stream) Rest() []byte {
	rest := s.pending[s.held:]
	s.held = len(s.pending)
	if !s.inspect(rest) {
		return nil
	}
	return rest
}

// Deltas counts the events that carried generated text.
func (s *Stream) Deltas() int64 { return s.deltas }

// Done says whether the event that closes the stream has come.
func (s *Stream) Done() bool { return s.done }

// EndsWell says whether the stream may end here: after its closing event, or after its closing count, since some
// servers send nothing more.
func (s *Stream) EndsWell() bool {
	return s.done || s.final && s.dialect == OpenAI || string(Data(s.pending[s.held:])) == doneMark
}

// Usage returns what the engine has reported. Until its closing count, each delta stands for one output token.
func (s *Stream) Usage() Usage {
	u := s.tally.usage()
	if !s.final {
		u.Output, u.HasOutput = max(u.Output, s.deltas), false
	}
	return u
}

// filter moves the events to pass on to the front of data. It returns their length and that of all whole events.
func (s *Stream) filter(data []byte) (passed, used int) {
	for {
		size := eventSize(data[used:], s.searched)
		if size == 0 {
			s.searched = max(len(data)-used-len("\n\r"), 0)
			return passed, used
		}
		s.searched = 0
		if event := data[used : used+size]; s.inspect(event) {
			if passed != used {
				copy(data[passed:], event)
			}
			passed += size
		}
		used += size
	}
}

// eventSize returns the length of data up to the end of the first blank line after from, or 0.
func eventSize(data []byte, from int) int {
	for {
		newline := bytes.IndexByte(data[from:], '\n')
		if newline < 0 {
			return 0
		}
		from += newline + 1
		switch rest := data[from:]; {
		case len(rest) > 0 && rest[0] == '\n':
			return from + 1
		case len(rest) > 1 && rest[0] == '\r' && rest[1] == '\n':
			return from + 2
		}
	}
}

// inspect meters one event and says whether to pass it on.
func (s *Stream) inspect(event []byte) bool {
	data := Data(event)
	switch {
	case len(data) == 0: // A ping.
	case string(data) == doneMark:
		s.done = true
	case s.dialect == OpenAI:
		return s.inspectChunk(data)
	case s.event.Scan(data) == nil:
		s.inspectTyped()
	}
	return true
}

var usageKey = []byte(`usage"`)

func (s *Stream) inspectChunk(data []byte) bool {
	if !bytes.Contains(data, usageKey) || s.event.Scan(data) != nil || !s.tally.add(s.event.Get("usage")) {
		s.deltas++
		return true
	}
	s.final = true
	if choices := s.event.Get("choices"); !rawjson.Absent(choices) && bytes.IndexByte(choices, '{') >= 0 {
		s.deltas++
		return true
	}
	return !s.hideUsage
}

// inspectTyped meters an event of the Responses or Messages API.
func (s *Stream) inspectTyped() {
	kind, _ := rawjson.String(s.event.Get("type"))
	switch string(kind) {
	case "message_start":
		s.addNested("message")
	case "message_delta":
		s.final = s.tally.add(s.event.Get("usage")) || s.final
	case "message_stop", "error":
		s.done = true
	case "response.completed", "response.incomplete", "response.failed":
		s.done, s.final = true, s.addNested("response")
	default:
		if bytes.HasSuffix(kind, []byte("delta")) {
			s.deltas++
		}
	}
}

func (s *Stream) addNested(key string) bool {
	return s.nested.Scan(s.event.Get(key)) == nil && s.tally.add(s.nested.Get("usage"))
}

var dataField = []byte("data:")

// Data returns the data of one event. It copies only data that spans several lines.
func Data(event []byte) []byte {
	var data []byte
	for line := range bytes.Lines(event) {
		text, ok := bytes.CutPrefix(line, dataField)
		if !ok {
			continue
		}
		if text = bytes.TrimSpace(text); data == nil {
			data = text[:len(text):len(text)]
		} else {
			data = append(append(data, '\n'), text...)
		}
	}
	return data
}
