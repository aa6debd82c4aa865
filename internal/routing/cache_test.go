package routing

import (
	"bytes"
	"encoding/base64"
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"recua.dev/recua/api/v1alpha1"
)

func TestAPromptHashesAlikeHoweverItIsCut(t *testing.T) {
	whole := text(1, 50_000)
	rapid.Check(t, func(t *rapid.T) {
		a := rapid.IntRange(0, len(whole)).Draw(t, "a")
		b := rapid.IntRange(a, len(whole)).Draw(t, "b")
		if !slices.Equal(prompt(whole).blocks, prompt(whole[:a], whole[a:b], whole[b:]).blocks) {
			t.Fatal("the blocks differ")
		}
	})
}

func TestAnInlineImageCountsForLittleAndTextWithoutSpacesInFull(t *testing.T) {
	image := base64.StdEncoding.AppendEncode(nil, text(1, 750_000))
	if size := prompt(image).size(); size > 30_000 {
		t.Errorf("a megabyte of image weighs %d", size)
	}
	for _, unit := range []string{"漢字", `\u6f22`, "1234,"} {
		if body := bytes.Repeat([]byte(unit), 10_000); prompt(body).size() != len(body) {
			t.Errorf("%s was discounted", unit)
		}
	}
}

func TestConversationsSpreadOutAndEachStaysWhereItBegan(t *testing.T) {
	f, used := newFixture(t, v1alpha1.Routing{}, "a", "b", "c", "d"), map[string]bool{}
	var homes []string
	for i := range 24 {
		homes = append(homes, f.once(Request{Prompt: prompt(text(i, 4096))}).on())
		used[homes[i]] = true
	}
	for i, home := range homes {
		if a := f.once(Request{Prompt: prompt(text(i, 4096), text(100+i, 400))}); a.on() != home || a.Uncached() != 100 {
			t.Errorf("conversation %d went from %s to %s with %d tokens uncached", i, home, a.on(), a.Uncached())
		}
	}
	if len(used) != 4 {
		t.Errorf("only %v were used", used)
	}
}

func TestAdapterAndSaltKeepPrefixesApart(t *testing.T) {
	f := newFixture(t, v1alpha1.Routing{}, "a")
	for _, key := range [][2]string{{"", ""}, {"x", ""}, {"", "x"}} {
		var p Prompt
		p.Reset(key[0], key[1])
		p.Add(text(1, 4096))
		if first, second := f.once(Request{Prompt: &p}), f.once(Request{Prompt: &p}); first.Uncached() != 1024 || second.Uncached() != 0 {
			t.Errorf("%q: %d tokens uncached, then %d", key, first.Uncached(), second.Uncached())
		}
	}
}

func TestARestartWipesTheIndexAndAnUpdateDoesNot(t *testing.T) {
	f, request := newFixture(t, v1alpha1.Routing{}, "a"), Request{Prompt: prompt(text(1, 4096))}
	f.once(request)
	f.Set(Endpoint{Name: "a", Adapters: []string{"sql"}})
	if uncached := f.once(request).Uncached(); uncached != 0 {
		t.Errorf("after an update %d tokens are uncached", uncached)
	}
	f.Set(Endpoint{Name: "a", Instance: "2"})
	if uncached := f.once(request).Uncached(); uncached != 1024 {
		t.Errorf("after a restart %d tokens are uncached", uncached)
	}
}

func TestAPromptBeyondTheCachesSizeIsBelievedUnlessTheEngineMissesIt(t *testing.T) {
	f := newFixture(t, v1alpha1.Routing{})
	f.Set(Endpoint{Name: "a", CacheTokens: 2048})
	round := func(cached int) (uncached int) {
		for i := range 20 {
			a := f.submit(Request{Prompt: prompt(text(i, 4096))})
			a.Release(Result{Input: 1024, Cached: cached})
			uncached = a.Uncached()
		}
		return uncached
	}
	round(0)
	if hoped := f.once(Request{Prompt: prompt(text(0, 4096))}).Uncached(); hoped != 0 {
		t.Errorf("%d tokens uncached before the engine had missed any", hoped)
	}
	round(1)
	if doubted, believed := round(1), round(1024); doubted < 900 || believed != 0 {
		t.Errorf("%d tokens uncached while the engine missed, and %d once it hit", doubted, believed)
	}
}

func TestTheIndexKeepsToItsCapAndHoldsOnlyPrefixes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var x index
		var stored [][]Block
		limit := 40
		for range rapid.IntRange(1, 20).Draw(t, "prompts") {
			blocks := prompt(text(rapid.IntRange(0, 2).Draw(t, "head"), 1024), text(len(stored), rapid.IntRange(0, 6000).Draw(t, "tail"))).blocks
			x.store(blocks, 1, bounds{weight: math.MaxInt32, entries: limit}, moment{life: 1})
			stored = append(stored, blocks)
			if rapid.Bool().Draw(t, "shrink") && limit > 5 {
				limit -= limit / 3
				x.shrink(limit)
			}
			if len(x.entries) > limit+limit/4+1 {
				t.Fatalf("%d entries with a cap of %d", len(x.entries), limit)
			}
		}
		for _, blocks := range stored {
			held := x.held(blocks, rapid.IntRange(0, len(blocks)).Draw(t, "guess"))
			for i, block := range blocks {
				if ok := x.find(block.Key) != 0; ok != (i < held) {
					t.Fatalf("block %d is held: %v, and the match is %d", i, ok, held)
				}
			}
		}
	})
}

func TestAPromptIsPushedOutByPromptsThatAreUsedAgainAsByNewOnes(t *testing.T) {
	f := newFixture(t, v1alpha1.Routing{})
	f.Set(Endpoint{Name: "a", CacheTokens: 10 * 1024})
	f.byName["a"].hope = 0
	send := func(seeds ...int) (uncached int) {
		for _, seed := range seeds {
			uncached = f.once(Request{Prompt: prompt(text(seed, 4096))}).Uncached()
		}
		return uncached
	}
	// Of the twelve that follow prompt 0, only four are new.
	if uncached := send(1, 2, 3, 4, 5, 6, 7, 8, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 0); uncached < 900 {
		t.Errorf("after twelve other prompts in a cache of ten, %d tokens are uncached", uncached)
	}
	if uncached := send(slices.Concat(slices.Repeat([]int{1, 2}, 20), []int{0})...); uncached != 0 {
		t.Errorf("after two other prompts, many times over, %d tokens are uncached", uncached)
	}
}

func TestDepthsAreCloseToTheTruthInFewLayers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var x index
		most := bounds{weight: 1 << 20, horizon: rapid.Int64Range(0, 1<<20).Draw(t, "horizon"), entries: 1 << 16}
		for _, seed := range rapid.SliceOfN(rapid.IntRange(0, 80), 1, 200).Draw(t, "prompts") {
			x.store(prompt(text(seed%3, 2048), text(seed+3, 400*seed)).blocks, 0, most, moment{life: 1})
		}
		truth := int64(0)
		for slot := x.entries[0].next; slot != 0; slot = x.entries[slot].next {
			e := x.entries[slot]
			truth += int64(e.weight)
			if got := x.depths.of(e.mark); max(got-truth, truth-got) > max(truth, most.horizon)/fineness+4096 {
				t.Fatalf("a block at %d is said to lie at %d", truth, got)
			}
		}
		if len(x.depths.layers) > 12*fineness {
			t.Fatalf("%d layers", len(x.depths.layers))
		}
	})
}

func TestCachedTokensCorrectTheIndexBothWays(t *testing.T) {
	f := newFixture(t, v1alpha1.Routing{}, "a")
	// Ten prompts in turn, on an engine that either keeps them all or only the last.
	round := func(cached int) (believed int) {
		for i := range 10 {
			a := f.submit(Request{Prompt: prompt(text(i, 4096))})
			a.Release(Result{Input: 1024, Cached: cached})
			believed += 1024 - a.Uncached()
		}
		return believed
	}
	settle := func(cached int) int {
		for range 30 {
			round(cached)
			// Other traffic ages the ten.
			f.submit(Request{Prompt: prompt(text(int(f.picks), 8192))}).Release(Result{})
		}
		return round(cached)
	}
	warm, cold, again := settle(1024), settle(0), settle(1024)
	if warm != 10240 || cold > warm/2 || again != warm {
		t.Errorf("believed %d tokens cached while they were, %d while they were not, and %d when they were again", warm, cold, again)
	}
}

func TestAHotPrefixSpreadsToEveryReplica(t *testing.T) {
	f := newFixture(t, v1alpha1.Routing{}, "a", "b", "c", "d")
	for i := range 40 {
		f.submit(Request{Prompt: prompt(text(0, 40_000), text(i+1, 300)), Streamed: true}).FirstToken()
		f.pass(10 * time.Millisecond)
	}
	for _, r := range f.Load().Replicas {
		if r.Running < 8 {
			t.Errorf("%s runs %d of 40", r.Name, r.Running)
		}
	}
}

// serve plays an engine for one request: perToken for each prompt token, and a hundred times that for each of 100 more.
func (f *fixture) serve(a *attempt, perToken time.Duration) {
	f.pass(time.Duration(a.Tokens()) * perToken)
	a.FirstToken()
	f.pass(100 * 100 * perToken)
	a.Release(Result{Input: a.Tokens(), Output: 101})
}

func TestASlowReplicaIsLearntAndStillTriedNowAndThen(t *testing.T) {
	f, counts := newFixture(t, v1alpha1.Routing{}, "fast", "slow"), map[string]int{}
	for i := range 400 {
		a := f.submit(Request{Prompt: prompt(text(i, 2000+i%7*3000)), Streamed: true})
		f.serve(a, map[string]time.Duration{"fast": time.Millisecond, "slow": 3 * time.Millisecond}[a.on()])
		if i >= 200 {
			counts[a.on()]++
		}
	}
	if counts["slow"] == 0 || counts["slow"] > 30 {
		t.Errorf("got %v", counts)
	}
	if learnt := f.perToken(f.byName["fast"]); learnt < 0.7e-3 || learnt > 1.3e-3 {
		t.Errorf("learnt %v s a token of an engine that takes 1 ms", learnt)
	}
}

func TestGatewaysAgreeOnANewPrefixWithoutTalking(t *testing.T) {
	one, other := newFixture(t, v1alpha1.Routing{}, "a", "b", "c", "d"), newFixture(t, v1alpha1.Routing{}, "d", "c", "b", "a")
	for i := range 12 {
		request := Request{Prompt: prompt(text(i, 4096))}
		if a, b := one.once(request).on(), other.once(request).on(); a != b {
			t.Errorf("prefix %d went to %s and to %s", i, a, b)
		}
	}
}

func TestAGatewayHearsOfPlacementsAndLoadUntilItsPeerFallsSilent(t *testing.T) {
	settings := v1alpha1.Routing{MaxConcurrency: new(int32(3))}
	one, other := newFixture(t, settings, "a", "b"), newFixture(t, settings, "a", "b")
	one.News()
	one.submit(Request{Prompt: prompt(text(1, 40_000)), Endpoint: "b"}).FirstToken()
	other.Hear("one", one.News())
	followUp := other.submit(Request{Prompt: prompt(text(1, 41_000))})
	if followUp.Release(Result{}); followUp.on() != "b" {
		t.Errorf("a follow-up went to %s", followUp.on())
	}
	for range 3 {
		a := other.submit(Request{})
		if a.Release(Result{}); a.on() != "a" {
			t.Error("a request went to the replica that the peer uses")
		}
	}
	other.pass(newsLife)
	if load := other.byName["b"].load(); load != (Work{}) {
		t.Errorf("a silent peer still has %+v", load)
	}
}

func TestLoadThatOnlyTheEngineKnowsOfIsAvoided(t *testing.T) {
	f := newFixture(t, v1alpha1.Routing{}, "a", "b")
	f.Observe("a", EngineLoad{Running: 20})
	f.Observe("a", EngineLoad{Running: 20})
	for range 10 {
		if f.submit(Request{}).on() != "b" {
			t.Fatal("a request went to the busy engine")
		}
	}
}

type exact map[string]int

func (exact) Tokens() int { return 1000 }

func (e exact) Cached(endpoint string) (int, bool) {
	tokens, known := e[endpoint]
	return tokens, known
}

func TestEventsOverruleTheEstimateWhereThereAreAny(t *testing.T) {
	f, p := newFixture(t, v1alpha1.Routing{}, "a", "b"), prompt(text(1, 4096))
	f.once(Request{Prompt: p, Endpoint: "a"})
	if a := f.once(Request{Prompt: p, Exact: exact{"b": 0}}); a.on() != "a" {
		t.Errorf("without a's events the request went to %s", a.on())
	}
	if a := f.once(Request{Prompt: p, Exact: exact{"a": 0, "b": 640}}); a.on() != "b" || a.Uncached() != 360 {
		t.Errorf("went to %s with %d tokens uncached", a.on(), a.Uncached())
	}
}

func TestAbsurdUsageTeachesNothing(t *testing.T) {
	f := newFixture(t, v1alpha1.Routing{}, "a")
	for _, result := range []Result{{Input: math.MaxInt}, {Input: 1, Output: -1}, {Input: 1, Cached: math.MaxInt}} {
		f.submit(Request{}).Release(result)
	}
	if f.traffic != newTraffic() {
		t.Errorf("learnt %+v", f.traffic)
	}
}
