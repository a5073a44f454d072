package meta

import (
	"os"
	"testing"

	"github.com/pfs/pfs/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.Overlap(5)
	os.Exit(m.Run())
}
