package quota

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"
)

// Valkey is a Store that gateways share. Redis works too.
type Valkey struct{ Client valkey.Client }

// openWindow is State.at for the scripts. ARGV[1] is the time, and each counter has four more arguments.
const openWindow = `
local now = tonumber(ARGV[1])
local function arg(i, n) return tonumber(ARGV[4 * i - 3 + n]) end
local function open(i)
  local s = redis.call('HMGET', KEYS[i], 'ends', 'used', 'reserved')
  if s[1] and tonumber(s[1]) > now then return {tonumber(s[1]), tonumber(s[2]), tonumber(s[3])} end
  return {now + arg(i, 1), 0, 0}
end
local function save(i, s)
  redis.call('HSET', KEYS[i], 'ends', string.format('%d', s[1]), 'used', string.format('%d', s[2]), 'reserved', string.format('%d', s[3]))
  redis.call('PEXPIRE', KEYS[i], string.format('%d', s[1] - now + 60000))
end
`

// The arguments are window, estimate, limit and nothing.
var reserveScript = valkey.NewLuaScript(openWindow + `
local states, reply = {}, {1}
for i = 1, #KEYS do
  states[i] = open(i)
  if states[i][2] + states[i][3] >= arg(i, 3) then reply[1] = 0 end
end
for i, s in ipairs(states) do
  if reply[1] == 1 then
    s[3] = s[3] + arg(i, 2)
    save(i, s)
  end
  for _, value in ipairs(s) do table.insert(reply, value) end
end
return reply`)

// The arguments are window, estimate, actual and the end of the window that the estimate was reserved in.
var settleScript = valkey.NewLuaScript(openWindow + `
for i = 1, #KEYS do
  local s = open(i)
  if s[1] == arg(i, 4) then s[3] = math.max(0, s[3] - arg(i, 2)) end
  s[2] = s[2] + arg(i, 3)
  save(i, s)
end
return 1`)

// The braces keep a namespace's counters in one slot of a Valkey cluster, as a script needs.
func keyPrefix(namespace string) string { return "recua:quota:{" + namespace + "}:" }

func (c Counter) key() string {
	return keyPrefix(c.Namespace) + c.Policy + ":" + string(c.Unit) + ":" + c.Window.String() + ":" + c.Subject
}

func parseKey(namespace, key string) (Counter, bool) {
	parts := strings.SplitN(strings.TrimPrefix(key, keyPrefix(namespace)), ":", 4)
	if len(parts) != 4 {
		return Counter{}, false
	}
	window, err := time.ParseDuration(parts[2])
	return Counter{Namespace: namespace, Policy: parts[0], Unit: Unit(parts[1]), Window: window, Subject: parts[3]}, err == nil
}

func (v Valkey) run(ctx context.Context, script *valkey.Lua, claims []Claim, now time.Time, last func(*Claim) [2]int64) valkey.ValkeyResult {
	keys := make([]string, len(claims))
	args := []string{strconv.FormatInt(now.UnixMilli(), 10)}
	for i := range claims {
		c := &claims[i]
		keys[i] = c.key()
		rest := last(c)
		for _, n := range [...]int64{c.Window.Milliseconds(), c.Estimate, rest[0], rest[1]} {
			args = append(args, strconv.FormatInt(n, 10))
		}
	}
	return script.Exec(ctx, v.Client, keys, args)
}

// Reserve implements Store.
func (v Valkey) Reserve(ctx context.Context, claims []Claim, now time.Time) (bool, error) {
	reply, err := v.run(ctx, reserveScript, claims, now, func(c *Claim) [2]int64 { return [2]int64{c.Limit} }).AsIntSlice()
	if err != nil {
		return false, err
	}
	if len(reply) != 1+3*len(claims) {
		return false, fmt.Errorf("valkey answered %d numbers for %d counters", len(reply), len(claims))
	}
	for i := range claims {
		claims[i].State = State{Ends: reply[1+3*i], Used: reply[2+3*i], Reserved: reply[3+3*i]}
	}
	return reply[0] == 1, nil
}

// Settle implements Store.
func (v Valkey) Settle(ctx context.Context, claims []Claim, now time.Time) error {
	return v.run(ctx, settleScript, claims, now, func(c *Claim) [2]int64 { return [2]int64{c.Actual, c.State.Ends} }).Error()
}

// Read implements Store.
func (v Valkey) Read(ctx context.Context, namespace string, now time.Time) ([]Reading, error) {
	counters, err := v.scan(ctx, namespace)
	if err != nil || len(counters) == 0 {
		return nil, err
	}
	var order []Counter
	var commands valkey.Commands
	for counter := range counters {
		order, commands = append(order, counter), append(commands, v.Client.B().Hgetall().Key(counter.key()).Build())
	}
	var readings []Reading
	for i, reply := range v.Client.DoMulti(ctx, commands...) {
		fields, err := reply.AsIntMap()
		if err != nil {
			return nil, err
		}
		if fields["ends"] > now.UnixMilli() {
			readings = append(readings, Reading{order[i], State{fields["ends"], fields["used"], fields["reserved"]}})
		}
	}
	return readings, nil
}

func (v Valkey) scan(ctx context.Context, namespace string) (map[Counter]bool, error) {
	counters := map[Counter]bool{}
	for _, node := range v.Client.Nodes() {
		scanner := valkey.NewScanner(func(cursor uint64) (valkey.ScanEntry, error) {
			return node.Do(ctx, node.B().Scan().Cursor(cursor).Match(keyPrefix(namespace)+"*").Count(1000).Build()).AsScanEntry()
		})
		for key := range scanner.Iter() {
			if counter, ok := parseKey(namespace, key); ok {
				counters[counter] = true
			}
		}
		if err := scanner.Err(); err != nil {
			return nil, err
		}
	}
	return counters, nil
}
