package convert

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"recua.dev/recua/api/v1alpha1"
)

func maas(kind, name, spec string) string {
	return document(groupMaaS+"/v1alpha1", kind, "name: "+name, spec)
}

func TestAPolicyNeedsBothAnAuthPolicyAndASubscription(t *testing.T) {
	const limits = "tokenRateLimits: [{limit: 500, window: 24h}]"
	expect(t, run(t, maas(kindModelRef, "a, namespace: llm", "modelRef: {name: service-a}")+maas(kindModelRef, "b, namespace: llm", "modelRef: {name: b}")+
		maas(kindModelRef, "c, namespace: llm", "modelRef: {name: c}")+
		maas(kindAuthPolicy, "staff", "modelRefs: [{name: a, namespace: llm}, {name: b, namespace: llm}], subjects: {groups: [{name: staff}, {name: guests}]}")+
		maas(kindAuthPolicy, "elsewhere, namespace: tenant", "modelRefs: [{name: c, namespace: llm}], subjects: {groups: [{name: staff}]}")+
		maas(kindSubscription, "gold", "priority: 5, owner: {groups: [{name: staff}], users: [ci]}, modelRefs: [{name: a, namespace: llm, "+limits+"}, {name: b, namespace: llm}, {name: c, namespace: llm, "+limits+"}]")),
		"metadata:{name:gold-a,namespace:llm},spec:{limits:[{per:User,tokens:500,window:24h}],models:[service-a],precedence:5,subjects:{groups:[staff]}}",
		"grants only the users and groups that", "!gold-b", "would be unlimited", "!gold-c", "no MaaSAuthPolicy in the input gives")
}

func TestAServiceThatMaaSGovernsIsNotOpened(t *testing.T) {
	open := document("serving.kserve.io/v1alpha2", kindService, "name: m, annotations: {security.opendatahub.io/enable-auth: 'false'}", hub)
	expect(t, run(t, open), "auth:None")
	expect(t, run(t, open+maas(kindModelRef, "m", "modelRef: {name: m}")), "auth:Required", "callers still need a credential")
}

func TestNobodyGainsAccess(t *testing.T) {
	some := func(t *rapid.T, names ...string) []string {
		return rapid.SliceOfDistinct(rapid.SampledFrom(names), rapid.ID).Draw(t, "names")
	}
	rapid.Check(t, func(t *rapid.T) {
		subjects := func() v1alpha1.Subjects {
			return v1alpha1.Subjects{Users: some(t, "u", "v"), Groups: some(t, "x", "y", v1alpha1.GroupAuthenticated)}
		}
		a, b, groups := subjects(), subjects(), append(some(t, "x", "y"), v1alpha1.GroupAuthenticated)
		admits := func(s v1alpha1.Subjects) bool {
			return slices.Contains(s.Users, "u") || slices.ContainsFunc(groups, func(g string) bool { return slices.Contains(s.Groups, g) })
		}
		common, exact := both(a, b)
		if before, after := admits(a) && admits(b), admits(common); after && !before || exact && after != before {
			t.Fatalf("%v and %v became %v (exact: %v) for a caller in %v", a, b, common, exact, groups)
		}
	})
}
