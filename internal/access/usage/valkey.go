package usage

import (
	"context"
	"encoding/json"
	"strconv"
	"time"

	"github.com/valkey-io/valkey-go"
)

// Valkey is an Archive that gateways share. Each day is a hash with four fields for each subject.
type Valkey struct{ Client valkey.Client }

// The braces keep all keys in one slot of a Valkey cluster, as a script needs.
const valkeyPrefix = "recua:{usage}:"

// KEYS[1] marks the batch as counted. ARGV[1] is the retention in seconds; each record follows as the index of its
// day's key, its subject and its four totals.
var addScript = valkey.NewLuaScript(`
if not redis.call('SET', KEYS[1], 1, 'NX', 'EX', 3600) then return 0 end
for i = 2, #ARGV, 6 do
  for n = 0, 3 do redis.call('HINCRBY', KEYS[tonumber(ARGV[i])], n .. ARGV[i + 1], ARGV[i + 2 + n]) end
end
for i = 2, #KEYS do redis.call('EXPIRE', KEYS[i], ARGV[1]) end
return 1`)

func (t *Totals) fields() [4]*int64 {
	return [4]*int64{&t.Requests, &t.InputTokens, &t.CachedTokens, &t.OutputTokens}
}

// Add implements Archive.
func (v Valkey) Add(ctx context.Context, id string, records []Record) error {
	keys := []string{valkeyPrefix + "batch:" + id}
	args := []string{strconv.Itoa(int(Retention.Seconds()))}
	index := map[string]string{}
	for _, r := range records {
		if index[r.Day] == "" {
			keys = append(keys, valkeyPrefix+r.Day)
			index[r.Day] = strconv.Itoa(len(keys))
		}
		subject, err := json.Marshal(r.Subject)
		if err != nil {
			return err
		}
		args = append(args, index[r.Day], string(subject))
		for _, n := range r.fields() {
			args = append(args, strconv.FormatInt(*n, 10))
		}
	}
	return addScript.Exec(ctx, v.Client, keys, args).Error()
}

// Read implements Archive.
func (v Valkey) Read(ctx context.Context, q Query) ([]Record, error) {
	var commands valkey.Commands
	// Tomorrow covers a gateway whose clock runs ahead.
	for day, last := time.Now().UTC().Add(-Retention), time.Now().AddDate(0, 0, 2); day.Before(last); day = day.AddDate(0, 0, 1) {
		if q.From <= Day(day) && Day(day) <= q.To {
			commands = append(commands, v.Client.B().Hgetall().Key(valkeyPrefix+Day(day)).Build())
		}
	}
	var records []Record
	for _, reply := range v.Client.DoMulti(ctx, commands...) {
		fields, err := reply.AsIntMap()
		if err != nil {
			return nil, err
		}
		for field, n := range fields {
			var r Record
			if len(field) > 1 && field[0] >= '0' && field[0] <= '3' && json.Unmarshal([]byte(field[1:]), &r.Subject) == nil && q.Matches(r.Subject) {
				*r.fields()[field[0]-'0'] = n
				records = append(records, r)
			}
		}
	}
	return Merge(records), nil
}
