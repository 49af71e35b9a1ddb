package publish_test

import (
	"errors"
	"testing"
	"time"

	"github.com/waybill/waybill/publish"
)

func TestNewFindingAcceptsOneShapeForEachHolding(t *testing.T) {
	type shape struct{ position, failure, durable bool }
	legal := map[publish.Holding]shape{
		publish.Held: {position: true, durable: true}, publish.Withdrawn: {durable: true}, publish.NotStoredYet: {}, publish.Unknown: {failure: true},
	}
	for holding := range publish.Unknown + 2 {
		for level := range publish.LevelReplicatedSynced + 2 {
			for _, position := range []publish.Position{{}, seventh} {
				for _, failure := range everyFailure()[:2] {
					wantShape, known := legal[holding]
					var want error
					switch {
					case !known || level.String() == "UNSPECIFIED":
						want = publish.ErrUnknownValue
					case wantShape.position != (position == seventh):
						want = publish.ErrFindingPosition
					case wantShape.failure != (failure.Code() != ""):
						want = publish.ErrFindingFailure
					case wantShape.durable == (level.String() == "NONE"):
						want = publish.ErrFindingLevel
					}
					fields := publish.FindingFields{Holding: holding, Level: level, Position: position, Failure: failure}
					if finding, err := publish.NewFinding(fields); !errors.Is(err, want) || finding.Valid() != (want == nil) {
						t.Errorf("%+v gave %v, want %v", fields, err, want)
					}
				}
			}
		}
	}
}

func everyCell() (all []publish.Cell) {
	for _, unread := range everyFailure()[:2] {
		for _, position := range []publish.Position{{}, seventh} {
			for _, tombstone := range both {
				for level := range publish.LevelReplicatedSynced + 2 {
					for _, horizon := range []time.Time{{}, noon} {
						all = append(all, publish.Cell{
							Unread: unread, Position: position, Tombstone: tombstone, Level: level,
							Horizon: publish.Horizon{Before: horizon, Margin: time.Second},
						})
					}
				}
			}
		}
	}
	return all
}

func TestConcludeNeverClaimsAbsenceBeyondTheHorizon(t *testing.T) {
	safelyAfter := noon.Add(time.Second + 1)
	for _, cell := range everyCell() {
		for _, since := range []time.Time{{}, earlier, noon, noon.Add(time.Second), safelyAfter} {
			remembered := cell.Horizon.Before.IsZero() || since.Equal(safelyAfter)
			durable := cell.Level >= publish.LevelStored && cell.Level <= publish.LevelReplicatedSynced
			want := publish.Unknown
			switch empty := cell.Position != seventh && !cell.Tombstone; {
			case cell.Unread.Valid():
			case cell.Position == seventh && durable:
				want = publish.Held
			case cell.Tombstone && durable && remembered:
				want = publish.Withdrawn
			case empty && (remembered || since.IsZero()):
				want = publish.NotStoredYet
			}
			found := publish.Conclude("orders", "order-1", cell, since)
			position, _ := found.Position()
			failure, _ := found.Failure()
			rebuilt, err := publish.NewFinding(publish.FindingFields{
				Topic: "orders", MessageID: "order-1", Holding: want, Position: position, Level: found.Level(), Failure: failure,
				Horizon: cell.Horizon.Before,
			})
			if err != nil || rebuilt != found {
				t.Fatalf("%+v since %v gave %+v (%v), want %v", cell, since, found, err, want)
			}
		}
	}
}
