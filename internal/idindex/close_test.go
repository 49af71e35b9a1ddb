package idindex

import (
	"os"
	"testing"
)

// A topic is loaded again and again while its disk is full, so each try must give back what it took.
func TestCloseLeavesNoFileAfterAFailedWrite(t *testing.T) {
	dir := t.TempDir()
	index := New(dir, 1)
	if err := index.Add(make([]Cell, 1)); err != nil {
		t.Fatal(err)
	}
	_ = index.generations[0].file.Close()
	if index.Add(make([]Cell, tailBytes/CellBytes)) == nil {
		t.Fatal("the write did not fail")
	}
	index.Close()
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left %v (%v)", left, err)
	}
}
