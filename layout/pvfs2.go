package layout

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

func parseNumDfiles(s string) (int, error) {
	if trim(s) == "0" {
		return 0, nil
	}
	return parseCount(s)
}

// parseDistParams sets the fields that a list of name:value pairs names.
func (l *Layout) parseDistParams(s string) error {
	params := split(s, ",")
	if len(params) == 0 {
		return errors.New("there are no parameters: use a list such as strip_size:65536,num_groups:4")
	}
	for _, param := range params {
		var err error
		switch name, value, _ := strings.Cut(param, ":"); word(name) {
		case "strip_size":
			l.StripeSize, err = parseSize(value)
		case "num_groups":
			l.Bands, err = parseCount(value)
		case "group_strip_factor":
			l.BandStripes, err = parseCount(value)
		case "strips":
			l.Strips, err = parseStrips(value)
		default:
			err = fmt.Errorf("unknown parameter %s: use name:value with strip_size, num_groups, group_strip_factor or strips", quote(name))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// formatDistParams gives sizes in bytes, as PVFS2's strip_size has no suffixes.
func (l Layout) formatDistParams() string {
	plain := func(n int64) string { return strconv.FormatInt(n, 10) }
	var params []string
	if l.StripeSize != 0 {
		params = append(params, "strip_size:"+plain(l.StripeSize))
	}
	if l.Bands != 0 {
		params = append(params, "num_groups:"+formatCount(l.Bands))
	}
	if l.BandStripes != 0 {
		params = append(params, "group_strip_factor:"+formatCount(l.BandStripes))
	}
	if len(l.Strips) > 0 {
		params = append(params, "strips:"+formatStrips(l.Strips, plain))
	}
	return strings.Join(params, ",")
}
