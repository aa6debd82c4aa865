package meter

import (
	"errors"
	"strings"
	"testing"
)

const (
	delta     = `data: {"choices":[{"delta":{"content":"say \"usage\":{\"prompt_tokens\":1}"}}],"usage":null}` + "\n\n"
	usageOnly = `data: {"choices":[],"usage":{"prompt_tokens":30,"completion_tokens":7,"prompt_tokens_details":{"cached_tokens":16}}}` + "\n\n"
	done      = "data: [DONE]\n\n"

	responses = "event: response.created\n" + `data: {"type":"response.created","response":{"usage":null}}` + "\n\n" +
		"event: response.output_text.delta\n" + `data: {"type":"response.output_text.delta","delta":"a"}` + "\n\n" +
		"event: response.completed\n" + `data: {"type":"response.completed","response":{"usage":{"input_tokens":30,"output_tokens":7,` +
		`"input_tokens_details":{"cached_tokens":16}},"metadata":{"usage":{"input_tokens":0}}}}` + "\n\n"
	messageStart = "event: message_start\n" +
		`data: {"type":"message_start","message":{"usage":{"input_tokens":14,"cache_read_input_tokens":16,"output_tokens":1}}}` + "\n\n"
	messageText = "event: content_block_delta\n" + `data: {"type":"content_block_delta","delta":{"text":"a"}}` + "\n\n"
	messageEnd  = "event: message_delta\n" + `data: {"type":"message_delta","usage":{"output_tokens":7}}` + "\n\n" +
		"event: message_stop\n" + `data: {"type":"message_stop"}` + "\n\n"
)

var whole = Usage{Input: 30, Cached: 16, Output: 7, HasInput: true, HasCached: true, HasOutput: true}

func run(t *testing.T, s *Stream, pieces ...string) string {
	t.Helper()
	var out []byte
	for _, piece := range pieces {
		events, err := s.Feed([]byte(piece))
		if err != nil {
			t.Fatal(err)
		}
		out = append(out, events...)
	}
	return string(out) + string(s.Rest())
}

func TestUsageIsFoundWhereverTheStreamIsSplit(t *testing.T) {
	crlf := strings.NewReplacer("\n", "\r\n").Replace
	chat := ": ping\n\n" + delta + usageOnly + done
	for name, test := range map[string]struct {
		dialect  Dialect
		hide     bool
		in, want string
	}{
		"asked for":      {OpenAI, false, chat, chat},
		"hidden":         {OpenAI, true, chat, ": ping\n\n" + delta + done},
		"CRLF":           {OpenAI, true, crlf(chat), crlf(": ping\n\n" + delta + done)},
		"unended":        {OpenAI, true, usageOnly + "data:[DONE]", "data:[DONE]"},
		"several lines":  {OpenAI, true, strings.Replace(usageOnly, `,"usage"`, ",\ndata: \"usage\"", 1) + done, done},
		"beside a token": {OpenAI, true, strings.Replace(usageOnly, "[]", "[{}]", 1) + done, strings.Replace(usageOnly, "[]", "[{}]", 1) + done},
		"responses":      {Responses, false, responses, responses},
		"messages":       {Messages, false, messageStart + messageText + messageEnd, messageStart + messageText + messageEnd},
	} {
		splits := [][]string{strings.Split(test.in, "")}
		for at := range len(test.in) + 1 {
			splits = append(splits, []string{test.in[:at], test.in[at:]})
		}
		var s Stream
		for _, pieces := range splits {
			s.Reset(test.dialect, test.hide)
			if got := run(t, &s, pieces...); got != test.want || s.Usage() != whole || !s.Done() {
				t.Fatalf("%s, split after %d bytes: passed %q, counted %+v, done %v", name, len(pieces[0]), got, s.Usage(), s.Done())
			}
		}
	}
}

func TestAnAbandonedStreamCountsItsDeltas(t *testing.T) {
	var s Stream
	s.Reset(OpenAI, true)
	if run(t, &s, delta, ": ping\n\n", delta); s.Usage() != (Usage{Output: 2}) || s.EndsWell() {
		t.Errorf("chat: %+v", s.Usage())
	}
	s.Reset(Messages, false)
	want := Usage{Input: 30, Cached: 16, Output: 3, HasInput: true, HasCached: true}
	if run(t, &s, messageStart, messageText, messageText, messageText); s.Usage() != want || s.EndsWell() {
		t.Errorf("messages: %+v", s.Usage())
	}
}

func TestAnEndlessEventIsRefused(t *testing.T) {
	var s Stream
	if _, err := s.Feed(make([]byte, MaxEvent+1)); !errors.Is(err, ErrEventTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestBodyCountsOnlyTheTopLevelUsage(t *testing.T) {
	for body, want := range map[string]Usage{
		`{"metadata":{"usage":{"input_tokens":0}},"text":"\\","usage" : {"input_tokens":30,"output_tokens":7,` +
			`"input_tokens_details":{"cached_tokens":16}},"tools":[{"usage":{"input_tokens":0}}]}`: whole,
		`{"results":[],"usage":{"total_tokens":9}}`:                  {Input: 9, HasInput: true},
		`{"usage":{"prompt_tokens":9,"prompt_tokens_details":null}}`: {Input: 9, HasInput: true},
		`{"usage":{"prompt_tokens":-9,"completion_tokens":1e99}}`:    {},
		`[{"usage":{"prompt_tokens":9}}]`:                            {},
	} {
		var b Body
		for at := range len(body) {
			b.Reset()
			b.Feed([]byte(body[:at]))
			if b.Feed([]byte(body[at:])); b.Usage() != want {
				t.Fatalf("%s, split at %d: %+v", body, at, b.Usage())
			}
		}
	}
}

// FuzzStream checks that neither the bytes passed on nor the counts depend on how a stream is split.
func FuzzStream(f *testing.F) {
	for dialect, seed := range []string{delta + usageOnly + done, responses, messageStart + messageText + messageEnd} {
		f.Add(seed, uint16(40), uint16(90), uint8(dialect), true)
	}
	f.Fuzz(func(t *testing.T, in string, x, y uint16, dialect uint8, hide bool) {
		i, j := min(int(x), int(y), len(in)), min(int(max(x, y)), len(in))
		var one, three Stream
		one.Reset(Dialect(dialect%3), hide)
		three.Reset(Dialect(dialect%3), hide)
		want, got := run(t, &one, in), run(t, &three, in[:i], in[i:j], in[j:])
		if got != want || one.Usage() != three.Usage() || !hide && got != in {
			t.Fatalf("whole: %q %+v; split: %q %+v", want, one.Usage(), got, three.Usage())
		}
	})
}
