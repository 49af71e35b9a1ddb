package catalog

import (
	"testing"

	"github.com/waybill/waybill/internal/problem"
)

func TestTextThatCannotBeStoredIsRefused(t *testing.T) {
	for field, err := range map[string]error{
		"filter":   new(Catalog).CreateSubscription(t.Context(), "s", "t", "attributes.city == 'K\xf6ln'", SubscriptionSettings{}),
		"provider": SubscriptionSettings{PushProvider: "k\xf6ln"}.Validate(),
	} {
		if !problem.InvalidArgument.Is(err) {
			t.Errorf("%s: got %v", field, err)
		}
	}
}
