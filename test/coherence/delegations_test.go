package coherence

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/test/internal/cluster"
)

// inBothModes runs a test on a cluster with each kind of durability.
func inBothModes(t *testing.T, test func(*testing.T, *cluster.Cluster)) {
	for _, durable := range []layout.Durability{layout.DurableAtClose, layout.DurableAtFsync} {
		t.Run(durable.String(), func(t *testing.T) {
			c := start(t, cluster.Config{})
			c.SetLimit(3*time.Minute + time.Duration(*ops)*100*time.Millisecond)
			api := c.Dial()
			check(t, errors.Join(api.SetLayout(t.Context(), "/", layout.Layout{Durable: durable}), api.Close()))
			test(t, c)
		})
	}
}

// A folder that all clients keep looking at is never delegated. So here each round has a new one,
// which the others come to while its maker is at work in it.
func TestNamesAreLinearizableUnderDelegations(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	inBothModes(t, func(t *testing.T, c *cluster.Cluster) {
		seed, api := gen.Seed(t), c.Dial()
		clients := [players]actor{mounted(c.Mount().Dir), mounted(c.Mount().Dir), native{t.Context(), api}, native{t.Context(), api}}
		for round := range rounds(*ops / 150) {
			dir := fmt.Sprint(round, "/")
			check(t, clients[round%players].mkdir(dir))
			var histories [players][]porcupine.Operation
			began := time.Now()
			together(t, players, func(id int) error {
				p := &player{id: id, client: below{clients[id], dir}, random: newRand(seed, round*players+id)}
				if id != round%players {
					time.Sleep(time.Duration(p.random.IntN(60)) * time.Millisecond)
				}
				for time.Since(began) < 300*time.Millisecond || len(histories[id]) < 20 {
					call := p.nameCall
					if p.random.IntN(4) == 0 {
						call = p.remove
					}
					from := time.Since(began)
					steps, err := call()
					if err != nil {
						return err
					}
					histories[id] = append(histories[id], porcupine.Operation{ClientId: id, Input: steps[0], Call: int64(from), Return: int64(time.Since(began))})
				}
				return nil
			})
			history := slices.Concat(histories[:]...)
			if result, info := porcupine.CheckOperationsVerbose(model, history, 2*time.Minute); result != porcupine.Ok {
				t.Fatalf("porcupine says %s, at the end of:\n%s", result, explain(history, info))
			}
		}
	})
}

func (p *player) remove() ([]step, error) {
	name := p.random.IntN(len(state{}.inodes))
	err := p.client.unlink(fmt.Sprint(name))
	return []step{removed(name, err == nil)}, overlook(err, fs.ErrNotExist)
}

// Both mounts fill one folder, which they then share. Whatever either has made, the other must
// find at once by its name, in the folder's times and counts, and in its listing.
func TestASharedFolderShowsEachNewFile(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	inBothModes(t, func(t *testing.T, c *cluster.Cluster) {
		mounts := [2]folder{folder(c.Mount().Path("d")), folder(c.Mount().Path("d"))}
		check(t, os.Mkdir(string(mounts[0]), 0o755))
		var names []string
		for round := range rounds(8) {
			// Sharing begins once nobody has looked at the folder for a tenth of a second.
			for began := time.Now(); time.Since(began) < 150*time.Millisecond; {
				for _, m := range mounts {
					names = append(names, fmt.Sprintf("%06d", len(names)))
					put(t, m.at(names[len(names)-1]), []byte("closed"))
				}
			}
			maker, other, name := mounts[round/4%2], mounts[1-round/4%2], fmt.Sprintf("%06d", len(names))
			f := open(t, maker.at(name), os.O_CREATE|os.O_EXCL|os.O_WRONLY)
			switch names = append(names, name); round % 4 {
			case 0:
				expect.Equal(t, "the folder's size", stat(t, string(other)).Size, int64(len(names)))
			case 1:
				expect.Error(t, "a second create", errorOf(os.OpenFile(other.at(name), os.O_CREATE|os.O_EXCL, 0o644)), fs.ErrExist)
			case 2:
				wantNames(t, other, names...)
			case 3:
				expect.Equal(t, "the folder's size for the maker", stat(t, string(maker)).Size, int64(len(names)))
			}
			check(t, f.Close())
		}
	})
}
