package dashboard

import (
	"crypto/rand"
	"maps"
	"net/http"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/version"
)

const (
	// TicketLifetime is how long a Ticket can be redeemed.
	TicketLifetime = 5 * time.Minute
	maxTickets     = 1024
	maxSignIn      = 1 << 10
)

// Ticket signs a browser in, once. It stands for the credential in the link that recua dashboard opens, since a link
// stays in the browser's history and shows in the list of processes.
type Ticket struct {
	Ticket string `json:"ticket"`
}

type tickets struct {
	mu     sync.Mutex
	issued map[string]issuedTicket
}

type issuedTicket struct {
	credential string
	expires    time.Time
}

func (t *tickets) issue(credential string, now time.Time) (ticket string, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.issued, func(_ string, issued issuedTicket) bool { return now.After(issued.expires) })
	if len(t.issued) >= maxTickets {
		return "", false
	}
	if t.issued == nil {
		t.issued = map[string]issuedTicket{}
	}
	ticket = rand.Text()
	t.issued[ticket] = issuedTicket{credential, now.Add(TicketLifetime)}
	return ticket, true
}

func (t *tickets) redeem(ticket string, now time.Time) (credential string, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	issued, ok := t.issued[ticket]
	delete(t.issued, ticket)
	return issued.credential, ok && !now.After(issued.expires)
}

func (s *server) issueTicket(r request) (Ticket, error) {
	if !r.caller.Owner {
		return Ticket{}, refusal{http.StatusForbidden, "Only recua dashboard makes sign-in links."}
	}
	ticket, ok := s.tickets.issue(r.credential, time.Now())
	if !ok {
		return Ticket{}, refusal{http.StatusTooManyRequests, "Too many sign-in links are unused. Try again in five minutes."}
	}
	return Ticket{ticket}, nil
}

type signIn struct {
	Credential string `json:"credential"`
}

func (s *server) redeemTicket(r *http.Request) (signIn, error) {
	// Anybody may send this, and it is outside the gateway's budget for bodies.
	r.Body = http.MaxBytesReader(nil, r.Body, maxSignIn)
	form, err := decode[Ticket](r)
	if err != nil {
		return signIn{}, err
	}
	credential, ok := s.tickets.redeem(form.Ticket, time.Now())
	if !ok {
		return signIn{}, refusal{http.StatusUnauthorized, "This sign-in link has been used or has expired. Run recua dashboard for a new one."}
	}
	return signIn{credential}, nil
}

type session struct {
	User string `json:"user"`
	// Manages is true when the API server knows the credential. It still decides on each action.
	Manages bool `json:"manages"`
	// Namespace is the one to start in. It is empty for a user who may see all.
	Namespace  string `json:"namespace"`
	Kubernetes bool   `json:"kubernetes"`
	Version    string `json:"version"`
}

func (s *server) describeSession(r request) (session, error) {
	result := session{User: r.caller.User, Namespace: r.caller.Namespace, Kubernetes: s.Home == "", Version: version.Version}
	if r.kube == nil {
		return result, nil
	}
	err := r.kube.List(r.Context(), &v1alpha1.ModelList{}, client.Limit(1))
	if err != nil && !apierrors.IsUnauthorized(err) && !apierrors.IsForbidden(err) {
		return result, err
	}
	if result.Manages = !apierrors.IsUnauthorized(err); err != nil {
		result.Namespace = homeNamespace(r.caller.User)
	}
	return result, nil
}

// homeNamespace is that of a ServiceAccount, and default for anyone else.
func homeNamespace(user string) string {
	if namespace, _, err := serviceaccount.SplitUsername(user); err == nil {
		return namespace
	}
	return "default"
}
