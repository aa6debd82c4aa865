package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/chat"
)

// maxPrompt bounds a prompt read from standard input.
const maxPrompt = 16 << 20

type chatOptions struct {
	gatewayFlags
	request         chat.Request
	system, adapter string
	stats           bool
}

func newChat(a *app) *cobra.Command {
	var o chatOptions
	cmd := &cobra.Command{
		Use:   "chat NAME [PROMPT...]",
		Short: "Talk to a Model",
		Long: `Sends the prompt, or else standard input, and prints the answer as it is written.
On a terminal without a prompt it holds a conversation: /clear starts again, and Ctrl-D ends it.`,
		Example:           "  recua chat qwen\n  recua chat qwen Why is the sky blue\n  git diff | recua chat qwen --system 'Write a commit message.'",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: a.completeModels,
		RunE: func(cmd *cobra.Command, args []string) error {
			return o.run(cmd.Context(), a, args[0], strings.Join(args[1:], " "))
		},
	}
	o.addFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&o.system, "system", "", "a system message")
	flags.StringVar(&o.adapter, "adapter", "", "ask this LoRA adapter of the Model")
	flags.IntVar(&o.request.MaxTokens, "max-tokens", 0, "the longest answer (default the engine's)")
	flags.Var(optional[float64]{&o.request.Temperature, "float", parseTemperature},
		"temperature", "how freely tokens are sampled (default the engine's)")
	flags.BoolVar(&o.stats, "stats", false, "print each answer's timing, tokens and replica")
	return cmd
}

func parseTemperature(text string) (float64, error) {
	if value, err := strconv.ParseFloat(text, 64); err == nil && value >= 0 && !math.IsInf(value, 0) {
		return value, nil
	}
	return 0, errors.New("use a number such as 0 or 0.7")
}

func (o *chatOptions) run(ctx context.Context, a *app, name, prompt string) error {
	t, model, err := a.connectTo(ctx, name)
	if err != nil {
		return err
	}
	g, err := a.gateway(ctx, t, o.gatewayFlags)
	if err != nil {
		return err
	}
	defer g.Close()
	if o.request.Model = o.adapter; o.adapter == "" {
		o.request.Model = servedName(model)
	}
	if model.Status.Engine == v1alpha1.EngineSim {
		a.notef("Model %q is simulated: its answers mean nothing.", name)
	}
	if model.Status.Phase == v1alpha1.ModelIdle {
		a.notef("Model %q is idle, so the first answer waits for it to start.", name)
	}
	o.reset()
	if prompt == "" && isTerminal(a.In) {
		return o.converse(ctx, a, g.chat(model))
	}
	if prompt == "" {
		if prompt, err = readPrompt(ctx, a.In); err != nil {
			return err
		}
	}
	return o.ask(ctx, a, g.chat(model), prompt)
}

func readPrompt(ctx context.Context, in io.Reader) (string, error) {
	data, err := interruptible(ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(in, maxPrompt+1)) })
	prompt := strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))
	switch {
	case err != nil:
		return "", err
	case len(data) > maxPrompt:
		return "", usagef("the prompt is longer than %d MiB; send less", maxPrompt>>20)
	case prompt == "":
		return "", usagef("there is no prompt; give one after the Model's name, or on standard input")
	}
	return prompt, nil
}

func (o *chatOptions) reset() {
	o.request.Messages = nil
	if o.system != "" {
		o.request.Messages = []chat.Message{{Role: "system", Content: o.system}}
	}
}

func (o *chatOptions) converse(ctx context.Context, a *app, client chat.Client) error {
	a.notef("Talking to %s. /clear starts again, and Ctrl-D ends.", o.request.Model)
	for in := bufio.NewReader(a.In); ; {
		_, _ = io.WriteString(a.Err, "\n> ")
		line, err := readLine(ctx, in)
		switch line = strings.TrimSpace(line); {
		case errors.Is(err, io.EOF), line == "/exit":
			a.notef("")
			return nil
		case err != nil:
			return err
		case line == "/clear":
			o.reset()
		case line != "":
			if err := o.ask(ctx, a, client, line); ctx.Err() != nil {
				return ctx.Err()
			} else if err != nil {
				a.notef("error: %v", err)
			}
		}
	}
}

// ask prints the answer to one prompt, and keeps both for the next turn if it came in full.
func (o *chatOptions) ask(ctx context.Context, a *app, client chat.Client, prompt string) error {
	request := o.request
	request.Messages = append(request.Messages, chat.Message{Role: "user", Content: prompt})
	var answer strings.Builder
	result, err := client.Stream(ctx, request, func(delta chat.Delta) {
		answer.WriteString(delta.Content)
		_, _ = io.WriteString(a.Err, plain(delta.Reasoning))
		_, _ = io.WriteString(a.Out, plain(delta.Content))
	})
	if answer.Len() > 0 && !strings.HasSuffix(answer.String(), "\n") {
		a.printf("")
	}
	if err != nil {
		return withKeyHint(err)
	}
	o.request.Messages = append(request.Messages, chat.Message{Role: "assistant", Content: answer.String()})
	if o.stats {
		a.notef("first token in %v, then one each %v; %d tokens in (%d cached), %d out; replica %s", short(result.FirstToken),
			short(result.PerToken()), result.InputTokens, result.CachedTokens, result.OutputTokens, result.Replica)
	}
	return nil
}

func withKeyHint(err error) error {
	var refusal *chat.Refusal
	if errors.As(err, &refusal) && refusal.Status == http.StatusUnauthorized {
		return fmt.Errorf("%w; give a key with --api-key or RECUA_API_KEY (recua keys create makes one)", err)
	}
	return err
}

// short rounds a duration to three figures.
func short(d time.Duration) time.Duration {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit)
}
