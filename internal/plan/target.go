package plan

import (
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/intstr"

	"recua.dev/recua/api/v1alpha1"
)

// course is what a Model's replicas should become.
type course struct {
	wanted *v1alpha1.RevisionSpec
	// stable is the last revision that was rolled out in full, or nil.
	stable  *v1alpha1.RevisionSpec
	desired [sides]int
	// canary is set while the wanted revision is held at a share of the traffic.
	canary *v1alpha1.Canary
	// stalled is true while the wanted revision does not start, and the stable one stands in for it.
	stalled bool
}

func newCourse(model *v1alpha1.Model, wanted, stable *v1alpha1.RevisionSpec, desired [sides]int, members []member) course {
	c := course{wanted: wanted, stable: stable, desired: desired}
	if stable == nil || stable.Hash == wanted.Hash || stable.Settings.External != nil || wanted.Settings.External != nil {
		return c
	}
	if percent, held := canaryPercent(model, wanted); held {
		c.canary = &v1alpha1.Canary{Revision: wanted.Hash, Percent: percent}
	}
	for _, role := range roles(wanted) {
		has := func(s state) bool {
			return find(members, func(m *member) bool { return m.in(share{revision: wanted.Hash, role: role}) && m.state == s }) != nil
		}
		c.stalled = c.stalled || has(failing) && !has(ready)
	}
	return c
}

func canaryPercent(model *v1alpha1.Model, wanted *v1alpha1.RevisionSpec) (percent int32, held bool) {
	if model.Annotations[v1alpha1.AnnotationPromoted] == wanted.Hash {
		return 0, false
	}
	if n, err := strconv.ParseUint(model.Annotations[v1alpha1.AnnotationCanary], 10, 7); err == nil {
		return min(int32(n), 100), true
	}
	if p := wanted.Settings.Rollout.CanaryPercent; p != nil {
		return *p, true
	}
	return 0, false
}

func (c course) target() target {
	split := c.wanted.Settings.Prefill != nil
	t := target{paired: !split || c.desired[prefill] > 0, joining: !split}
	for side := range sides {
		n, fresh, old := c.divide(side)
		t.shares = slices.Concat(t.shares, shareOf(c.wanted, side, fresh, c.stalled), shareOf(c.stable, side, old, false))
		surge, unavailable := allowances(c.wanted.Settings.Rollout, n)
		b := budget{most: n + surge, minReady: max(0, n-unavailable), surges: surge > 0}
		// The last pair may go only when there is no room to start the next beside it.
		if split && n > 0 && b.most > 1 {
			b.minReady = max(b.minReady, 1)
		} else if split && n > 0 {
			t.paired = false
		}
		t.budgets[side] = b
	}
	return t
}

// divide shares a side's replicas between the wanted revision and the stable one. The budget is reckoned from n.
func (c course) divide(side side) (n, fresh, old int) {
	n = c.desired[side]
	switch {
	case c.desired[front] == 0 || !c.stalled && c.canary == nil || side == prefill && c.stable.Settings.Prefill == nil:
		return n, n, 0
	case side == prefill && c.wanted.Settings.Prefill == nil:
		old = max(1, fixedPrefill(&c.stable.Settings))
		return old, 0, old
	case n == 0:
		return 0, 0, 0
	}
	surge, _ := allowances(c.wanted.Settings.Rollout, n)
	if c.stalled {
		return n, 1, min(n, n+surge-1)
	}
	percent := int(c.canary.Percent)
	fresh, old = max(1, ceilDiv(n*percent, 100)), max(1, ceilDiv(n*(100-percent), 100))
	if surge == 0 {
		fresh = min(fresh, max(1, n-1))
		old = max(1, n-fresh)
	}
	return fresh + old, fresh, old
}

func shareOf(revision *v1alpha1.RevisionSpec, side side, n int, probing bool) []share {
	if n == 0 {
		return nil
	}
	return []share{{revision: revision.Hash, role: roles(revision)[side], count: n, probing: probing}}
}

// allowances are never both 0.
func allowances(rollout v1alpha1.Rollout, n int) (surge, unavailable int) {
	// The schema admits only counts and percentages, which cannot fail to scale.
	surge, _ = intstr.GetScaledValueFromIntOrPercent(intstr.ValueOrDefault(rollout.MaxSurge, intstr.FromInt32(1)), n, true)
	unavailable, _ = intstr.GetScaledValueFromIntOrPercent(intstr.ValueOrDefault(rollout.MaxUnavailable, intstr.FromInt32(0)), n, false)
	if surge == 0 {
		unavailable = max(unavailable, 1)
	}
	return surge, unavailable
}

func isZero(allowance *intstr.IntOrString) bool {
	n, err := intstr.GetScaledValueFromIntOrPercent(allowance, 100, true)
	return err == nil && n == 0
}
