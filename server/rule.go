package server

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/waybill/waybill/internal/auth"
	"github.com/waybill/waybill/internal/catalog"
	"github.com/waybill/waybill/internal/problem"
)

// rule is what a method asks of its caller. The zero value refuses everyone.
type rule struct {
	audience audience
	needs    []need
	// firstOnly is for a stream whose first request names what all of them are about.
	firstOnly bool
	audited   bool
}

type audience uint8

const (
	nobody audience = iota
	authenticated
	everybody
)

// need is a right on the topic or subscription that a field of the request names.
type need struct {
	kind auth.Kind
	// field is a path, such as "topic.name".
	field string
	// name takes the place of field where the method itself says what it is about.
	name string
	// rights are alternatives.
	rights   auth.Rights
	optional bool
}

var (
	open      = rule{audience: everybody}
	anyCaller = rule{audience: authenticated}
	// perItem leaves it to the handler to check each receipt or to filter its list, with auth.CallerOf.
	perItem = anyCaller
)

func onTopicIn(field string, rights auth.Rights) rule {
	return rule{audience: authenticated, needs: []need{{kind: auth.Topic, field: field, rights: rights}}}
}

func onSubscriptionIn(field string, rights auth.Rights) rule {
	return rule{audience: authenticated, needs: []need{{kind: auth.Subscription, field: field, rights: rights}}}
}

func onNotifications(kind auth.Kind, rights auth.Rights) rule {
	return rule{audience: authenticated, needs: []need{{kind: kind, name: catalog.Notifications, rights: rights}}}
}

func (r rule) and(other rule) rule {
	r.needs = slices.Concat(r.needs, other.needs)
	return r
}

// orPerItem is perItem if the field is empty. An empty list would hide from a caller that they may not see it.
func (r rule) orPerItem() rule {
	r.needs = slices.Clone(r.needs)
	r.needs[len(r.needs)-1].optional = true
	return r
}

func (r rule) ofFirstRequest() rule {
	r.firstOnly = true
	return r
}

// logged puts each call in the audit log, with its request, which must hold no payload or secret.
func (r rule) logged() rule {
	r.audited = true
	return r
}

var errNoRule = problem.PermissionDenied.Errorf("the server has no valid access rule for this method")

func (r rule) allows(caller *auth.Caller, request any) error {
	if r.audience == nobody {
		return errNoRule
	}
	if err := caller.Check(); err != nil {
		return err
	}
	for _, need := range r.needs {
		name, found := need.nameIn(request)
		if !found {
			return errNoRule
		}
		if name == "" && need.optional {
			continue
		}
		if err := caller.Require(need.rights, need.kind, name); err != nil {
			return err
		}
	}
	return nil
}

func (n need) nameIn(request any) (name string, found bool) {
	if n.name != "" {
		return n.name, true
	}
	return textAt(request, n.field)
}

// textAt reads a string field. Found is false if the request's type has no such field.
func textAt(request any, path string) (text string, found bool) {
	typed, isProto := request.(proto.Message)
	if !isProto {
		return "", false
	}
	for message := typed.ProtoReflect(); ; {
		name, rest, nested := strings.Cut(path, ".")
		field := message.Descriptor().Fields().ByName(protoreflect.Name(name))
		switch {
		case field == nil || field.Cardinality() == protoreflect.Repeated:
			return "", false
		case nested && field.Kind() == protoreflect.MessageKind:
			message, path = message.Get(field).Message(), rest
		case !nested && field.Kind() == protoreflect.StringKind:
			return message.Get(field).String(), true
		default:
			return "", false
		}
	}
}

// withoutNeeds asks only for a credential that is still good.
func (r rule) withoutNeeds() rule {
	r.needs = nil
	return r
}
