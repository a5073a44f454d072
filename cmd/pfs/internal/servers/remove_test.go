package servers

import (
	"strings"
	"testing"

	"github.com/pfs/pfs/internal/wire"
)

func TestRemovalWaitsOnlyForWhatCanGoOn(t *testing.T) {
	for name, c := range map[string]struct {
		health *wire.Health
		waits  bool
	}{
		"a salvage":            {&wire.Health{Unavailable: 1, Salvages: []*wire.Salvage{{Server: 1, Groups: 1}}}, true},
		"a salvager too old":   {&wire.Health{Unavailable: 1, Salvages: []*wire.Salvage{{Server: 1, Groups: 1, TooOld: true}}}, false},
		"a group to take on":   {&wire.Health{Unavailable: 1}, true},
		"an audit":             {&wire.Health{Auditing: 2, AuditsBlocked: 1}, true},
		"an audit that's held": {&wire.Health{Auditing: 1, AuditsBlocked: 1}, false},
	} {
		reply := &wire.StatusReply{Health: c.health, Servers: []*wire.ServerStatus{{Server: &wire.Server{Id: 1}, Up: true}}}
		if (lossProgress(reply) != "") != c.waits {
			t.Errorf("with %s, the progress is %q", name, lossProgress(reply))
		}
	}
}

func TestForecastNamesAQuarantineThatWouldBeGivenUp(t *testing.T) {
	if text := describeForecast(1, &wire.Forecast{}, nil); strings.Contains(text, "quarantine") {
		t.Errorf("with an empty quarantine: %s", text)
	}
	if text := describeForecast(1, &wire.Forecast{}, &wire.Quarantined{Objects: 2, Bytes: 1024}); !strings.Contains(text, "2 objects (1KiB) in its quarantine would be given up") {
		t.Errorf("with objects in the quarantine: %s", text)
	}
}
