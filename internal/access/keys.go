package access

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"recua.dev/recua/api/v1alpha1"
)

const (
	keyPrefix  = "recua_"
	hashPrefix = "sha256:"

	// AnnotationReplacedBy marks the object that keeps a rotated key working for a while, and names the new key.
	AnnotationReplacedBy = "recua.dev/replaced-by"
	// LabelSelfService marks a key that its user minted.
	LabelSelfService = "recua.dev/self-service"
)

// NewKey returns a key's text, recua_NAMESPACE_NAME_SECRET, and the object to store, which holds only its hash. The
// secret has 260 random bits, so a fast hash is as good as a slow one.
func NewKey(namespace, name string, spec v1alpha1.APIKeySpec) (string, *v1alpha1.APIKey) {
	text := keyPrefix + namespace + "_" + name + "_" + rand.Text() + rand.Text()
	sum := sha256.Sum256([]byte(text))
	spec.Hash = hashPrefix + hex.EncodeToString(sum[:])
	return text, &v1alpha1.APIKey{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: spec}
}

// keyID includes the namespace that the key's text names, so a copy of its hash in another namespace matches nothing.
type keyID struct {
	namespace string
	hash      [sha256.Size]byte
}

// KeyNamespace returns the namespace that a key's text claims, valid or not, and "" for any other credential.
func KeyNamespace(credential string) string {
	rest, ok := strings.CutPrefix(credential, keyPrefix)
	if !ok {
		return ""
	}
	namespace, _, _ := strings.Cut(rest, "_")
	return namespace
}

func idOfText(text string) keyID {
	var buffer [256]byte
	return keyID{KeyNamespace(text), sha256.Sum256(append(buffer[:0], text...))}
}

func idOfObject(key *v1alpha1.APIKey) (id keyID, ok bool) {
	hash, err := hex.DecodeString(strings.TrimPrefix(key.Spec.Hash, hashPrefix))
	id.namespace = key.Namespace
	return id, err == nil && copy(id.hash[:], hash) == len(id.hash)
}

type storedKey struct {
	object  string
	caller  *Caller
	expires time.Time
}

// keyring finds keys by their text, without a lock.
type keyring struct {
	// keys maps a keyID to []storedKey. Two objects hold one key while it is being rotated.
	keys    sync.Map
	writing sync.Mutex
}

func (r *keyring) stored(id keyID) []storedKey {
	value, _ := r.keys.Load(id)
	keys, _ := value.([]storedKey)
	return keys
}

// set applies a change to an object. before is nil when it is new, and after when it is deleted.
func (r *keyring) set(before, after *v1alpha1.APIKey) {
	r.writing.Lock()
	defer r.writing.Unlock()
	if after != nil {
		r.replace(after, after.DeletionTimestamp == nil)
	}
	if before != nil && (after == nil || before.Spec.Hash != after.Spec.Hash) {
		r.replace(before, false)
	}
}

func (r *keyring) replace(key *v1alpha1.APIKey, valid bool) {
	id, ok := idOfObject(key)
	if !ok {
		return
	}
	keys := slices.DeleteFunc(slices.Clone(r.stored(id)), func(k storedKey) bool { return k.object == key.Name })
	if valid {
		stored := storedKey{object: key.Name, caller: KeyCaller(key)}
		if key.Spec.Expires != nil {
			stored.expires = key.Spec.Expires.Time
		}
		keys = append(keys, stored)
	}
	if len(keys) == 0 {
		r.keys.Delete(id)
	} else {
		r.keys.Store(id, keys)
	}
}

// find returns the key's holder, or else when the key expired, which is zero for one that is not known.
func (r *keyring) find(text string, now time.Time) (caller *Caller, expired time.Time) {
	for _, key := range r.stored(idOfText(text)) {
		if key.expires.IsZero() || now.Before(key.expires) {
			return key.caller, time.Time{}
		}
		expired = key.expires
	}
	return nil, expired
}

// KeyCaller returns who a key stands for.
func KeyCaller(key *v1alpha1.APIKey) *Caller {
	c := newCaller(key.Namespace, key.Spec.User, key.Spec.Groups)
	c.Key = key.Name
	if successor := key.Annotations[AnnotationReplacedBy]; successor != "" {
		c.Key = successor
	}
	// Keys that users mint share their user's counter, or minting would multiply a limit per key.
	if key.Labels[LabelSelfService] == "" {
		c.asKey = "key:" + c.Key
	}
	return c
}

func newCaller(namespace, user string, groups []string) *Caller {
	// The name is a part of the subject, so that a request reads one piece of memory for both.
	subject := "user:" + user
	return &Caller{Namespace: namespace, User: subject[len("user:"):], Groups: groups, ID: namespace + "/" + user, asUser: subject, asKey: subject}
}
