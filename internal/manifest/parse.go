package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Parse returns the documents in the content of one file. Empty ones are dropped, and lists give their items.
func Parse(file string, data []byte) ([]Document, error) {
	text, err := toText(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	if strings.Count(text, "\n")+strings.Count(text, ",")+strings.Count(text, "- ") > maxNodes {
		// The parser would need gigabytes before its values could be counted.
		return nil, fmt.Errorf("%s: it has more than %d lines and list items; if it is a manifest, split it", file, maxNodes)
	}
	roots, err := parseJSON(text)
	if err != nil {
		if roots, err = parseYAML(text); err != nil {
			return nil, syntaxFault(file, text, err)
		}
	}
	var documents []Document
	var r resolver
	for _, root := range roots {
		if fault := r.visit(root, 0); fault != nil {
			fault.File = file
			return nil, fault
		}
		found, err := documentsOf(file, root)
		if err != nil {
			return nil, err
		}
		documents = append(documents, found...)
	}
	return documents, nil
}

func parseYAML(text string) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		roots = append(roots, document.Content...)
	}
}

var yamlError = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)$`)

// slips are the usual causes of a syntax error in text that was typed or pasted.
var slips = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile("^```"), "this line is Markdown's, not the manifest's; remove it"},
	{regexp.MustCompile(`^\s*(//|/\*)`), "neither JSON nor YAML has such comments; remove it, or start it with #"},
	{regexp.MustCompile(`[:-]\x{a0}`), "this line has a no-break space, as text from a web page may; type an ordinary space"},
	{regexp.MustCompile(`^ *\t\s*[^\s"{}\[\]]`), "YAML cannot be indented with tabs; use spaces"},
}

// syntaxFault adds the likely cause to the parser's complaint.
func syntaxFault(file, text string, err error) error {
	fault := &Fault{File: file, Line: 1, Message: err.Error()}
	if match := yamlError.FindStringSubmatch(err.Error()); match != nil {
		fault.Message = match[2]
		if line, err := strconv.Atoi(match[1]); err == nil {
			fault.Line = line
		}
	}
	// The parser may name the line at which the enclosing value starts, or the one at which it gave up.
	lines := strings.Split(text, "\n")
	for _, slip := range slips {
		for i, line := range lines {
			near := i+1 >= fault.Line-2 && (i+1 <= fault.Line || strings.Contains(fault.Message, "tab"))
			if near && slip.pattern.MatchString(line) {
				return &Fault{File: file, Line: i + 1, Message: slip.advice}
			}
		}
	}
	fault.Message = "not valid YAML or JSON: " + fault.Message + "; check the indentation, quotes and brackets from this line on"
	return fault
}

// parseJSON reads a series of JSON values. The YAML parser would refuse a second value, and escaped surrogate pairs.
func parseJSON(text string) ([]*yaml.Node, error) {
	p := jsonParser{Decoder: json.NewDecoder(strings.NewReader(text)), text: text, line: 1}
	p.UseNumber()
	var roots []*yaml.Node
	for strings.TrimSpace(text[p.InputOffset():]) != "" {
		root, err := p.value(0)
		if err != nil {
			return nil, err
		}
		roots = append(roots, root)
	}
	return roots, nil
}

type jsonParser struct {
	*json.Decoder

	text string
	// line is that of the byte at counted.
	line    int
	counted int64
}

func (p *jsonParser) value(depth int) (*yaml.Node, error) {
	token, err := p.Token()
	if err != nil {
		return nil, err
	}
	p.line += strings.Count(p.text[p.counted:p.InputOffset()], "\n")
	p.counted = p.InputOffset()
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: p.line, Value: fmt.Sprint(token)}
	switch token := token.(type) {
	case nil:
		node.Value = "null"
	case string:
		node.Tag, node.Style = "!!str", yaml.DoubleQuotedStyle
	case json.Delim:
		node.Kind, node.Value = yaml.SequenceNode, ""
		if token == '{' {
			node.Kind = yaml.MappingNode
		}
		return node, p.content(node, depth+1)
	}
	return node, nil
}

func (p *jsonParser) content(parent *yaml.Node, depth int) error {
	if depth > maxDepth {
		return errors.New("nested too deeply")
	}
	for p.More() {
		child, err := p.value(depth)
		if err != nil {
			return err
		}
		parent.Content = append(parent.Content, child)
	}
	_, err := p.Token()
	return err
}
