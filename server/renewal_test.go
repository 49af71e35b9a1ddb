package server_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/waybill/waybill/client"
	"github.com/waybill/waybill/internal/acceptance/rig"
)

func (s *site) sdk(credential client.Option) *client.Client {
	c := rig.Must(client.New(s.app.Addr(), client.WithTLS(s.authority.ClientTLS(nil)), credential))(s)
	s.Cleanup(func() { _ = c.Close() })
	return c
}

func TestTheSDKsStreamsOutliveTheTokenThatTheyBeganWith(t *testing.T) {
	s := newSite(t)
	issuer := s.addIssuer("corp")
	s.grant("oidc:corp:a", everything)
	s.start()
	c := s.sdk(client.WithTokenSource(func(context.Context) (string, error) {
		return issuer.Token("a", claims{"exp": time.Now().Unix() + 4}), nil
	}))
	ctx, stop := context.WithCancel(rig.Context(t))
	defer stop()
	publisher, received, expired, ended := c.NewPublisher("orders", client.PublisherConfig{}), make(chan string, 10), make(chan error, 100), make(chan error, 1)
	go func() {
		config := client.SubscriberConfig{OnError: func(err error) { expired <- err }}
		ended <- c.NewSubscriber("billing", config).Run(ctx, func(_ context.Context, delivery *client.Delivery) error {
			received <- delivery.ID
			return nil
		})
	}()
	for round := range 2 {
		id := fmt.Sprint(round)
		rig.Must(publisher.Publish(ctx, client.Message{ID: id}).Wait(ctx))(t)
		select {
		case got := <-received:
			if got != id {
				t.Fatalf("received %s, want %s", got, id)
			}
		case err := <-ended:
			t.Fatalf("the subscriber gave up: %v", err)
		}
		if round == 0 {
			s.wantCode(codes.Unauthenticated, <-expired)
		}
	}
	s.wantCode(codes.OK, publisher.Close(ctx))
	stop()
	s.wantCode(codes.OK, <-ended)
}

func TestASubscriberWithABadTokenGivesUp(t *testing.T) {
	s := newSite(t)
	s.start()
	subscriber := s.sdk(client.WithToken("wrong")).NewSubscriber("billing", client.SubscriberConfig{OnError: func(error) {}})
	s.wantCode(codes.Unauthenticated, subscriber.Run(rig.Context(t), func(context.Context, *client.Delivery) error { return nil }))
}
