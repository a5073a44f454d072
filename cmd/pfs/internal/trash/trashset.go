package trash

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/xhit/go-str2duration/v2"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/wire"
)

type setting struct {
	output.JSONPath
	Keep uint32 `json:"keep_seconds"`
}

func setCommand() *cobra.Command {
	var flags common
	var options *wire.TrashSet
	cmd := flags.addTo(&cobra.Command{
		Use:   "set --keep TIME PATH",
		Short: "Set for how long a folder keeps what is removed",
		Long: `Set for how long the trash keeps what is removed below a folder from now on. It
holds for all folders below that have no time of their own. A folder's owner may
set it, but only an admin may turn the trash on where it is off.`,
		Example: "  pfs trash set --keep 7d /mnt/pfs/home\n  pfs trash set --keep off /mnt/pfs/scratch",
		Args:    cli.Takes("PATH"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if options == nil {
				return errors.New("say for how long, such as --keep 7d or --keep off")
			}
			at, err := locate.Removed(flags.cluster, args[0], true)
			if err != nil {
				return err
			}
			defer at.Close()
			o, err := run(cmd, at, at, &wire.TrashCommand{Action: &wire.TrashCommand_Set{Set: options}})
			if err != nil {
				return err
			}
			if flags.asJSON {
				return output.PrintJSON(cmd.OutOrStdout(), setting{output.PathOf(at.Name), o.last.GetKeep()})
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s: %s\n", output.Plain(at.Typed), describeKeep(o.last.GetKeep()))
			return err
		},
	})
	cmd.Flags().Func("keep", "a `TIME` such as 24h, 7d or 2w; or off; or inherit, for that of the folder above", func(typed string) (err error) {
		options, err = parseKeep(typed)
		return err
	})
	return cmd
}

var (
	// spelledUnit finds a unit that is written out, whose first letter is enough.
	spelledUnit = regexp.MustCompile(`(?:(s)ec(?:ond)?|(m)in(?:ute)?|(h)(?:ou)?r|(d)ay|(w)eek)s?`)
	// capitalM may be meant as months.
	capitalM = regexp.MustCompile(`M($|[^a-zA-Z])`)
)

func parseKeep(typed string) (*wire.TrashSet, error) {
	text := strings.ToLower(strings.Join(strings.Fields(typed), ""))
	switch text {
	case "off", "none":
		return &wire.TrashSet{Keep: new(uint32)}, nil
	case "inherit":
		return &wire.TrashSet{}, nil
	}
	d, err := str2duration.ParseDuration(spelledUnit.ReplaceAllString(text, "$1$2$3$4$5"))
	if err != nil || d < 0 || capitalM.MatchString(typed) {
		return nil, errors.New("write a time with its unit, such as 30m, 24h, 7d or 2w, or else off or inherit")
	}
	keep := wire.KeepFor(d)
	if keep.Duration() != d {
		return nil, wire.ErrKeep
	}
	return &wire.TrashSet{Keep: new(uint32(keep))}, nil
}

func describeKeep(seconds uint32) string {
	d, length := wire.Keep(seconds).Duration(), output.Count(seconds, "second")
	switch day := 24 * time.Hour; {
	case d == 0:
		return "The trash is off there."
	case d%day == 0:
		length = output.Count(int64(d/day), "day")
	case d%time.Hour == 0:
		length = output.Count(int64(d/time.Hour), "hour")
	case d%time.Minute == 0:
		length = output.Count(int64(d/time.Minute), "minute")
	}
	return "What is removed there is kept for " + length + "."
}
