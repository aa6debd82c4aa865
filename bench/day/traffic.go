package main

import (
	"math"
	"math/rand/v2"
	"time"
)

type request struct {
	at             time.Duration
	prompt, output int
}

type spike struct {
	from, until time.Duration
	rate        float64
}

// traffic is a working day from 07:00 to 21:00 that peaks at 6 requests a second, a night with one request in 20 minutes,
// and 12 spikes at any hour, each of 2 to 10 minutes and 4 to 12 more requests a second.
func traffic(seed uint64) []request {
	random := rand.New(rand.NewPCG(seed, 0))
	between := func(low, high float64) float64 { return low + (high-low)*random.Float64() }
	tokens := func(median float64) int { return 1 + int(median*math.Exp(0.7*max(-3, min(3, random.NormFloat64())))) }
	spikes := make([]spike, 12)
	for i := range spikes {
		from := time.Duration(between(0, float64(day-time.Hour)))
		spikes[i] = spike{from, from + time.Duration(between(2, 10)*float64(time.Minute)), between(4, 12)}
	}
	// Arrivals are drawn at a rate above any that occurs, and thinned.
	const ceiling = 6 + 12*12 + 1
	var requests []request
	for at := time.Duration(0); at < day; at += time.Duration(random.ExpFloat64() / ceiling * float64(time.Second)) {
		if random.Float64()*ceiling < rate(at, spikes) {
			requests = append(requests, request{at, tokens(800), tokens(200)})
		}
	}
	return requests
}

func rate(at time.Duration, spikes []spike) float64 {
	perSecond := 1.0 / 1200
	if hour := at.Hours(); hour > 7 && hour < 21 {
		perSecond += 6 * math.Sin((hour-7)/14*math.Pi)
	}
	for _, s := range spikes {
		if s.from <= at && at < s.until {
			perSecond += s.rate
		}
	}
	return perSecond
}
