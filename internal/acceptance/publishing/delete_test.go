package publishing

import (
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/faultkit/proxy"
	"github.com/waybill/waybill/publish"
)

// publishDuringDeletion publishes on one instance while another's unforced deletion is held at the write with that text.
func publishDuringDeletion(t *testing.T, write string) (publish.Result, codes.Code, caller) {
	faulty, link, healthy := behindProxy(t)
	deleter := call(t, faulty.Stubs)
	confirmed(t, deleter.publish(order("settled", "x")), false)
	healthy.drain()

	trap, deleted := link.Arm(proxy.Fault{Action: proxy.HoldRequest, Containing: write}), make(chan error)
	go func() {
		_, err := deleter.DeleteTopic(deleter.ctx, &waybillv1.DeleteTopicRequest{Name: topic})
		deleted <- err
	}()
	<-trap.Sprung()
	result := healthy.publish(order("racing", "x"))
	trap.Release()
	return result, status.Code(<-deleted), healthy
}

func TestAPublishAfterTheCheckStopsADeletion(t *testing.T) {
	t.Parallel()
	result, deletion, healthy := publishDuringDeletion(t, "waybill.log.TOPIC_")
	confirmed(t, result, false)
	if kept := healthy.drain(); deletion != codes.FailedPrecondition || len(kept) != 1 {
		t.Errorf("the deletion ended %v, and left %v", deletion, kept)
	}
}

func TestAPublishAfterTheSealIsRejected(t *testing.T) {
	t.Parallel()
	result, deletion, _ := publishDuringDeletion(t, "waybill.log.CATALOG")
	failed(t, result, publish.Rejected, publish.CodeTopicNotFound)
	if deletion != codes.OK {
		t.Errorf("the deletion ended %v", deletion)
	}
}
