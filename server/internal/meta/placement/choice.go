package placement

import (
	"reflect"
	"time"

	"github.com/pfs/pfs/layout"
)

// choiceLife is how long a choice stands without a heartbeat, since servers also go down by silence.
const choiceLife = time.Millisecond

// A choice is the servers that were last picked for a layout. Picking looks at every server, while
// all other operations wait. So files that are made in quick succession share one choice.
type choice struct {
	wanted, resolved layout.Layout
	servers          []*Server
	at               time.Time
}

// choose is [picker.chooseServers]. The caller must not change what it returns.
func (x *index) choose(p picker, wanted layout.Layout, now time.Time) (*choice, error) {
	if last := x.chosen; last != nil && now.Sub(last.at).Abs() < choiceLife && reflect.DeepEqual(last.wanted, wanted) {
		return last, nil
	}
	servers, resolved, err := p.chooseServers(wanted, now)
	if err != nil {
		return nil, err
	}
	x.chosen = &choice{wanted, resolved, servers, now}
	return x.chosen, nil
}

// forgetChoice is called when the health or the room of a server may have changed. x may be nil.
func (x *index) forgetChoice() {
	if x != nil {
		x.chosen = nil
	}
}
