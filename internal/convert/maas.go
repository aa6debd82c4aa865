package convert

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/manifest"
)

const (
	kindModelRef     = "MaaSModelRef"
	kindAuthPolicy   = "MaaSAuthPolicy"
	kindSubscription = "MaaSSubscription"
)

type maasModelRefSpec struct {
	ModelRef struct {
		Kind string `json:"kind"`
		Name string `json:"name"`
	} `json:"modelRef"`
	EndpointOverride any `json:"endpointOverride" warn:"status shows the gateway's own addresses"`
	TenantRef        any `json:"tenantRef" warn:"the namespace is the tenant; put each tenant's Models in a namespace of their own"`
}

type maasReference struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
}

type maasSubjects struct {
	Groups []corev1.LocalObjectReference `json:"groups"`
	Users  []string                      `json:"users"`
}

type maasAuthPolicySpec struct {
	ModelRefs        []maasReference `json:"modelRefs"`
	Subjects         maasSubjects    `json:"subjects"`
	MeteringMetadata any             `json:"meteringMetadata" warn:"usage is recorded by namespace, user, key and Model; group it by those"`
}

type maasSubscriptionSpec struct {
	Owner         maasSubjects `json:"owner"`
	Priority      int32        `json:"priority"`
	ModelRefs     []maasQuota  `json:"modelRefs"`
	TokenMetadata any          `json:"tokenMetadata" warn:"usage is recorded by namespace, user, key and Model; group it by those"`
}

type maasQuota struct {
	maasReference
	TokenRateLimits []struct {
		Limit  int64  `json:"limit"`
		Window string `json:"window"`
	} `json:"tokenRateLimits"`
	TokenRateLimitRef any `json:"tokenRateLimitRef" warn:"write its rates as tokenRateLimits"`
	BillingRate       any `json:"billingRate" warn:"a price belongs to the Model; set its spec.price, which is for a million tokens"`
}

type externalModelSpec struct {
	Provider              string                      `json:"provider"`
	TargetModel           string                      `json:"targetModel"`
	Endpoint              string                      `json:"endpoint"`
	CredentialRef         corev1.LocalObjectReference `json:"credentialRef"`
	TLSInsecureSkipVerify any                         `json:"tlsInsecureSkipVerify" warn:"the gateway always verifies; give the server a certificate that it trusts"`
}

func convertExternalModel(in input) {
	o, ok := read[externalModelSpec](in)
	if !ok {
		return
	}
	spec, url := o.Spec, "https://"+o.Spec.Endpoint
	switch spec.Provider {
	case "openai", "bedrock-openai":
	case "azure-openai":
		url += "/openai/v1"
	default:
		in.warn("spec.provider", "Recua forwards requests as they are and translates nothing for %q; check that external.urls is the provider's OpenAI-compatible address", spec.Provider)
	}
	settings := v1alpha1.Settings{External: &v1alpha1.External{URLs: []string{url}}}
	if spec.TargetModel != validName(in.Name) {
		settings.ServedName = spec.TargetModel
	}
	if spec.CredentialRef.Name != "" {
		settings.External.Credential = &v1alpha1.SecretKey{Name: spec.CredentialRef.Name}
	}
	in.emitModel(in.metadata(o.Metadata), v1alpha1.ModelSpec{Settings: settings})
}

func convertModelRef(in input) {
	o, ok := read[maasModelRefSpec](in)
	if !ok {
		return
	}
	in.note("kind", "not needed: an AccessPolicy names the Model %s itself", validName(o.Spec.ModelRef.Name))
	if self := (maasReference{in.Name, in.Namespace}); len(in.subscriptionsOf(self)) == 0 {
		in.warn("kind", "no %s in the input covers it, so nobody is granted the Model; add the subscription and the %s with another -f", kindSubscription, kindAuthPolicy)
	}
	if o.Spec.ModelRef.Name != in.Name {
		in.warn("metadata.name", "paths hold the Model's name; have clients use %s in place of %s", validName(o.Spec.ModelRef.Name), in.Name)
	}
}

func convertAuthPolicy(in input) {
	o, ok := read[maasAuthPolicySpec](in)
	if !ok {
		return
	}
	for i, ref := range o.Spec.ModelRefs {
		subscriptions := filter(in.subscriptionsOf(ref.from(in.Document)), func(d manifest.Document) bool { return in.sameNamespace(d.Namespace, in.Namespace) })
		if len(subscriptions) == 0 {
			in.warn(item("spec.modelRefs", i), "grants nothing, as in MaaS, without a %s for %s; add one to the input", kindSubscription, ref.Name)
		} else {
			in.note(item("spec.modelRefs", i), "folded into the AccessPolicy of each subscription to %s", ref.Name)
		}
	}
}

// from fills in the namespace of the document that holds the reference.
func (r maasReference) from(d manifest.Document) maasReference {
	return maasReference{r.Name, cmp.Or(r.Namespace, d.Namespace)}
}

func (c *converter) sameModel(a, b maasReference) bool {
	return a.Name == b.Name && (c.sameNamespace(a.Namespace, b.Namespace) || b.Namespace == "")
}

// governed reports whether a MaaSModelRef names the document.
func (in input) governed() bool {
	return slices.ContainsFunc(in.siblings(groupMaaS, kindModelRef), func(d manifest.Document) bool {
		return in.sameModel(maasReference{peek[maasModelRefSpec](d).Spec.ModelRef.Name, d.Namespace}, maasReference{in.Name, in.Namespace})
	})
}

func (c *converter) subscriptionsOf(model maasReference) []manifest.Document {
	return filter(c.siblings(groupMaaS, kindSubscription), func(d manifest.Document) bool {
		return slices.ContainsFunc(peek[maasSubscriptionSpec](d).Spec.ModelRefs, func(q maasQuota) bool { return c.sameModel(q.from(d), model) })
	})
}

// convertSubscription writes one policy for each model, because MaaS counts tokens for each model by itself.
func convertSubscription(in input) {
	o, ok := read[maasSubscriptionSpec](in)
	if !ok {
		return
	}
	metadata := in.metadata(o.Metadata)
	for i, quota := range o.Spec.ModelRefs {
		at, model := item("spec.modelRefs", i), quota.from(in.Document)
		limits := in.limitsOf(at, quota)
		ref, found := in.sibling(groupMaaS, kindModelRef, model.Namespace, model.Name)
		subjects, exact := both(o.Spec.Owner.ours(), in.authorised(model))
		switch {
		case !found:
			in.warn(at, "grants nothing, since the %s %s is not in the input; add its file with another -f", kindModelRef, model.Name)
		case len(subjects.Users)+len(subjects.Groups) == 0:
			in.warn(at, "grants nothing, since no %s in the input gives the same users or groups %s; add one, or write an AccessPolicy", kindAuthPolicy, model.Name)
		case len(limits) == 0:
			in.warn(at, "grants nothing, since without tokenRateLimits the grant would be unlimited; add them")
		default:
			if !exact {
				in.warn(at, "grants only the users and groups that the subscription and an auth policy both name; add to subjects anyone who matched them in different ways")
			}
			policy := metadata
			if policy.Namespace = model.Namespace; len(o.Spec.ModelRefs) > 1 {
				policy.Name = validName(in.Name + "-" + model.Name)
			}
			target := validName(peek[maasModelRefSpec](ref).Spec.ModelRef.Name)
			in.emit("AccessPolicy", policy, v1alpha1.AccessPolicySpec{Subjects: subjects, Models: []string{target}, Limits: limits, Precedence: o.Spec.Priority})
		}
	}
}

var maasWindow = regexp.MustCompile(`^([1-9]\d{0,3})([smhd])$`)

func (in input) limitsOf(at string, quota maasQuota) (limits []v1alpha1.Limit) {
	units := map[string]time.Duration{"s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour}
	for i, rate := range quota.TokenRateLimits {
		m := maasWindow.FindStringSubmatch(rate.Window)
		if m == nil || rate.Limit < 1 {
			in.fail(item(at+".tokenRateLimits", i), "needs a limit of at least 1 and a window such as 1m or 24h")
			continue
		}
		count, _ := strconv.Atoi(m[1])
		limits = append(limits, v1alpha1.Limit{Tokens: rate.Limit, Window: *duration(time.Duration(count) * units[m[2]]), Per: v1alpha1.PerUser})
	}
	return limits
}

// authorised adds up the auth policies of the subscription's tenant for a model.
func (in input) authorised(model maasReference) (all v1alpha1.Subjects) {
	for _, d := range in.siblings(groupMaaS, kindAuthPolicy) {
		spec := peek[maasAuthPolicySpec](d).Spec
		covers := slices.ContainsFunc(spec.ModelRefs, func(r maasReference) bool {
			return r.Name == model.Name && in.sameNamespace(r.from(d).Namespace, model.Namespace)
		})
		if subjects := spec.Subjects.ours(); covers && in.sameNamespace(d.Namespace, in.Namespace) {
			all.Users, all.Groups = append(all.Users, subjects.Users...), append(all.Groups, subjects.Groups...)
		}
	}
	return v1alpha1.Subjects{Users: slices.Compact(slices.Sorted(slices.Values(all.Users))), Groups: slices.Compact(slices.Sorted(slices.Values(all.Groups)))}
}

func (s maasSubjects) ours() v1alpha1.Subjects {
	subjects := v1alpha1.Subjects{Users: s.Users}
	for _, group := range s.Groups {
		subjects.Groups = append(subjects.Groups, group.Name)
	}
	return subjects
}

// both returns subjects that are surely in a and in b. It is not exact when someone could be in both by two different
// groups, which one list of subjects cannot express.
func both(a, b v1alpha1.Subjects) (common v1alpha1.Subjects, exact bool) {
	switch {
	case slices.Contains(b.Groups, v1alpha1.GroupAuthenticated):
		return a, true
	case slices.Contains(a.Groups, v1alpha1.GroupAuthenticated):
		return b, true
	}
	common.Users = filter(a.Users, func(user string) bool { return slices.Contains(b.Users, user) })
	common.Groups = filter(a.Groups, func(group string) bool { return slices.Contains(b.Groups, group) })
	size := func(s v1alpha1.Subjects) int { return len(s.Users) + len(s.Groups) }
	return common, size(common) >= min(size(a), size(b)) || len(a.Groups)+len(b.Groups) == 0
}
