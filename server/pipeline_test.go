package server

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestADrainingStreamStaysOpenForACallerThatAwaitsASlowAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		draining, drain := context.WithCancel(t.Context())
		drain()
		const count = 3
		requests, answered := make(chan int, 1), 0
		defer close(requests)
		requests <- 1
		err := pipeline[int, int]{
			draining: draining,
			receive:  func() (*int, error) { return new(<-requests), nil },
			begin: func(request *int) (answer[int], int, error) {
				return func() (*int, error) {
					<-time.After(3 * quietPeriod)
					return request, nil
				}, 0, nil
			},
			send: func(response *int) error {
				if answered = *response; answered < count {
					requests <- answered + 1
				}
				return nil
			},
		}.run(t.Context())
		if !errors.Is(err, errShuttingDown) || answered != count {
			t.Errorf("it ended with %v after %d answers", err, answered)
		}
	})
}
