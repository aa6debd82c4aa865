package access

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
)

const (
	// A minted key keeps the groups that its user had, so it must not outlive a change of them by long.
	maxMintedLifetime = 90 * 24 * time.Hour
	maxMintedKeys     = 100
	maxKeyName        = 200

	annotationName = "recua.dev/name"
)

// keyView is a key as its user sees it. Key is set once, when it is minted.
type keyView struct {
	ID        string       `json:"id"`
	Name      string       `json:"name,omitempty"`
	Namespace string       `json:"namespace"`
	Key       string       `json:"key,omitempty"`
	CreatedAt metav1.Time  `json:"createdAt"`
	ExpiresAt *metav1.Time `json:"expiresAt,omitempty"`
}

func viewOf(key *v1alpha1.APIKey) keyView {
	return keyView{ID: key.Name, Name: key.Annotations[annotationName], Namespace: key.Namespace, CreatedAt: key.CreationTimestamp, ExpiresAt: key.Spec.Expires}
}

type mintRequest struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	ExpiresIn string `json:"expiresIn"`
}

func forbidden(format string, args ...any) *Denial {
	return &Denial{Status: http.StatusForbidden, Code: "access_denied", Message: fmt.Sprintf(format, args...)}
}

// ParseLifetime reads a length of time such as 12h or 30d.
func ParseLifetime(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		var days uint64
		days, err = strconv.ParseUint(number, 10, 16)
		d = time.Duration(days) * 24 * time.Hour
	}
	if err != nil || d <= 0 {
		return 0, fmt.Errorf("%q is not a length of time; write it as 90m, 12h or 30d", text)
	}
	return d, nil
}

func readMintRequest(body io.Reader) (request mintRequest, lifetime time.Duration, _ *Denial) {
	decoder := json.NewDecoder(io.LimitReader(body, 16<<10))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&request); err != nil && !errors.Is(err, io.EOF) {
		return request, 0, badRequest("The body must be a JSON object with at most name, namespace and expiresIn: %v.", err)
	}
	lifetime, err := ParseLifetime(cmp.Or(request.ExpiresIn, maxMintedLifetime.String()))
	switch {
	case err != nil:
		return request, 0, badRequest("expiresIn: %v.", err)
	case lifetime > maxMintedLifetime:
		return request, 0, badRequest("expiresIn may be at most %dd.", int(maxMintedLifetime.Hours()/24))
	case len(request.Name) > maxKeyName:
		return request, 0, badRequest("name may have at most %d bytes.", maxKeyName)
	}
	return request, lifetime, nil
}

// mintKey makes a key with exactly the caller's name and groups: with fewer, another policy could come to count.
func (s *Service) mintKey(r *http.Request, caller *Caller) (keyView, *Denial) {
	request, lifetime, denial := readMintRequest(r.Body)
	if denial != nil {
		return keyView{}, denial
	}
	s.minting.Lock()
	defer s.minting.Unlock()
	namespace, own, denial := s.ownKeys(r, caller, request.Namespace)
	if denial != nil {
		return keyView{}, denial
	}
	if s.policies.match(caller, namespace, "") == nil {
		return keyView{}, forbidden("No AccessPolicy of the namespace %q grants the user %q a model, so a key there would be of no use.", namespace, caller.User)
	}
	now := s.options.Now()
	own = slices.DeleteFunc(own, func(key v1alpha1.APIKey) bool {
		return key.Spec.Expires != nil && key.Spec.Expires.Time.Before(now) && s.options.Client.Delete(r.Context(), &key) == nil
	})
	if len(own) >= maxMintedKeys {
		return keyView{}, forbidden("A user may have %d keys in a namespace. Revoke one first.", maxMintedKeys)
	}
	text, key := NewKey(namespace, "user-"+strings.ToLower(rand.Text()[:16]),
		v1alpha1.APIKeySpec{User: caller.User, Groups: caller.Groups, Expires: &metav1.Time{Time: now.Add(lifetime)}})
	key.Labels, key.Annotations = mintedBy(caller), map[string]string{annotationName: request.Name}
	if err := s.options.Client.Create(r.Context(), key); apierrors.IsInvalid(err) {
		return keyView{}, badRequest("The key cannot be stored: %v.", err)
	} else if err != nil {
		return keyView{}, unavailable("The key cannot be stored", err)
	}
	view := viewOf(key)
	view.Key = text
	return view, nil
}

func mintedBy(caller *Caller) client.MatchingLabels {
	sum := sha256.Sum256([]byte(caller.User))
	return client.MatchingLabels{LabelSelfService: hex.EncodeToString(sum[:20])}
}

// ownKeys returns the keys that the caller has minted. A key cannot manage keys, or one that leaked could renew itself.
func (s *Service) ownKeys(r *http.Request, caller *Caller, asked string) (string, []v1alpha1.APIKey, *Denial) {
	if caller.Key != "" || caller.Owner {
		return "", nil, forbidden("Keys are managed here with an OIDC or ServiceAccount token. Otherwise use recua keys.")
	}
	namespace, denial := namespaceOf(cmp.Or(asked, r.URL.Query().Get("namespace")), caller)
	if denial != nil {
		return "", nil, denial
	}
	var keys v1alpha1.APIKeyList
	if err := s.options.Client.List(r.Context(), &keys, client.InNamespace(namespace), mintedBy(caller)); err != nil {
		return "", nil, unavailable("Keys cannot be read", err)
	}
	return namespace, keys.Items, nil
}

func (s *Service) listKeys(r *http.Request, caller *Caller) (List[keyView], *Denial) {
	_, own, denial := s.ownKeys(r, caller, "")
	views := make([]keyView, len(own))
	for i := range own {
		views[i] = viewOf(&own[i])
	}
	return listOf(views), denial
}

func (s *Service) revokeKey(r *http.Request, caller *Caller) (keyView, *Denial) {
	namespace, own, denial := s.ownKeys(r, caller, "")
	if denial != nil {
		return keyView{}, denial
	}
	i := slices.IndexFunc(own, func(key v1alpha1.APIKey) bool { return key.Name == r.PathValue("id") })
	if i < 0 {
		return keyView{}, &Denial{Status: http.StatusNotFound, Code: "key_not_found",
			Message: fmt.Sprintf("You have no key %q in the namespace %q.", r.PathValue("id"), namespace)}
	}
	if err := s.options.Client.Delete(r.Context(), &own[i]); client.IgnoreNotFound(err) != nil {
		return keyView{}, unavailable("The key cannot be revoked", err)
	}
	return viewOf(&own[i]), nil
}
