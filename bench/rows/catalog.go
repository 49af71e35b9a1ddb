package rows

import (
	"fmt"
	"slices"
	"strings"

	"github.com/waybill/waybill/bench/load"
)

var (
	small = []int{256}
	both  = []int{256, 16 << 10}
	// The second does not fit in one NATS message at the default max_payload, and the first does.
	largest = []int{1_000_000, 1 << 20}
)

// basic is one of the five main shapes.
type basic struct {
	name, title string
	shape       shape
}

var (
	unary1   = basic{"unary1", "one unary caller", publishing(unary(1))}
	unary64  = basic{"unary64", "64 unary callers", publishing(unary(64))}
	batch100 = basic{"batch100", "batches of 100", publishing(batches(1))}
	stream   = basic{"stream", "publish stream", publishing(streams)}
	receive  = basic{"receive", "receive and settle", receiving{}.shape}
)

// All lists every row. The main shapes come first, and only their names have no slash.
func All() []Row {
	return slices.Concat(
		family(Row{Payloads: both}, withReferences, unary1, unary64, batch100, stream, receive),
		family(Row{Name: "replicas/", Title: "three replicas: ", Payloads: both, nodes: 3}, againstDapr, unary1, unary64, batch100, stream, receive),
		family(Row{Name: "1mib/", Title: "largest messages: ", Payloads: largest}, againstDapr, unary1, stream, receive),
		family(Row{Name: "topics100/", Title: "100 topics: ", Payloads: small}, againstDapr,
			basic{"unary64", unary64.title, spreading(100, unary(64))}, basic{"batch100", "8 callers, batches of 100", spreading(100, batches(8))}),
		family(Row{Name: "subscriptions50/", Title: "50 subscriptions: ", Payloads: small}, againstDapr,
			basic{receive.name, receive.title, receiving{subscriptions: 50}.shape}),
		family(Row{Name: "clients1000/", Title: "1,000 connections: ", Payloads: small}, withConnections(1000),
			basic{"unary", "a unary caller on each", publishing(unary(1000))}),
		family(Row{Name: "latency/", Title: "publish to delivery: ", Payloads: small, byLatency: true}, againstDapr,
			basic{"100", "100 a second", deliveryAt(100)}, basic{"1000", "1,000 a second", deliveryAt(1000)}),
		family(Row{Name: "embedded/", Title: "embedded broker: ", Payloads: both}, embedded, unary1, unary64, stream, receive),
		family(Row{Name: "instances/", Title: "two instances: ", Payloads: small}, twoInstances, unary64, stream, receive),
		family(Row{Name: "sdk/", Title: "Go SDK: ", Payloads: both}, throughSDK, unary1, unary64, batch100, stream, receive),
		family(Row{Name: "access/", Title: "token and metrics: ", Payloads: small}, guarded, unary1, unary64, stream, receive),
		[]Row{
			{Name: "cli/lines", Title: "`publish --lines`", Payloads: both, prepare: lines},
			{Name: "duplicates/1", Title: "publish stream, 1% duplicates", Payloads: small, prepare: duplicates(1)},
			{Name: "duplicates/100", Title: "publish stream, 100% duplicates", Payloads: small, prepare: duplicates(100)},
			{Name: "held/500k", Title: "publish stream, 500,000 held", Payloads: small, prepare: holding(500_000)},
			{Name: "held/5m", Title: "publish stream, 5 million held", Payloads: small, prepare: holding(5_000_000)},
			{Name: "subscription/ordered", Title: "receive in order over 1,000 keys", Payloads: small, prepare: ordered},
			{Name: "subscription/filter", Title: "a filter that passes 1%, messages examined", Payloads: small, prepare: filtered},
			{Name: "subscription/scheduled", Title: "receive with 100,000 scheduled messages waiting", Payloads: small, prepare: scheduled},
			{Name: "subscription/redrive", Title: "redrive of 100,000 dead letters", Payloads: small, prepare: redrive},
			{Name: "webhook/rate", Title: "push to a webhook, 64 at once", Payloads: small, prepare: webhookRate},
			{Name: "webhook/retries", Title: "push to a webhook with 100,000 retries waiting", Payloads: small, prepare: webhookBehindRetries},
			{Name: "overload/small", Title: "overload, batches of 100", Payloads: small, prepare: overload{linkRate: 2 << 20, batch: 100}.prepare},
			{Name: "overload/large", Title: "overload, batches of 10", Payloads: both[1:], prepare: overload{linkRate: 16 << 20, batch: 10}.prepare},
		},
	)
}

// Select returns the rows that the names stand for: a row's name, the part before its slash, "main", "wide" or "all".
func Select(names []string) ([]Row, error) {
	for _, name := range names {
		if !slices.ContainsFunc(All(), func(row Row) bool { return row.goesBy(name) }) {
			return nil, fmt.Errorf("no row is called %q; --list shows them", name)
		}
	}
	return slices.DeleteFunc(All(), func(row Row) bool { return !slices.ContainsFunc(names, row.goesBy) }), nil
}

func (r Row) goesBy(name string) bool {
	group, _, wide := strings.Cut(r.Name, "/")
	return name == r.Name || name == group || name == "all" || name == "wide" && wide || name == "main" && !wide
}

// family has a row for each shape, on the same systems. The pattern's name and title are prefixes.
func family(pattern Row, systems func(*cell) []*system, shapes ...basic) (rows []Row) {
	for _, measured := range shapes {
		row := pattern
		row.Name, row.Title = row.Name+measured.name, row.Title+measured.title
		row.prepare = func(c *cell) []side { return c.compare(measured.shape, systems(c)...) }
		rows = append(rows, row)
	}
	return rows
}

func againstDapr(c *cell) []*system { return []*system{c.waybill(), c.dapr()} }

func withReferences(c *cell) []*system {
	if !c.References {
		return againstDapr(c)
	}
	return append(againstDapr(c), c.references()...)
}

func withConnections(count int) func(*cell) []*system {
	return func(c *cell) []*system {
		systems := againstDapr(c)
		for _, s := range systems {
			for len(s.callers) < count && c.ok(nil) {
				s.callers = append(s.callers, load.NewStubs(c.dial(s.address)))
			}
		}
		return systems
	}
}

func embedded(c *cell) []*system {
	return []*system{c.waybillWith(launch{embedded: true}), c.waybill().named("external broker")}
}

// twoInstances compares a connection to each of two instances with two connections to one, which has its own broker
// so that no other instance follows its logs.
func twoInstances(c *cell) []*system {
	pair, second := c.waybill(), c.waybill()
	pair.instances, pair.callers = append(pair.instances, second.instances...), append(pair.callers, second.callers...)
	single := c.waybillOnOwnBroker(launch{}).named("one instance")
	single.callers = append(single.callers, load.NewStubs(c.dial(single.address)))
	return []*system{pair, single}
}

func (c *cell) waybillOnOwnBroker(how launch) *system {
	broker, err := c.lab.StartNATS(c.ctx, 1)
	if !c.ok(err) {
		return &system{}
	}
	how.natsURL = broker.URL()
	s := c.waybillWith(how)
	s.brokers = broker
	return s
}

func throughSDK(c *cell) []*system {
	sdk := c.waybill()
	stubs := sdk.named("generated stubs")
	sdk.callers = []load.Caller{load.SDK{Client: sdk.client}}
	return []*system{sdk, stubs}
}
