package chaos

import (
	"errors"
	"flag"
	"net/http"
	"strings"
	"testing"

	"recua.dev/recua/test/rig"
)

var (
	seed   = flag.Uint64("seed", 1, "decides the order of the faults and their victims")
	rounds = flag.Int("rounds", 0, "how often to inject each fault; make chaos sets it")
	faults = flag.String("faults", "", "the faults to inject, divided by commas (default all)")
)

func TestMain(m *testing.M) { rig.Main(m) }

func TestChaos(t *testing.T) {
	if *rounds == 0 {
		t.Skip("make chaos runs this")
	}
	Run(t, Options{Seed: *seed, Rounds: *rounds, Only: strings.FieldsFunc(*faults, func(r rune) bool { return r == ',' })})
}

func TestOnlyAWholeStreamPassesUnharmed(t *testing.T) {
	const token, end, failure = "data: {}\n\n", "data: [DONE]\n\n", "data: {\"error\":{}}\n\n"
	for _, c := range []struct {
		reply rig.Reply
		err   error
		want  harm
	}{
		{rig.Reply{Status: http.StatusOK, Body: token + end}, nil, 0},
		{rig.Reply{Status: http.StatusOK, Body: token}, nil, cutSilently},
		{rig.Reply{Status: http.StatusOK, Body: token + failure + end}, nil, broken},
		{rig.Reply{Status: http.StatusOK, Body: token}, errors.New("reset"), disconnected},
		{rig.Reply{Status: http.StatusBadGateway}, nil, refused},
	} {
		if got := judge(c.reply, c.err); got != c.want {
			t.Errorf("%+v with error %v: %q, want %q", c.reply, c.err, got, c.want)
		}
	}
}
