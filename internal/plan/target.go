package plan

import (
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
	rollout, split := c.wanted.Settings.Rollout, c.wanted.Settings.Prefill != nil
	t := target{paired: !split || c.desired[prefill] > 0}
	for side := range sides {
		n := c.desired[side]
		surge, unavailable := allowances(rollout, n)
		fresh, old := c.divide(n, surge)
		if side == prefill && !split && c.desired[front] > 0 && (c.stalled || c.canary != nil) && c.stable.Settings.Prefill != nil {
			old = max(1, fixedPrefill(&c.stable.Settings))
		}
		t.shares = append(t.shares, shareOf(c.wanted, side, fresh, c.stalled)...)
		if old > 0 {
			t.shares = append(t.shares, shareOf(c.stable, side, old, false)...)
		}
		if c.canary != nil && !c.stalled && n > 0 && len(shareOf(c.stable, side, old, false)) > 0 {
			n = fresh + old
		}
		b := budget{most: max(n+surge, fresh+old), minReady: max(0, n-unavailable), surges: surge > 0}
		if split && n > 0 && b.minReady == 0 {
			// The last pair may go only when there is no room to start the next beside it.
			if b.most > 1 {
				b.minReady = 1
			} else {
				t.paired = false
			}
		}
		t.budgets[side] = b
	}
	return t
}

// divide shares n replicas between the wanted revision and the stable one.
func (c course) divide(n, surge int) (fresh, old int) {
	switch {
	case n == 0:
		return 0, 0
	case c.stalled:
		return 1, min(n, n+surge-1)
	case c.canary == nil:
		return n, 0
	}
	percent := int(c.canary.Percent)
	fresh = max(1, ceilDiv(n*percent, 100))
	if surge > 0 {
		return fresh, max(1, ceilDiv(n*(100-percent), 100))
	}
	fresh = min(fresh, max(1, n-1))
	return fresh, max(1, n-fresh)
}

// shareOf returns nothing for a revision that has no role on the side.
func shareOf(revision *v1alpha1.RevisionSpec, side side, n int, probing bool) []share {
	for _, role := range roles(revision) {
		if sideOf(role) == side {
			return []share{{revision: revision.Hash, role: role, count: n, probing: probing}}
		}
	}
	return nil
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
