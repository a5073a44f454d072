package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

const logFlag = "log-format"

type logFormat string

const (
	logText logFormat = "text"
	logJSON logFormat = "json"
)

func (f *logFormat) String() string { return string(*f) }
func (*logFormat) Type() string     { return "format" }

func (f *logFormat) Set(typed string) error {
	format := logFormat(strings.ToLower(strings.TrimSpace(typed)))
	if format != logText && format != logJSON {
		return errors.New("give text or json")
	}
	*f = format
	return nil
}

// AddLogFormat declares --log-format, for a command and those under it.
func AddLogFormat(cmd *cobra.Command) {
	cmd.PersistentFlags().Var(new(logText), logFlag, "`format` of the log: text, or json for an object on each line")
}

func logsJSON(cmd *cobra.Command) bool {
	flag := cmd.Flag(logFlag)
	return flag != nil && flag.Value.String() == string(logJSON)
}

// Logger returns a logger that writes lines to standard error, in the command's format.
func Logger(cmd *cobra.Command, level zapcore.Level) *zap.Logger {
	encoder := zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig())
	if logsJSON(cmd) {
		format := zap.NewProductionEncoderConfig()
		format.TimeKey, format.EncodeTime = "time", zapcore.RFC3339NanoTimeEncoder
		encoder = zapcore.NewJSONEncoder(format)
	}
	return zap.New(zapcore.NewCore(encoder, zapcore.AddSync(lines{os.Stderr}), level))
}

// printFailure prints the error that ends a command. Among lines of JSON it is one too.
func printFailure(cmd *cobra.Command, err error) {
	message := hidePasswords(err.Error())
	if out := cmd.Root().ErrOrStderr(); out == os.Stderr && logsJSON(cmd) {
		Logger(cmd, zap.ErrorLevel).Error("failed", zap.String("error", message))
	} else {
		fmt.Fprintf(out, "%s: %s\n", cmd.Root().Name(), oneLine(message))
	}
}

// lines keeps each entry to one line that a terminal does not act on. zap escapes
// no message, and in a field only ASCII controls.
type lines struct{ to io.Writer }

func (l lines) Write(entry []byte) (int, error) {
	_, err := io.WriteString(l.to, EscapeControls(strings.TrimSuffix(string(entry), "\n"), '\t')+"\n")
	return len(entry), err
}
