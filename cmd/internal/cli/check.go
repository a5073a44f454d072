package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pfs/pfs/internal/settings"
)

// oneRun lists the flags that a config file may not set, because there they would act at every run.
var oneRun = []string{
	// These give up or replace data, or can't be undone.
	"replace", "restore", "repair", "delete-newer", "lost", "fewer-copies", "finish", "yes", "in-place", "ignore-down",
	// These make a command do something else than its name says.
	"list", "extract", "no-log", "dry-run", "unset", "take-over", "outdated",
}

// checkFile refuses a section that names no command, and a key that names no flag.
func checkFile(file settings.File) error {
	for _, section := range file.Sections {
		if _, known := settings.Sections[section]; !known {
			above, _ := cutLast(section)
			return fmt.Errorf("unknown section [%s]; a section is named after a command: see %s --help", section, command(above))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(file.Values)) {
		if section, name := cutLast(key); section != "" {
			if err := checkKey(section, name); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkKey(section, name string) error {
	hasCommands := slices.ContainsFunc(slices.Collect(maps.Keys(settings.Sections)), func(s string) bool { return strings.HasPrefix(s, section+".") })
	switch {
	case hasCommands:
		return fmt.Errorf("unknown key %q in [%s]; put it in the section of one command, [%[2]s.COMMAND]", name, section)
	case !slices.Contains(strings.Fields(settings.Sections[section]), name):
		return fmt.Errorf("unknown key %q in [%s]; the keys are the flags that %s --help lists", name, section, command(section))
	case slices.Contains(oneRun, name):
		return fmt.Errorf("%s in [%s] would act at every run; give --%[1]s or %[3]s when you mean it", name, section, variable(section, name))
	}
	return nil
}

func command(section string) string { return strings.ReplaceAll(section, ".", " ") }

func cutLast(key string) (section, name string) {
	dot := strings.LastIndexByte(key, '.')
	return key[:max(dot, 0)], key[dot+1:]
}
