// Package check compares what clients were told with what the broker holds. It is pure, and shares no
// logic with the server. To add a check, add a rule to one of the tables and a history that breaks it to the tests.
package check

import (
	"fmt"
	"strings"
)

// Violation is one broken promise.
type Violation struct {
	Rule string
	// Where names the topic or subscription, and the message.
	Where   string
	Problem string
	// Events is the part of the history that shows it.
	Events string
}

func (v Violation) String() string {
	return fmt.Sprintf("%s: %s: %s%s", v.Rule, v.Where, v.Problem, v.Events)
}

// subject is something that rules judge.
type subject interface {
	where() string
	events() string
}

// rule returns what is wrong with a subject, or "".
type rule[S subject] struct {
	name  string
	judge func(S) string
}

type verdict []Violation

func apply[S subject](v *verdict, rules []rule[S], s S) {
	for _, r := range rules {
		if problem := r.judge(s); problem != "" {
			*v = append(*v, Violation{r.name, s.where(), problem, s.events()})
		}
	}
}

const ruleTrouble = "stays-up-and-recovers"

// Run returns every violation.
func Run(history *History, streams *Streams) []Violation {
	var found verdict
	for _, trouble := range history.Troubles {
		found = append(found, Violation{Rule: ruleTrouble, Where: "run", Problem: trouble})
	}
	for _, topic := range history.Topics {
		index := indexTopic(topic, streams.Topics[topic.Name])
		apply(&found, topicRules, index)
		for _, c := range index.cells {
			if !c.outlivedMemory() {
				apply(&found, cellRules, c)
			}
		}
		for _, subscription := range topic.Subscriptions {
			journeys := indexJourneys(index, subscription)
			for _, j := range journeys.inOrder {
				apply(&found, journeyRules, j)
			}
			apply(&found, ledgerRules, foldLedger(journeys, streams.Ledgers[subscription.Name]))
		}
	}
	for _, push := range history.Pushes {
		for _, s := range indexShipments(push, streams.Topics[push.Topic]) {
			apply(&found, shipmentRules, s)
		}
	}
	return found
}

// Rules lists the names of all rules.
func Rules() []string {
	return names(names(names(names(names([]string{ruleTrouble}, topicRules), cellRules), journeyRules), ledgerRules), shipmentRules)
}

func names[S subject](list []string, rules []rule[S]) []string {
	for _, r := range rules {
		list = append(list, r.name)
	}
	return list
}

func lines[Event any](events []*Event) string {
	var text strings.Builder
	for _, event := range events {
		fmt.Fprintf(&text, "\n    %T %+v", *event, *event)
	}
	return text.String()
}
