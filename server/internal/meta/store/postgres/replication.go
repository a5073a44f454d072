package postgres

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.uber.org/zap"
)

// standbyNames is what a statement given to commit returns.
const standbyNames = `current_setting('synchronous_standby_names')`

var (
	// countedNames matches the forms of that setting which say how many standbys must answer.
	countedNames = regexp.MustCompile(`(?is)^\s*(any|first)?\s*(\d+)\s*\((.*)\)\s*$`)
	standbyName  = regexp.MustCompile(`(?:"[^"]*")+|[^\s,"]+`)
)

// replicationRisk says what is wrong with a value of synchronous_standby_names, or is empty.
//
// Unless the value starts with ANY, a commit waits for the first standbys in the list that are
// connected. One that freezes stays connected until wal_sender_timeout, though another could answer.
func replicationRisk(setting string) string {
	if setting == "" {
		return "the database has no synchronous standby: if it is lost or fails over, acknowledged changes may be lost"
	}
	count, list := 1, setting
	if m := countedNames.FindStringSubmatch(setting); m != nil {
		if strings.EqualFold(m[1], "any") {
			return ""
		}
		count, _ = strconv.Atoi(m[2]) // PostgreSQL has checked it
		list = m[3]
	}
	names := standbyName.FindAllString(list, -1)
	if len(names) <= count && !slices.Contains(names, "*") && !slices.Contains(names, `"*"`) {
		return "" // there is no other to answer, as when a manager such as Patroni chooses
	}
	return fmt.Sprintf("with the database's synchronous_standby_names = '%s', one frozen standby stops the cluster even if another is well: set it to 'ANY %d (%s)'",
		setting, count, strings.Join(names, ", "))
}

// Risk says what is unsafe in how the database was replicating at the last commit, or is empty.
func (t *Term) Risk() string { return replicationRisk(*t.standbyNames.Load()) }

// noteStandbyNames logs a risk when it begins, and when it ends.
func (t *Term) noteStandbyNames(setting string) {
	before := t.standbyNames.Load()
	if before != nil && *before == setting {
		return
	}
	t.standbyNames.Store(&setting)
	addr := zap.String("addr", t.host.addr)
	switch risk := replicationRisk(setting); {
	case risk != "":
		t.log.Warn(risk, addr)
	case before == nil:
	case *before == "":
		t.log.Info("the database has a synchronous standby again", addr)
	case replicationRisk(*before) != "":
		t.log.Info("the database's synchronous_standby_names is sound now", addr)
	}
}
