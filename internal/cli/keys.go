package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/access"
)

func newKeys(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "keys",
		Aliases: []string{"key"},
		Short:   "Create, list, revoke and rotate API keys",
	}
	cmd.AddCommand(newKeysCreate(a), newKeysList(a), newKeysRevoke(a), newKeysRotate(a))
	return cmd
}

type keysCreateOptions struct {
	user, expires  string
	groups, grants []string
}

func newKeysCreate(a *app) *cobra.Command {
	var o keysCreateOptions
	cmd := &cobra.Command{
		Use:   "create NAME --user USER",
		Short: "Make a key and print it, this once",
		Long: `Makes a key and prints it alone on standard output. Only its hash is stored, so it cannot be shown again.
A key opens the Models that an AccessPolicy of its namespace grants to its user or groups.`,
		Example: `  recua keys create me --user me --grant '*'
  recua keys create ada-laptop --user ada --group students --expires 90d`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return o.run(cmd.Context(), a, args[0]) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.user, "user", "", "who owns the key")
	flags.StringArrayVar(&o.groups, "group", nil, "a group of the owner; may be repeated")
	flags.StringVar(&o.expires, "expires", "", "when the key stops working: a length such as 30d, a day or an RFC 3339 time (default never)")
	flags.StringSliceVar(&o.grants, "grant", nil, "also make an AccessPolicy, key-NAME, that lets the user call these Models without limit; '*' for all")
	return cmd
}

func parseExpiry(text string, now time.Time) (*metav1.Time, error) {
	if text == "" || text == "never" {
		return nil, nil
	}
	if lifetime, err := access.ParseLifetime(text); err == nil {
		return &metav1.Time{Time: now.Add(lifetime)}, nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if at, err := time.Parse(layout, text); err == nil && at.After(now) {
			return &metav1.Time{Time: at}, nil
		}
	}
	return nil, usagef("--expires %q is not in the future; write it as 30d, 12h, YYYY-MM-DD or an RFC 3339 time", text)
}

func (o keysCreateOptions) run(ctx context.Context, a *app, name string) error {
	if o.user == "" {
		return usagef("a key needs an owner; add --user NAME")
	}
	if len(validation.IsDNS1123Subdomain(name)) > 0 || len(name) > 200 {
		return usagef("key name %q is not valid; use at most 200 lower-case letters, digits, '-' and '.'", name)
	}
	expires, err := parseExpiry(o.expires, time.Now())
	if err != nil {
		return err
	}
	t, err := a.connect()
	if err != nil {
		return err
	}
	text, key := access.NewKey(t.Namespace, name, v1alpha1.APIKeySpec{User: o.user, Groups: o.groups, Expires: expires})
	if err := t.Create(ctx, key); apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("key %q exists; choose another name, or replace it with %s", name, a.hint(t.Namespace, "keys", "rotate", name))
	} else if err != nil {
		return err
	}
	if err := o.grant(ctx, t, key); err != nil {
		_ = t.Delete(context.WithoutCancel(ctx), key)
		return err
	}
	if err := a.printKey(t, name, text); err != nil {
		return err
	}
	for _, model := range o.grants {
		if model != "*" && apierrors.IsNotFound(t.Get(ctx, t.key(model), &v1alpha1.Model{})) {
			a.notef("warning: --grant names %q, and namespace %q has no such Model yet", model, t.Namespace)
		}
	}
	var policies v1alpha1.AccessPolicyList
	if t.List(ctx, &policies, client.InNamespace(t.Namespace)) == nil && !access.Granted(key, policies.Items) {
		a.notef("No AccessPolicy in namespace %q grants this key a Model yet. Apply one, or make the key with --grant '*'.", t.Namespace)
	}
	return nil
}

// printKey fails if the text is lost, since it cannot be shown again.
func (a *app) printKey(t *target, name, text string) error {
	if _, err := fmt.Fprintln(a.Out, text); err != nil {
		return fmt.Errorf("key %q was stored, but its text could not be printed (%w); get a new one with %s", name, err, a.hint(t.Namespace, "keys", "rotate", name))
	}
	return nil
}

func (o keysCreateOptions) grant(ctx context.Context, t *target, key *v1alpha1.APIKey) error {
	if len(o.grants) == 0 {
		return nil
	}
	policy := access.GrantFor(key, o.grants)
	err := t.Create(ctx, policy)
	if apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("AccessPolicy %q exists, so no key was made; choose another name, or leave out --grant", policy.Name)
	}
	return err
}

func newKeysList(a *app) *cobra.Command {
	var (
		output format
		which  selection
	)
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List keys, with their owners and expiry",
		Example: "  recua keys list -A",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			t, err := a.connect()
			if err != nil {
				return err
			}
			options, err := which.options(t)
			if err != nil {
				return err
			}
			var keys v1alpha1.APIKeyList
			if err := t.List(cmd.Context(), &keys, options); err != nil {
				return err
			}
			if output.structured() {
				return output.print(a.Out, &keys)
			}
			if len(keys.Items) == 0 {
				a.notef("No keys. Make one with: recua keys create NAME --user USER")
				return nil
			}
			table := newTable(a.Out, slices.Concat(when(which.allNamespaces, "NAMESPACE"), []string{"NAME", "USER", "GROUPS", "EXPIRES", "AGE"})...)
			for _, key := range keys.Items {
				table.row(slices.Concat(when(which.allNamespaces, key.Namespace),
					[]string{key.Name, key.Spec.User, strings.Join(key.Spec.Groups, ","), expiry(key.Spec.Expires), age(key.CreationTimestamp)})...)
			}
			return table.flush()
		},
	}
	output.addFlag(cmd)
	which.addFlags(cmd)
	return cmd
}

func expiry(at *metav1.Time) string {
	switch {
	case at == nil:
		return "never"
	case at.Time.Before(time.Now()):
		return "expired"
	}
	return at.UTC().Format(time.RFC3339)
}

func (t *target) apiKey(ctx context.Context, name string) (*v1alpha1.APIKey, error) {
	var key v1alpha1.APIKey
	err := t.Get(ctx, t.key(name), &key)
	if apierrors.IsNotFound(err) {
		if strings.Contains(name, "_") {
			// This is most likely the key itself, which must not be echoed.
			return nil, errors.New("give the key's name, not its text; see recua keys list")
		}
		return nil, fmt.Errorf("no key %q in namespace %q; see recua keys list", name, t.Namespace)
	}
	return &key, err
}

func newKeysRevoke(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "revoke NAME...",
		Short:   "Make keys stop working, at once",
		Example: "  recua keys revoke ada-laptop",
		Args:    cobra.MinimumNArgs(1),
		RunE:    func(cmd *cobra.Command, names []string) error { return a.revoke(cmd.Context(), names) },
	}
	acceptYes(cmd)
	return cmd
}

// revoke goes on after a failure, so that one wrong name leaves no leaked key working.
func (a *app) revoke(ctx context.Context, names []string) error {
	t, err := a.connect()
	if err != nil {
		return err
	}
	var failures []error
	for _, name := range names {
		key, err := t.apiKey(ctx, name)
		if err == nil {
			err = access.Revoke(ctx, t, key)
		}
		if err == nil {
			a.printf("key %q revoked", name)
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

func newKeysRotate(a *app) *cobra.Command {
	var grace time.Duration
	cmd := &cobra.Command{
		Use:     "rotate NAME",
		Short:   "Give a key a new text, and print it",
		Long:    "Gives a key a new text and prints it. The key keeps its owner, groups and counters, and gets its first lifetime anew.",
		Example: "  recua keys rotate ci --grace 1h",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			t, err := a.connect()
			if err != nil {
				return err
			}
			key, err := t.apiKey(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			text, err := access.Rotate(context.WithoutCancel(cmd.Context()), t, key, grace, time.Now())
			if err != nil {
				return err
			}
			return a.printKey(t, args[0], text)
		},
	}
	durationFlag(cmd, &grace, "grace", 0, "how long the old text goes on working")
	acceptYes(cmd)
	return cmd
}
