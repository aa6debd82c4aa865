package access

import "strings"

// KeyNamespace returns the namespace that a key's text claims, valid or not, and "" for any other credential.
func KeyNamespace(credential string) string {
	rest, ok := strings.CutPrefix(credential, keyPrefix)
	if !ok {
		return ""
	}
	namespace, _, _ := strings.Cut(rest, "_")
	return namespace
}
