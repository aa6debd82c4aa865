package weights

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"recua.dev/recua/internal/weights/source"
)

// wish says which of a source's files are wanted.
type wish struct {
	formats []source.Format
	// named is the one file that the address names, and quant the quantisation.
	named, quant string
}

// choice is the files that an engine needs.
type choice struct {
	format source.Format
	// offered is every format that the source has.
	offered []source.Format
	// main is the GGUF file or the model's folder.
	main, projector string
	files           []string
}

var (
	knownFormats = []source.Format{source.GGUF, source.Safetensors, source.PyTorch}
	anyFormat    = []source.Format{source.Any}

	shard = regexp.MustCompile(`-(\d{5})-of-(\d{5})(\.\w+)$`)
	// otherWeights matches tensors in any format, and their indexes.
	otherWeights = regexp.MustCompile(`(?i)\.(safetensors|bin|gguf|ggml|pt|pth|ckpt|h5|msgpack|onnx|onnx_data|ot|tflite|npz|nemo|mlmodel|llamafile|imatrix)(\.index(\.\w+)?\.json)?$`)
	papers       = regexp.MustCompile(`(?i)(^|/)\.|\.(md|png|jpe?g|gif|svg|webp|mp4|pdf|ipynb)$|\.tfevents\.`)
	// modelParts matches the sub-folders that loaders read: sentence-transformers' modules and extra templates.
	modelParts = regexp.MustCompile(`^(\d+_\w+|additional_chat_templates)/|\.py$`)
	// variant matches a second copy of the same weights: Mistral's own layout, or another precision.
	variant      = regexp.MustCompile(`^consolidated|\.(fp16|fp32|bf16|non_ema)[.-]`)
	torchWeights = regexp.MustCompile(`^(pytorch_model|adapter_model).*\.bin$`)

	// quantOrder puts first the usual balance of size and quality, then what is larger, and the lossiest last.
	quantOrder = []string{"q4_k_m", "q4_k_s", "q4_k", "mxfp4", "q4_0", "iq4", "q4", "q5_k_m", "q5", "q6", "q8", "f16", "bf16", "fp16", "f32", "q3", "iq3", "q2"}
)

// formatOf returns the format of a model's weights file, and "" for any other file.
func formatOf(name string) source.Format {
	base := strings.ToLower(path.Base(name))
	switch {
	case papers.MatchString(name) || isProjector(name) || strings.HasSuffix(base, "imatrix.gguf") || strings.HasPrefix(base, "imatrix"):
		return ""
	case strings.HasSuffix(base, ".gguf"):
		return source.GGUF
	case strings.HasSuffix(base, ".safetensors"):
		return source.Safetensors
	case torchWeights.MatchString(base):
		return source.PyTorch
	}
	return ""
}

func isProjector(name string) bool {
	base := strings.ToLower(path.Base(name))
	return strings.Contains(base, "mmproj") && strings.HasSuffix(base, ".gguf")
}

// preferred returns the first wanted format that is on offer. It returns "" and true when any files will do.
func preferred(want, offered []source.Format) (source.Format, bool) {
	for _, f := range want {
		if slices.Contains(offered, f) {
			return f, true
		}
	}
	if !slices.Contains(want, source.Any) {
		return "", false
	}
	if len(offered) > 0 {
		return offered[0], true
	}
	return "", true
}

// choose picks from the sorted, slash-separated names of a source's files.
func choose(names []string, w wish) (choice, error) {
	byFormat := map[source.Format][]string{}
	for _, name := range names {
		if f := formatOf(name); w.named == "" || sameModel(name, w.named) {
			byFormat[f] = append(byFormat[f], name)
		}
	}
	if w.quant != "" && len(byFormat[source.GGUF]) == 0 {
		return choice{}, refuse(ReasonNotFound, "it has no GGUF files to take %s from; for a revision write @%[1]s", w.quant)
	}
	c := choice{offered: filter(knownFormats, func(f source.Format) bool {
		return len(byFormat[f]) > 0 && (w.quant == "" || f == source.GGUF)
	})}
	var ok bool
	if c.format, ok = preferred(w.formats, c.offered); !ok {
		return choice{}, &FormatError{Have: c.offered, Want: w.formats}
	}
	switch {
	case c.format == source.GGUF:
		return chooseGGUF(c, byFormat[c.format], names, w.quant)
	case c.format != "":
		return chooseFolder(c, byFormat[c.format], names)
	case w.named != "":
		c.main, c.files = w.named, []string{w.named}
	default:
		c.main, c.files = ".", filter(names, func(name string) bool { return !papers.MatchString(name) })
	}
	return c, nil
}

// sameModel reports whether two names are the same file or shards of one.
func sameModel(a, b string) bool { return unsharded(a) == unsharded(b) }

func unsharded(name string) string { return shard.ReplaceAllString(name, "$3") }

// shards returns the names of all parts of the file that name is a part of.
func shards(name string) []string {
	m := shard.FindStringSubmatch(name)
	if m == nil {
		return []string{name}
	}
	count, _ := strconv.Atoi(m[2])
	all := make([]string, max(count, 1))
	for i := range all {
		all[i] = fmt.Sprintf("%s-%05d-of-%s%s", strings.TrimSuffix(name, m[0]), i+1, m[2], m[3])
	}
	return all
}

func chooseGGUF(c choice, models, names []string, quant string) (choice, error) {
	candidates := models
	if quant != "" {
		tag := regexp.MustCompile(`(?i)(^|[-._/])` + regexp.QuoteMeta(quant) + `\.gguf$`)
		if candidates = filter(models, func(name string) bool { return tag.MatchString(unsharded(name)) }); len(candidates) == 0 {
			return choice{}, refuse(ReasonNotFound, "it has no %s quantisation; name one of %s", quant, some(models))
		}
	}
	c.files = shards(slices.MinFunc(candidates, byQuant(quantOrder)))
	for _, part := range c.files {
		if !slices.Contains(models, part) {
			return choice{}, refuse(ReasonNotFound, "part %s of the split file is missing; put it beside the others", part)
		}
	}
	c.main = c.files[0]
	if c.projector = projectorFor(c.main, names); c.projector != "" {
		c.files = append(c.files, c.projector)
	}
	return c, nil
}

var quantSuffix = regexp.MustCompile(`(?i)[-._](ud-)?(i?q\d\w*|tq\d\w*|b?fp?\d\d|mxfp4\w*)\.gguf$`)

// projectorFor returns the image projector of a model. In a folder of several models a projector must name its own,
// because an engine that is given another's does not start.
func projectorFor(main string, names []string) string {
	projectors := filter(names, isProjector)
	stem := func(name string) string {
		return strings.ToLower(quantSuffix.ReplaceAllString(path.Base(unsharded(name)), ""))
	}
	if slices.ContainsFunc(names, func(other string) bool { return formatOf(other) == source.GGUF && stem(other) != stem(main) }) {
		projectors = filter(projectors, func(name string) bool { return strings.Contains(strings.ToLower(name), stem(main)) })
	}
	if len(projectors) == 0 {
		return ""
	}
	return slices.MinFunc(projectors, byQuant([]string{"f16", "bf16", "q8"}))
}

func byQuant(order []string) func(a, b string) int {
	rank := func(name string) int {
		tag := strings.TrimPrefix(strings.TrimLeft(strings.ToLower(quantSuffix.FindString(unsharded(name))), "-._"), "ud-")
		if i := slices.IndexFunc(order, func(q string) bool { return strings.HasPrefix(tag, q) }); i >= 0 {
			return i
		}
		return len(order)
	}
	return func(a, b string) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
	}
}

// chooseFolder takes the weights nearest the top, with the configuration and tokenizer beside them.
func chooseFolder(c choice, tensors, names []string) (choice, error) {
	folders := shallowest(tensors)
	if len(folders) > 1 {
		return choice{}, refuse(ReasonInvalid, "it holds several models; add one of %s to the source", some(folders))
	}
	c.main = folders[0]
	tensors = filter(tensors, func(name string) bool { return path.Dir(name) == c.main })
	if plain := filter(tensors, func(name string) bool { return !variant.MatchString(path.Base(name)) }); len(plain) > 0 {
		tensors = plain
	}
	c.files = filter(names, func(name string) bool {
		within, inside := strings.CutPrefix(name, c.main+"/")
		return (inside || c.main == ".") && needed(name, within, tensors, c.format)
	})
	return c, nil
}

func needed(name, within string, tensors []string, format source.Format) bool {
	switch {
	case papers.MatchString(within):
		return false
	case strings.Contains(within, "/"):
		return modelParts.MatchString(within) && (!otherWeights.MatchString(within) || formatOf(within) == format)
	case otherWeights.MatchString(within):
		indexed := strings.TrimSuffix(name, ".index.json")
		return slices.ContainsFunc(tensors, func(t string) bool { return sameModel(t, indexed) })
	}
	return true
}

// shallowest returns the folders of least depth that hold one of the files.
func shallowest(names []string) []string {
	depth := func(name string) int { return strings.Count(name, "/") }
	least := depth(slices.MinFunc(names, func(a, b string) int { return depth(a) - depth(b) }))
	folders := map[string]bool{}
	for _, name := range names {
		if depth(name) == least {
			folders[path.Dir(name)] = true
		}
	}
	return slices.Sorted(maps.Keys(folders))
}

func filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

// some lists names for a message, which has to stay one short line.
func some(names []string) string {
	const most = 6
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
