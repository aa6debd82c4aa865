package rawjson

// Field is the name of a member that may be edited.
type Field struct {
	name string
	// lead is what goes before the value of an added member: a comma, the quoted name and a colon.
	lead []byte
}

// NewField returns the Field of a name.
func NewField(name string) *Field {
	return &Field{name: name, lead: []byte("," + string(Quote(name)) + ":")}
}

// Name returns the member's name.
func (f *Field) Name() string { return f.name }

// Edit gives a member a raw value, in place or else at the end of the object. A nil Value removes the member.
type Edit struct {
	Field *Field
	Value []byte
}

// Splice appends to dst the pieces that make up the edited object. They refer to the scanned bytes and to the edits.
// There may be at most 64 edits, each of a different field.
func (o *Object) Splice(dst [][]byte, edits []Edit) [][]byte {
	if len(edits) == 0 {
		return append(dst, o.data)
	}
	var applied uint64
	from, end, kept := 0, o.open, false
	for i, member := range o.members {
		which := editOf(o.Key(i), edits)
		switch {
		case which < 0:
			kept = true
		case edits[which].Value != nil:
			dst = append(dst, o.data[from:member.value], edits[which].Value)
			from, kept = member.end, true
			applied |= 1 << which
		case kept: // The comma before the member goes with it.
			dst = append(dst, o.data[from:end])
			from = member.end
		default: // The comma after the member goes with it.
			dst = append(dst, o.data[from:member.start])
			if from = member.end; i+1 < len(o.members) {
				from = o.members[i+1].start
			}
		}
		end = member.end
	}
	for which, edit := range edits {
		if edit.Value == nil || applied&(1<<which) != 0 {
			continue
		}
		lead := edit.Field.lead
		if !kept {
			lead = lead[1:]
		}
		dst = append(dst, o.data[from:end], lead, edit.Value)
		from, kept = end, true
	}
	return append(dst, o.data[from:])
}

func editOf(key []byte, edits []Edit) int {
	for i, edit := range edits {
		if string(key) == edit.Field.name {
			return i
		}
	}
	return -1
}
