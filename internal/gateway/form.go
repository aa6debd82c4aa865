package gateway

import (
	"bytes"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"strings"
)

// form is a multipart body.
type form struct{ contentType, boundary string }

// audioBytesPerToken is about what compressed speech costs. It is charged when an engine gives no count.
const audioBytesPerToken = 1000

func (c *call) parseForm() *failure {
	contentType := first(c.r.Header["Content-Type"])
	media, parameters, err := mime.ParseMediaType(contentType)
	if err != nil || media != "multipart/form-data" || parameters["boundary"] == "" {
		return invalid("invalid_form", "%s takes multipart/form-data with a boundary", c.route.path)
	}
	c.form = &form{contentType, parameters["boundary"]}
	names := 0
	err = c.form.each(c.body.data, func(part *multipart.Part) error {
		if !namesModel(part) {
			return nil
		}
		names++
		name, err := io.ReadAll(io.LimitReader(part, maxModelName))
		c.modelName = string(name)
		return err
	})
	switch {
	case err != nil:
		return invalid("invalid_form", "the multipart body is malformed: %v", err)
	case names > 1:
		return invalid("duplicate_field", `the form has the field "model" more than once; send it once`)
	}
	c.estimate.Input = int64(len(c.body.data)/audioBytesPerToken + 1)
	return nil
}

func namesModel(part *multipart.Part) bool { return strings.EqualFold(part.FormName(), "model") }

// each visits the parts. It refuses one whose name another parser could read differently.
func (f *form) each(body []byte, visit func(*multipart.Part) error) error {
	reader := multipart.NewReader(bytes.NewReader(body), f.boundary)
	for {
		part, err := reader.NextRawPart()
		if err == io.EOF { // A wrapped EOF means that the body was cut short.
			return nil
		}
		if err != nil {
			return err
		}
		if disposition := part.Header["Content-Disposition"]; len(disposition) != 1 || part.FormName() == "" || hasEncodedName(disposition[0]) {
			return errors.New("each part needs one Content-Disposition with a plain name")
		}
		if err := visit(part); err != nil {
			return err
		}
	}
}

func hasEncodedName(disposition string) bool {
	for parameter := range strings.SplitSeq(strings.ToLower(disposition), ";") {
		if strings.HasPrefix(strings.TrimSpace(parameter), "name*") {
			return true
		}
	}
	return false
}

// renameForm returns a copy of the body that names another model. It is valid until the next one is made.
func (c *call) renameForm(model string) ([]byte, *failure) {
	// This upload holds nothing, so it is never dropped itself.
	claim := c.uploads.add(c.callerID(), c.record.Start, nil)
	defer c.uploads.remove(claim, nil)
	if !c.growByDropping(&c.formCopy, len(c.body.data)+len(model)+256, claim) {
		return nil, noMemory()
	}
	body, err := c.form.renamed(c.formCopy.data, c.body.data, model)
	if err != nil {
		return nil, invalid("invalid_form", "the multipart body is malformed: %v", err)
	}
	return body, nil
}

// renamed appends to dst the form with another model, and nothing before its first part or after its last.
func (f *form) renamed(dst, body []byte, model string) ([]byte, error) {
	out := bytes.NewBuffer(dst)
	writer := multipart.NewWriter(out)
	if err := errors.Join(writer.SetBoundary(f.boundary), writer.WriteField("model", model)); err != nil {
		return nil, err
	}
	err := f.each(body, func(part *multipart.Part) error {
		if namesModel(part) {
			return nil
		}
		copied, err := writer.CreatePart(part.Header)
		if err == nil {
			_, err = io.Copy(copied, part)
		}
		return err
	})
	err = errors.Join(err, writer.Close())
	return out.Bytes(), err
}
