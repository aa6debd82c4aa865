package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/test/rig"
)

// browser is one tab of a headless Chromium, used as a person would: by labels and visible text.
type browser struct {
	t   *testing.T
	ctx context.Context
}

// newBrowser starts Chromium. An exception in a page, or a breach of its content security policy, fails the test.
func newBrowser(t *testing.T) *browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testkit.Tool(t, "chromium", "chromium")), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.WSURLReadTimeout(testkit.Patience), chromedp.WindowSize(1280, 900))
	allocator, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(allocator)
	t.Cleanup(stopBrowser)
	rig.Check(t, chromedp.Do(ctx))
	messages, done := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(done)
		for message, err := range messages {
			if err != nil {
				return
			}
			if message.Type == chromedp.ConsoleException || strings.Contains(message.Text, "Content Security Policy") {
				t.Errorf("in the page: %s", message.Text)
			}
		}
	}()
	t.Cleanup(func() {
		closeTab()
		<-done
	})
	return &browser{t, ctx}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, testkit.Patience)
	defer cancel()
	rig.Check(b.t, chromedp.Do(ctx, steps...))
}

// eval returns the value of a script as text.
func (b *browser) eval(script string) string {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+script+")"))
	rig.Check(b.t, err)
	return value
}

// visit loads an address anew, also when only its fragment differs from the present one.
func (b *browser) visit(url string) {
	b.t.Helper()
	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(strings.TrimSpace(url)))
}

// sees waits until the page shows the texts. Any run of white space counts as one blank.
func (b *browser) sees(texts ...string) {
	b.t.Helper()
	testkit.Eventually(b.t, func() error {
		shown := strings.Join(strings.Fields(b.eval("document.body.innerText")), " ")
		for _, text := range texts {
			if !strings.Contains(shown, text) {
				return fmt.Errorf("no %q in: %s", text, shown)
			}
		}
		return nil
	})
}

// focus moves to the first control that passes a test on e, within the open dialog if there is one.
func (b *browser) focus(selector, test string) {
	b.t.Helper()
	script := fmt.Sprintf(`(() => {
		const e = [...(document.querySelector('dialog[open]') ?? document).querySelectorAll(%q)].find((e) => %s);
		e?.focus();
		e?.select?.();
		return e === document.activeElement;
	})()`, selector, test)
	testkit.Eventually(b.t, func() error {
		if b.eval(script) != "true" {
			return fmt.Errorf("no %s with %s in: %s", selector, test, b.eval("document.body.innerText"))
		}
		return nil
	})
}

// press works a link or button with the keyboard.
func (b *browser) press(label string) {
	b.t.Helper()
	b.focus("a, button", fmt.Sprintf("e.innerText === %q", label))
	b.do(chromedp.KeyEvent("\r"))
}

// fill types over the text of a field, or picks the option that starts so.
func (b *browser) fill(name, keys string) {
	b.t.Helper()
	b.focus("input, select, textarea", fmt.Sprintf("e.name === %q", name))
	b.do(chromedp.KeyEvent(keys))
}
