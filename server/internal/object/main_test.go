package object_test

import (
	"os"
	"testing"

	"github.com/pfs/pfs/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.Overlap(4)
	os.Exit(m.Run())
}
