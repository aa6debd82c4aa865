package manifest

import (
	"bytes"
	"errors"
	"regexp"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// indentation matches the white space that starts a line, with the byte order marks that joining files leaves there
// and the no-break spaces that copying from a web page does.
var indentation = regexp.MustCompile(`(?m)^[ \x{feff}\x{a0}]+`)

// toText returns a file as UTF-8 with line feeds. Bytes that are not UTF-8 become U+FFFD, which does no harm in a
// comment and is refused in a value.
func toText(data []byte) (string, error) {
	data, err := encodingOf(data).NewDecoder().Bytes(data)
	if err != nil {
		return "", err
	}
	text := strings.TrimRight(string(data), "\x00\x1a")
	if strings.Contains(text, "\x00") {
		return "", errors.New("this is not a text file; a manifest is YAML or JSON")
	}
	text = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(text)
	if strings.ContainsAny(text, "\ufeff\u00a0") {
		text = indentation.ReplaceAllStringFunc(text, strings.NewReplacer("\ufeff", "", "\u00a0", " ").Replace)
	}
	return text, nil
}

// encodingOf goes by the byte order mark, or else by the zero bytes of a first character that is ASCII.
func encodingOf(data []byte) encoding.Encoding {
	starts := func(prefix string) bool { return bytes.HasPrefix(data, []byte(prefix)) }
	switch {
	case starts("\xff\xfe\x00\x00"), starts("\x00\x00\xfe\xff"):
		return utf32.UTF32(utf32.BigEndian, utf32.UseBOM)
	case starts("\xff\xfe"), len(data) > 1 && data[0] != 0 && data[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case starts("\xfe\xff"), len(data) > 1 && data[0] == 0 && data[1] != 0:
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	}
	return unicode.UTF8BOM
}
