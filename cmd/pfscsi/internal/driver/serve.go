// Package driver has the gRPC services of the Container Storage Interface. They check and convert
// requests, and leave the work to the packages volumes and binds.
package driver

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path"
	"strings"
	"syscall"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pfs/pfs/internal/rpc"
)

// A Service is a [Controller] or a [Node].
type Service interface{ register(*grpc.Server) }

// Serve answers calls on a unix socket until ctx ends. Calls that are under way are then cut off, as
// a crash would do, and their callers repeat them.
func Serve(ctx context.Context, socket string, identity Identity, service Service, log *zap.Logger) error {
	listener, err := listen(socket)
	if err != nil {
		return err
	}
	server := grpc.NewServer(grpc.UnaryInterceptor(interceptor(ctx, log)))
	csi.RegisterIdentityServer(server, identity)
	service.register(server)
	defer context.AfterFunc(ctx, server.Stop)()
	log.Info("serving", zap.String("driver", identity.Name), zap.String("socket", socket))
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

// listen replaces the socket of an earlier driver, which may still be shutting down. So it also leaves
// its own behind, where removing it could take away a successor's.
func listen(socket string) (net.Listener, error) {
	if info, err := os.Lstat(socket); err == nil && info.Mode().Type() != fs.ModeSocket {
		return nil, fmt.Errorf("%s exists, and is not a socket", socket)
	}
	if err := os.Remove(socket); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	return listener, os.Chmod(socket, 0o600)
}

// interceptor runs each call for as long as the driver lives, even if its caller has given up. A restore
// would otherwise start over at each of the caller's timeouts. Repeats get Aborted until it has ended.
func interceptor(lifetime context.Context, log *zap.Logger) grpc.UnaryServerInterceptor {
	return func(_ context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		start, method := time.Now(), path.Base(info.FullMethod)
		reply, err := handle(lifetime, request)
		fields := append(subjectOf(request), zap.Duration("took", time.Since(start)))
		if err != nil {
			err = withStatus(err)
			log.Warn(method+" failed", append(fields, zap.Error(err))...)
		} else if !strings.Contains(method, "Get") && method != "Probe" {
			log.Info(method, fields...)
		}
		return reply, err
	}
}

// subjectOf picks what to log of a request, since the whole may hold secrets.
func subjectOf(request any) (fields []zap.Field) {
	if r, ok := request.(interface{ GetName() string }); ok {
		fields = append(fields, zap.String("name", r.GetName()))
	}
	if r, ok := request.(interface{ GetVolumeId() string }); ok {
		fields = append(fields, zap.String("volume", r.GetVolumeId()))
	}
	if r, ok := request.(interface{ GetSnapshotId() string }); ok {
		fields = append(fields, zap.String("snapshot", r.GetSnapshotId()))
	}
	if r, ok := request.(interface{ GetTargetPath() string }); ok {
		fields = append(fields, zap.String("target", r.GetTargetPath()))
	}
	return fields
}

// withStatus gives a code to an error of the cluster or the kernel. Kubernetes takes most codes to mean
// that nothing was made, so a failure whose outcome is unknown has to be Unavailable.
func withStatus(err error) error {
	s, has := status.FromError(err)
	code := codes.Internal
	switch is := func(target error) bool { return errors.Is(err, target) }; {
	case has:
		code = s.Code()
	case is(syscall.ENOSPC), is(syscall.EDQUOT), is(syscall.EMLINK):
		code = codes.ResourceExhausted
	case is(syscall.ENOTSUP):
		code = codes.FailedPrecondition
	case is(syscall.EIO), is(syscall.EBUSY), is(syscall.ENOTCONN), is(context.Canceled), is(context.DeadlineExceeded), rpc.Temporary(err):
		code = codes.Unavailable
	}
	return status.Error(code, strings.ToValidUTF8(s.Message(), "?"))
}
