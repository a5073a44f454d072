package main

import (
	"fmt"
	"net/netip"
	"os"
	"strings"

	"github.com/pfs/pfs/internal/testenv"
)

func linksSection(t *trial) {
	out := table{{"Links", "Their sum", "Write", "Share", "Read", "Share"}}
	for _, links := range []struct {
		servers, mbit int
		tmpfs         bool // since one disk would be slower than the links
	}{{4, 200, false}, {16, 100, false}, {4, 1000, true}} {
		label := english.Sprintf("%d × %d Mbit/s", links.servers, links.mbit)
		if links.tmpfs {
			label += ", on tmpfs"
		}
		var rates samples
		for range t.rounds {
			t.apart(func(t *trial) {
				s := startSite(t, siteConfig{servers: links.servers, tmpfs: links.tmpfs, isolated: true})
				s.limitLinks(links.mbit)
				sequential(recorder{t, label, &rates}, pair{s.Mount().Dir, s.Mount().Dir})
			})
		}
		total := float64(links.servers*links.mbit) * 1e6 / 8 / mib
		write, read := rates.median(seqWrite), rates.median(seqRead)
		out.add(label, throughput(total), throughput(write), percent(write/total), throughput(read), percent(read/total))
	}
	t.print("One stream over limited links", out)
}

// limitLinks limits each I/O server's traffic each way, as its own network card would.
func (s site) limitLinks(mbit int) {
	script, class := []string{"qdisc add dev lo root handle 1: htb"}, 0
	for _, server := range s.IO {
		for _, side := range []string{"sport", "dport"} {
			class++
			script = append(script,
				fmt.Sprintf("class add dev lo parent 1: classid 1:%x htb rate %dmbit burst 256k cburst 256k quantum 65536", class, mbit),
				fmt.Sprintf("filter add dev lo parent 1: protocol ip prio 1 u32 match ip %s %d 0xffff flowid 1:%x", side, netip.MustParseAddrPort(server.Addr).Port(), class))
		}
	}
	s.t.check(os.WriteFile(s.Path("links.tc"), []byte(strings.Join(script, "\n")+"\n"), 0o644))
	s.Run("ip", "link", "set", "lo", "txqueuelen", "10000")
	s.Run(testenv.Program(s.t, "tc"), "-batch", "links.tc")
}
