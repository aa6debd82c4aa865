// Package server wires Recua's parts into its three processes: recua up, and a cluster's controller and gateway.
package server

import (
	"errors"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/resource"

	"recua.dev/recua/internal/access"
	"recua.dev/recua/internal/gateway"
)

// Auth says whether callers need a credential. Empty leaves it to where the gateway listens.
type Auth string

// The values of --auth.
const (
	AuthRequired Auth = "required"
	AuthNone     Auth = "none"
)

// Set implements pflag.Value.
func (a *Auth) Set(value string) error {
	*a = Auth(strings.ToLower(value))
	if *a != AuthRequired && *a != AuthNone {
		return errors.New("use required or none")
	}
	return nil
}

func (a *Auth) String() string { return string(*a) }

// Type implements pflag.Value.
func (*Auth) Type() string { return "required|none" }

// Size is a number of bytes, given as a Kubernetes quantity.
type Size int64

// Set implements pflag.Value.
func (s *Size) Set(value string) error {
	quantity, err := resource.ParseQuantity(value)
	if err != nil || quantity.Sign() < 0 {
		return errors.New("write a size as 512Mi or 24Gi")
	}
	*s = Size(quantity.Value())
	return nil
}

func (s *Size) String() string { return resource.NewQuantity(int64(*s), resource.BinarySI).String() }

// Type implements pflag.Value.
func (*Size) Type() string { return "size" }

// GatewayOptions are the settings that a gateway has on both runtimes.
type GatewayOptions struct {
	Auth           Auth
	Namespaces     []string
	CORSOrigins    gateway.Origins
	OIDC           access.OIDC
	ValkeyURL      string
	ValkeyOutage   string
	StaleAfter     time.Duration
	MaxBody        Size
	MaxBuffered    Size
	MaxConnections int
	AccessLog      bool
}

// envValkeyPassword keeps the password off the command line.
const envValkeyPassword = "RECUA_VALKEY_PASSWORD"

// AddFlags declares the options as flags.
func (o *GatewayOptions) AddFlags(flags *pflag.FlagSet) {
	flags.Var(&o.Auth, "auth", "whether callers need a key (default none on loopback, required elsewhere)")
	flags.StringSliceVar(&o.Namespaces, "namespaces", []string{"default"}, "where a bare model name is looked up, after the key's own namespace")
	flags.Var(&o.CORSOrigins, "cors-origins", "let web pages of these origins call the API, such as https://app.example.com; * is all")
	flags.StringVar(&o.OIDC.Issuer, "oidc-issuer", "", "accept tokens from this OIDC issuer")
	flags.StringVar(&o.OIDC.Audience, "oidc-audience", "", "the audience that OIDC tokens must have")
	flags.StringVar(&o.OIDC.UserClaim, "oidc-user-claim", "sub", "the claim that names the user")
	flags.StringVar(&o.OIDC.GroupsClaim, "oidc-groups-claim", "groups", "the claim that lists the user's groups")
	flags.StringVar(&o.ValkeyURL, "valkey-url", "", "share quotas and usage through this Valkey or Redis, such as redis://host:6379 (password in $"+envValkeyPassword+")")
	flags.StringVar(&o.ValkeyOutage, "valkey-outage", string(access.OutageLocal), "while Valkey is down: local (each gateway counts alone), allow (no limits) or deny (503)")
	flags.DurationVar(&o.StaleAfter, "stale-after", 15*time.Minute, "how long known credentials work while the API server cannot be reached")
	flags.Var(&o.MaxBody, "max-body", "the largest request body (default 64Mi)")
	flags.Var(&o.MaxBuffered, "max-buffered", "the most bytes of request bodies held at once (default 512Mi, or 4 times --max-body if that is more)")
	flags.IntVar(&o.MaxConnections, "max-connections", 0, "the most client connections (default 16384)")
	flags.BoolVar(&o.AccessLog, "access-log", true, "write one line of JSON for each request to standard output")
}
