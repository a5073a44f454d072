package cli

import (
	"os"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// Logger returns a logger that writes readable lines of level and above to
// standard error. Fields are escaped and messages are not, so users' text
// belongs in fields.
func Logger(level zapcore.Level) *zap.Logger {
	format := zap.NewDevelopmentEncoderConfig()
	return zap.New(zapcore.NewCore(zapcore.NewConsoleEncoder(format), zapcore.Lock(os.Stderr), level))
}
