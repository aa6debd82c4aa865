package convert

import (
	"encoding/json"
	"errors"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// computed stands for the output of a command. Nothing is ever run.
const computed = "$(COMPUTED)"

// A variable may be defined by itself, twice over, so what it stands for is bounded. Linux takes no longer argument.
const (
	maxValue = 128 << 10
	maxEvals = 4
)

var reference = regexp.MustCompile(`\$\(([A-Za-z_]\w*)\)`)

// shell expands words as bash would. A value that only a running pod has stands as $(NAME).
type shell struct {
	variables map[string]string
	// params are $1 and on.
	params []string
}

func newShell(env []corev1.EnvVar) shell {
	s := shell{variables: map[string]string{
		"LWS_LEADER_ADDRESS": "$(LEADER_ADDRESS)", "LWS_WORKER_INDEX": "$(NODE_RANK)", "LWS_GROUP_SIZE": "$(NODE_COUNT)",
	}}
	for _, v := range env {
		switch from := v.ValueFrom; {
		case from == nil:
			s.variables[v.Name] = s.substitute(v.Value)
		case from.FieldRef != nil && from.FieldRef.FieldPath == "status.podIP":
			s.variables[v.Name] = "$(NODE_ADDRESS)"
		default:
			s.variables[v.Name] = "$(" + v.Name + ")"
		}
	}
	return s
}

// substitute replaces $(NAME) as the kubelet does.
func (s shell) substitute(text string) string {
	room := maxValue
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		if value, set := s.variables[match[2:len(match)-1]]; set && len(value) <= room {
			room -= len(value)
			return value
		}
		return match
	})
}

// Get implements expand.Environ.
func (s shell) Get(name string) expand.Variable {
	if name == "@" || name == "*" {
		return expand.Variable{Set: true, Kind: expand.Indexed, List: append([]string{}, s.params...)}
	}
	value, set := s.variables[name]
	if n, err := strconv.Atoi(name); err == nil && n >= 1 && n <= len(s.params) {
		value, set = s.params[n-1], true
	}
	if !set {
		return expand.Variable{}
	}
	return expand.Variable{Set: true, Kind: expand.String, Str: value}
}

// Each implements expand.Environ.
func (shell) Each(func(string, expand.Variable) bool) {}

func (s shell) config() *expand.Config {
	return &expand.Config{
		Env: s,
		CmdSubst: func(w io.Writer, c *syntax.CmdSubst) error {
			text := computed
			if call := callOf(c.Stmts...); call != nil && len(call.Args) == 1 && upperCase.MatchString(call.Args[0].Lit()) {
				text = "$(" + call.Args[0].Lit() + ")"
			}
			_, err := io.WriteString(w, text)
			return err
		},
		ProcSubst: func(*syntax.ProcSubst) (string, error) { return computed, nil },
	}
}

var upperCase = regexp.MustCompile(`^[A-Z][A-Z0-9_]*$`)

// callOf returns the simple command that the statements consist of, or nil.
func callOf(statements ...*syntax.Stmt) *syntax.CallExpr {
	if len(statements) != 1 || statements[0].Background {
		return nil
	}
	call, _ := statements[0].Cmd.(*syntax.CallExpr)
	return call
}

// split reads text as the arguments of a command.
func (s shell) split(text string) ([]string, error) {
	var words []*syntax.Word
	for word, err := range syntax.NewParser().WordsSeq(strings.NewReader(text)) {
		if err != nil {
			return nil, err
		}
		words = append(words, word)
	}
	return expand.Fields(s.config(), words...)
}

// resplit reads a container's arguments as KServe's eval does, but leaves alone those that were plainly written for
// no shell: JSON, and a value with blanks.
func (s shell) resplit(args []string) []string {
	var all []string
	for _, arg := range args {
		arg = s.substitute(arg)
		_, value, _ := strings.Cut(arg, "=")
		forShell := strings.HasPrefix(arg, "-") || strings.IndexAny(arg, `'"$`) == 0 || strings.Contains(arg, `\"`)
		words, err := s.split(arg)
		if err != nil || !forShell || isJSON(arg) || strings.HasPrefix(arg, "-") && isJSON(value) {
			words = []string{arg}
		}
		all = append(all, words...)
	}
	return all
}

func isJSON(text string) bool { return strings.IndexAny(text, "{[") == 0 && json.Valid([]byte(text)) }

// script is a shell script that ends by starting a server.
type script struct {
	// words are its last command, expanded.
	words []string
	// exports are the variables that it sets for the server.
	exports map[string]string
	// prelude is what it does first, if that is more than setting variables and printing.
	prelude string
}

var errNoServer = errors.New("it does not end in a plain command")

// run follows a script as far as can be done without running anything. In a trusted one, conditional assignments are
// passed over; in any other they make a variable unknown.
func (s shell) run(text string, trusted bool) (script, error) {
	file, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil {
		return script{}, err
	}
	statements := unchain(file.Stmts)
	if len(statements) == 0 {
		return script{}, errNoServer
	}
	s.variables = maps.Clone(s.variables)
	result, last := script{exports: map[string]string{}}, statements[len(statements)-1]
	for _, statement := range statements[:len(statements)-1] {
		if !s.follow(statement, result.exports) && !trusted {
			s.forget(statement)
			result.prelude = text[:last.Pos().Offset()]
		}
	}
	call := callOf(last)
	if call == nil || !s.assign(call.Assigns, result.exports) {
		return script{}, errNoServer
	}
	result.words, err = expand.Fields(s.config(), call.Args...)
	for round := 0; err == nil && len(result.words) > 0 && slices.Contains([]string{"exec", "eval"}, result.words[0]); round++ {
		if round == maxEvals {
			return script{}, errNoServer
		}
		if result.words[0] == "eval" {
			result.words, err = s.split(strings.Join(result.words[1:], " "))
		} else {
			result.words = result.words[1:]
		}
	}
	return result, err
}

// unchain lists the commands of a && b as if they stood on lines of their own.
func unchain(statements []*syntax.Stmt) (flat []*syntax.Stmt) {
	for _, statement := range statements {
		if chain, ok := statement.Cmd.(*syntax.BinaryCmd); ok && chain.Op == syntax.AndStmt && !statement.Background && statement == statements[len(statements)-1] {
			flat = append(flat, unchain([]*syntax.Stmt{chain.X})...)
			statement = chain.Y
		}
		flat = append(flat, statement)
	}
	return flat
}

// follow carries out a statement that only sets variables or prints, and reports whether it was one.
func (s shell) follow(statement *syntax.Stmt, exports map[string]string) bool {
	if declaration, ok := statement.Cmd.(*syntax.DeclClause); ok && declaration.Variant.Value == "export" {
		return s.assign(declaration.Args, exports)
	}
	call := callOf(statement)
	switch {
	case call == nil || len(statement.Redirs) > 0:
		return false
	case len(call.Args) == 0:
		return s.assign(call.Assigns, map[string]string{})
	}
	return call.Args[0].Lit() == "echo" || call.Args[0].Lit() == "set" && !slices.ContainsFunc(call.Args, func(w *syntax.Word) bool { return w.Lit() == "--" })
}

// assign reports whether every value could be worked out.
func (s shell) assign(assignments []*syntax.Assign, into map[string]string) bool {
	for _, a := range assignments {
		if a.Name == nil || a.Array != nil || a.Index != nil {
			return false
		}
		value, err := expand.Literal(s.config(), a.Value)
		if a.Append || a.Naked {
			value = s.variables[a.Name.Value] + value
		}
		if err != nil || len(value) > maxValue || strings.Contains(value, computed) || needsImage(a.Name.Value) {
			return false
		}
		s.variables[a.Name.Value], into[a.Name.Value] = value, value
	}
	return true
}

// needsImage is true for search paths, which scripts extend from a value that only the image has.
func needsImage(name string) bool {
	return slices.Contains([]string{"PATH", "LD_LIBRARY_PATH", "PYTHONPATH", "LD_PRELOAD"}, name)
}

// forget makes unknown every variable that a statement might set.
func (s shell) forget(statement *syntax.Stmt) {
	syntax.Walk(statement, func(node syntax.Node) bool {
		if a, ok := node.(*syntax.Assign); ok && a.Name != nil {
			s.variables[a.Name.Value] = computed
		}
		return true
	})
}
