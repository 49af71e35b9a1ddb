package demo

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/waybill/waybill/internal/acceptance/rig"
)

func TestShopGivesEachKindOfTroubleAndLeavesNothing(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	ctx, stop := context.WithCancel(rig.Context(t))
	shop := rig.Must(OpenShop(ctx, "127.0.0.1:0", ""))(t)
	var running sync.WaitGroup
	running.Go(func() { shop.Run(ctx) })
	defer func() {
		stop()
		running.Wait()
		if err := shop.Close(); err != nil {
			t.Error(err)
		}
		if left := rig.Must(os.ReadDir(temporary))(t); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	}()

	rig.Eventually(t, func(ctx context.Context) error {
		bills, _ := shop.client.GetSubscription(ctx, billing)
		pushes, _ := shop.client.GetSubscription(ctx, carrierSub)
		if bills.GetState().GetDeadLetters() == 0 || pushes.GetState().GetParked() == 0 {
			return errors.New("no dead letter, or nothing parked")
		}
		for _, err := range shop.client.ListUnresolved(ctx, orders) {
			return err
		}
		return errors.New("nothing is unresolved")
	})
}

func TestSurplusLeavesTheLatest(t *testing.T) {
	numbers := func(yield func(int, error) bool) {
		for n := range kept + 2 {
			if !yield(n, nil) {
				return
			}
		}
	}
	if got := surplus(numbers); !slices.Equal(got, []int{0, 1}) {
		t.Errorf("the surplus is %v", got)
	}
}
