//go:build external

package examples_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill/waybill/client"
	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/auth"
	"github.com/waybill/waybill/internal/auth/authtest"
	"github.com/waybill/waybill/internal/faultkit/procs"
	"github.com/waybill/waybill/internal/faultkit/proxy"
)

const done, rejected, ambiguous = 0, 3, 4

func (s *scene) publish(text string) *running { return s.start("publish", "orders", "order-1", text) }

func TestALostReplyIsRetriedToOneCopy(t *testing.T) {
	inEachLanguage(t, func(s *scene) {
		s.proxy.Arm(proxy.Fault{Action: proxy.CutBeforeReply})
		s.publish("lamp").ends(done, "CONFIRMED at sequence 1 (duplicate)")
		s.holds(1)
	})
}

func TestAConflictIsRejectedEvenAfterDoubt(t *testing.T) {
	inEachLanguage(t, func(s *scene) {
		s.publish("lamp").ends(done, "CONFIRMED at sequence 1\n")
		trap := s.proxy.Arm(proxy.Fault{Action: proxy.CutBeforeReply})
		s.publish("desk").ends(rejected, "REJECTED ID_CONFLICT")
		s.sprang(trap)
		s.holds(1)
	})
}

func TestAServerThatStaysAwayLeavesThePublishAmbiguous(t *testing.T) {
	inEachLanguage(t, func(s *scene) {
		s.proxy.Arm(proxy.Fault{Action: proxy.CutBeforeReply, ThenRefuse: true})
		output := s.publish("lamp").ends(ambiguous, "AMBIGUOUS UNAVAILABLE")
		_, printed, _ := strings.Cut(output, "unresolved since ")
		since := rig.Must(time.Parse(time.RFC3339, strings.TrimSpace(printed)))(s)
		request := &waybillv1.ResolveRequest{Topic: "orders", MessageId: "order-1", UnresolvedSince: timestamppb.New(since)}
		finding := rig.Must(s.server.Resolve(s.Context(), request))(s).GetFinding()
		if finding.GetHolding() != waybillv1.Holding_HOLDING_HELD || finding.GetPosition().GetStoredAt().AsTime().Before(since) {
			s.Fatalf("got %v, want it held since the first attempt, %v", finding, since)
		}
		s.holds(1)
	})
}

// A retry without unresolved_since would be stored again here.
func TestARetryIsNotStoredOnceTheTopicHasForgottenTheID(t *testing.T) {
	inEachLanguage(t, func(s *scene) {
		trap := s.proxy.Arm(proxy.Fault{Action: proxy.HoldReply})
		program := s.publish("lamp")
		program.reaches(trap)
		rig.Must(s.server.DeleteTopic(s.Context(), &waybillv1.DeleteTopicRequest{Name: "orders", Force: true}))(s)
		rig.Must(s.server.CreateTopic(s.Context(), &waybillv1.CreateTopicRequest{Topic: &waybillv1.Topic{Name: "orders"}}))(s)
		s.proxy.CutAll()
		program.ends(ambiguous, "AMBIGUOUS BEYOND_HORIZON")
		s.holds(0)
	})
}

func TestALostAckReplyIsRetried(t *testing.T) {
	inEachLanguage(t, func(s *scene) {
		program, delivery := s.receiveHeld()
		trap := s.proxy.Arm(proxy.Fault{Action: proxy.CutBeforeReply})
		delivery.Release()
		program.ends(done, "received 'order-1': 4 bytes", "SETTLED")
		s.sprang(trap)
		if left := rig.Must(s.server.PeekSubscription(s.Context(), &waybillv1.PeekSubscriptionRequest{Name: "billing"}))(s); len(left.GetMessages()) > 0 {
			s.Fatalf("still unsettled: %v", left)
		}
	})
}

func TestAStaleReceiptIsRejected(t *testing.T) {
	inEachLanguage(t, func(s *scene) {
		program, delivery := s.receiveHeld()
		s.makeReceiptsStale()
		delivery.Release()
		program.ends(rejected, "REJECTED RECEIPT_STALE")
	})
}

func TestAnAmbiguousAckStaysAmbiguousThroughAStaleReceipt(t *testing.T) {
	inEachLanguage(t, func(s *scene) {
		program, delivery := s.receiveHeld()
		ack := s.proxy.Arm(proxy.Fault{Action: proxy.HoldReply})
		delivery.Release()
		program.reaches(ack)
		s.makeReceiptsStale()
		s.proxy.CutAll()
		program.ends(ambiguous, "AMBIGUOUS RECEIPT_STALE")
	})
}

func TestTLSAndTokens(t *testing.T) {
	authority := authtest.NewAuthority(t)
	files := authority.ServerFiles(t)
	secret, token := auth.NewToken("shop", time.Time{})
	config := filepath.Join(t.TempDir(), "waybill.yaml")
	const settings = `{topics: [{name: orders}], access: {tokens: [{name: shop, sha256: %q}], grants: [{callers: ["token:shop"], topics: {orders: [publish]}}]}}`
	if err := os.WriteFile(config, fmt.Appendf(nil, settings, token.SHA256), 0o600); err != nil {
		t.Fatal(err)
	}
	instance := rig.Must(procs.ForTest(t).NewWaybill("", "--config", config, "--tls-cert", files.CertFile, "--tls-key", files.KeyFile))(t)
	if err := instance.Start(); err != nil {
		t.Fatal(err)
	}
	probe := rig.Must(client.New(instance.Addr, client.WithTLS(authority.ClientTLS(nil)), client.WithToken(secret)))(t)
	defer probe.Close()
	rig.Eventually(t, func(ctx context.Context) error {
		_, err := probe.GetTopic(ctx, "orders")
		return err
	})
	for language, program := range programs {
		t.Run(language, func(t *testing.T) {
			s := &scene{T: t, program: program, env: []string{"WAYBILL_SERVER=" + instance.Addr, "WAYBILL_CA=" + files.ClientCAFile}}
			s.publish("lamp").ends(rejected, "REJECTED UNAUTHENTICATED")
			s.env = append(s.env, "WAYBILL_TOKEN="+secret)
			s.publish("lamp").ends(done, "CONFIRMED at sequence 1")
		})
	}
}

// receiveHeld starts a receiver, and holds its delivery back until the trap is released.
func (s *scene) receiveHeld() (*running, *proxy.Trap) {
	s.Helper()
	message := &waybillv1.Message{Id: "order-1", Data: []byte("lamp")}
	rig.Must(s.server.Publish(s.Context(), &waybillv1.PublishRequest{Topic: "orders", Message: message}))(s)
	trap := s.proxy.Arm(proxy.Fault{Action: proxy.HoldReply})
	program := s.start("receive", "billing")
	program.reaches(trap)
	return program, trap
}

func (s *scene) makeReceiptsStale() {
	s.Helper()
	request := &waybillv1.SeekSubscriptionRequest{Name: "billing", Target: &waybillv1.SeekSubscriptionRequest_Sequence{Sequence: 1}}
	rig.Must(s.server.SeekSubscription(s.Context(), request))(s)
}

func (s *scene) sprang(trap *proxy.Trap) {
	s.Helper()
	select {
	case <-trap.Sprung():
	default:
		s.Fatal("no reply was lost")
	}
}
