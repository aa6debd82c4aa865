package gateway

import (
	"cmp"
	"encoding/json"
	"slices"
)

type modelList struct {
	Object string       `json:"object"`
	Data   []modelEntry `json:"data"`
}

type modelEntry struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Created int64  `json:"created"`
	// OwnedBy is the namespace.
	OwnedBy string `json:"owned_by"`
	// Parent is the base model of an adapter.
	Parent string `json:"parent,omitempty"`
}

// list answers with the names that the caller can use. It wakes nothing and costs no quota.
func (c *call) list(to address) *failure {
	entries := []modelEntry{}
	switch b, name := c.locate(to); {
	case name == "":
		for m := range c.view.all {
			if m.refusal() == nil && c.allowed(m) == nil {
				entries = appendEntries(entries, m, func(served string) string { return c.shortestName(m, served) })
			}
		}
		if len(entries) == 0 && c.stranger != nil {
			return c.stranger
		}
	case b.model == nil || c.stranger != nil && !b.model.settings.Load().open:
		return c.notFound(name)
	default:
		if f := c.allowed(b.model); f != nil {
			return f
		}
		entries = appendEntries(entries, b.model, func(served string) string { return served })
	}
	slices.SortFunc(entries, func(a, b modelEntry) int { return cmp.Or(cmp.Compare(a.Parent, b.Parent), cmp.Compare(a.ID, b.ID)) })

	if to.id == "" {
		return c.sendJSON(modelList{Object: "list", Data: entries})
	}
	i := slices.IndexFunc(entries, func(e modelEntry) bool { return to.id == e.ID || to.id == fullName(e.OwnedBy, e.ID) })
	if i < 0 {
		return c.notFound(to.id)
	}
	return c.sendJSON(entries[i])
}

// appendEntries adds a Model and its adapters under the names that nameOf gives, except where that is empty.
func appendEntries(entries []modelEntry, m *model, nameOf func(served string) string) []modelEntry {
	s := m.settings.Load()
	for served, offer := range s.names {
		entry := modelEntry{ID: nameOf(served), Object: "model", Created: s.created.Unix(), OwnedBy: m.namespace}
		if offer.adapter != "" {
			entry.Parent = cmp.Or(nameOf(s.Name), s.Name)
		}
		if entry.ID != "" {
			entries = append(entries, entry)
		}
	}
	return entries
}

// shortestName is the name by which this caller reaches a Model. It is empty when another Model has won the name.
func (c *call) shortestName(m *model, served string) string {
	switch m {
	case c.view.resolve(c.home, served).model:
		return served
	case c.view.served(m.namespace, served).model:
		return fullName(m.namespace, served)
	}
	return ""
}

func (c *call) sendJSON(value any) *failure {
	encoded, _ := json.Marshal(value) // Strings and numbers always encode.
	c.w.Header()["Content-Type"] = contentJSON
	c.started = true
	return c.send(append(encoded, '\n'), false)
}
