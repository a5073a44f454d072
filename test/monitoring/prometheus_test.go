package monitoring

import (
	"encoding/json"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

func shipped(t *testing.T, name string) string {
	text, err := os.ReadFile("../../monitoring/" + name)
	check(t, err)
	return string(text)
}

type prometheus struct{ port }

// startPrometheus runs the shipped files, with the site's addresses and without their waits.
func (s *site) startPrometheus() prometheus {
	var targets []string
	for _, p := range s.ports {
		targets = append(targets, `"`+p.addr+`"`)
	}
	config := regexp.MustCompile(`targets: .*`).ReplaceAllString(shipped(s.t, "prometheus.yml"), "targets: ["+strings.Join(targets, ", ")+"]")
	config = strings.Replace(config, "scrape_interval: 15s", "scrape_interval: 1s", 1)
	config = strings.Replace(config, "evaluation_interval: 15s", "evaluation_interval: 250ms", 1)
	rules := regexp.MustCompile(`for: \d+[smh]\n`).ReplaceAllString(shipped(s.t, "alerts.yml"), "for: 0s\n")
	check(s.t, os.WriteFile(s.Path("prometheus.yml"), []byte(config), 0o644))
	check(s.t, os.WriteFile(s.Path("alerts.yml"), []byte(rules), 0o644))
	p := prometheus{port{s.t, s.FreeAddr()}}
	s.Daemon("prometheus", "Server is ready", testenv.Program(s.t, "prometheus"),
		"--config.file", s.Path("prometheus.yml"), "--storage.tsdb.path", s.Path("series"), "--web.listen-address", p.addr).Start()
	return p
}

func ask[T any](p prometheus, path string) T {
	p.t.Helper()
	var reply struct {
		Status string
		Data   T
	}
	_, body := p.get("/api/v1/" + path)
	if err := json.Unmarshal([]byte(body), &reply); err != nil || reply.Status != "success" {
		p.t.Fatalf("%s: %s", path, body)
	}
	return reply.Data
}

type series struct{ Metric map[string]string }

func (p prometheus) query(expr string) []series {
	p.t.Helper()
	return ask[struct{ Result []series }](p, "query?query="+url.QueryEscape(expr)).Result
}

var (
	notSelectors = regexp.MustCompile(`\w+ by \([^)]*\)|\bon ?\([^)]*\)|\[\w+\]|\b(and|or|unless)\b|\w+ ?\(|, "\w*"`)
	selector     = regexp.MustCompile(`\b[a-zA-Z_]\w*(\{[^}]*\})?`)
	labelInText  = regexp.MustCompile(`\{\{ ?(?:\$labels\.)?(\w+) ?\}\}`)
)

// wantSeries checks that a query parses, and that each selector in it finds something.
func (p prometheus) wantSeries(expr string) {
	p.t.Helper()
	p.query(expr)
	selectors := selector.FindAllString(notSelectors.ReplaceAllString(expr, " "), -1)
	if len(selectors) == 0 {
		p.t.Errorf("%s selects nothing", expr)
	}
	for _, s := range selectors {
		if len(p.query(s)) == 0 {
			p.t.Errorf("there is no series %s, for %s", s, expr)
		}
	}
}

func (p prometheus) wantLabels(text string, labels map[string]string) {
	p.t.Helper()
	for _, match := range labelInText.FindAllStringSubmatch(text, -1) {
		if labels[match[1]] == "" {
			p.t.Errorf("%q names a label that is not among %v", text, labels)
		}
	}
}

func (p prometheus) checkDashboard() {
	var dashboard struct {
		Panels []struct {
			Type, Title string
			Targets     []struct{ Expr, LegendFormat string }
		}
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	check(p.t, json.Unmarshal([]byte(shipped(p.t, "dashboard.json")), &dashboard))
	if len(dashboard.Panels) == 0 {
		p.t.Fatal("the dashboard has no panels")
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			p.wantSeries(strings.TrimSuffix(strings.TrimPrefix(variable.Query, "label_values("), ", job)"))
		}
	}
	for _, panel := range dashboard.Panels {
		if len(panel.Targets) == 0 && panel.Type != "row" {
			p.t.Errorf("the panel %q has no query", panel.Title)
		}
		for _, target := range panel.Targets {
			expr := strings.NewReplacer("$job", "pfs", "$__rate_interval", "1m").Replace(target.Expr)
			p.wantSeries(expr)
			if drawn := p.query(expr); len(drawn) == 0 {
				p.t.Errorf("the panel %q draws nothing for %s", panel.Title, expr)
			} else {
				p.wantLabels(target.LegendFormat, drawn[0].Metric)
			}
		}
	}
}

type rule struct {
	Name, Query, LastError string
	Annotations            map[string]string
	Alerts                 []struct {
		State               string
		Labels, Annotations map[string]string
	}
}

func (p prometheus) rules() []rule {
	return ask[struct{ Groups []struct{ Rules []rule } }](p, "rules").Groups[0].Rules
}

func (p prometheus) rule(name string) rule {
	p.t.Helper()
	rules := p.rules()
	i := slices.IndexFunc(rules, func(r rule) bool { return r.Name == name })
	if i < 0 || rules[i].LastError != "" {
		p.t.Fatalf("no rule %s works: %v", name, rules)
	}
	return rules[i]
}

// wantAlerts checks that they are quiet before a fault, and fire after it.
func (p prometheus) wantAlerts(fault func(), names ...string) {
	p.t.Helper()
	for _, name := range names {
		cluster.Await(p.t, name+" to be quiet", func() bool { return len(p.rule(name).Alerts) == 0 })
	}
	fault()
	for _, name := range names {
		var r rule
		cluster.Await(p.t, name+" to fire", func() bool {
			r = p.rule(name)
			return len(r.Alerts) > 0 && r.Alerts[0].State == "firing"
		})
		for key, text := range r.Annotations {
			p.wantLabels(text, r.Alerts[0].Labels)
			if expanded := r.Alerts[0].Annotations[key]; strings.Contains(expanded, "error expanding") {
				p.t.Errorf("%s: %s", name, expanded)
			}
		}
	}
}

func TestDashboardAndAlerts(t *testing.T) {
	s := newSite(t, 2)
	s.IO[0].GiveDisk(32 * mib)
	s.Meta.GiveDisk(128 * mib)
	s.IO[1].GiveDisk(32 * mib)
	m, _ := s.start().mount()
	other, _ := s.mount()
	check(t, put(m.Path("f"), 2*mib))
	check(t, put(m.Path("copied"), 0))
	s.PFS("layout", "set", "--copies", "2", m.Path("copied"))
	s.passSoftLimit()
	p := s.startPrometheus()
	cluster.Await(t, "two scrapes of each daemon", func() bool { return len(p.query("count_over_time(pfs_healthy[1m]) > 1")) == len(s.ports) })

	p.checkDashboard()
	for _, r := range p.rules() {
		p.wantSeries(r.Query)
	}
	s.wantQuotaAlerts(p)

	p.wantAlerts(func() {
		damage(t, s.IO[0])
		expect.Error(t, "a read", fetch(m.Path("f")), syscall.EIO)
		s.IO[0].FillDisk()
		s.IO[1].Kill()
		other.Kill()
	}, "PfsChecksumErrors", "PfsFilesDamaged", "PfsMountErrors", "PfsDiskNearlyFull", "PfsDiskFilling", "PfsUnhealthy",
		"PfsServerDown", "PfsTargetDown", "PfsGroupsUnavailable", "PfsGroupsDegraded", "PfsClientsEvicted", "PfsTooFewLogServers")
	p.wantAlerts(func() {
		fast := s.AddIO("--pool", "fast")
		fast.Start()
		s.PFS("layout", "set", "--pool", "fast", m.Path("fast"))
		check(t, put(m.Path("fast"), mib))
		fast.Args = append(fast.Args, "--pool", "other")
		fast.Restart()
	}, "PfsPoolNearlyFull", "PfsGroupsStranded")
	p.wantAlerts(func() { s.PFS("maintenance", "on") }, "PfsMaintenanceLeftOn")
	p.wantAlerts(s.Meta.Kill, "PfsNoActiveMetadataServer")
}
