package client

import (
	"context"
	"errors"
	"io/fs"
)

// FS returns the tree below a folder as a read-only file system. ctx covers all
// of its calls, and those of the files that it opens, which are of type [*File].
// As with [os.DirFS], a symbolic link can lead out of the tree.
//
// The result implements [fs.StatFS], [fs.ReadDirFS], [fs.ReadFileFS] and
// [fs.ReadLinkFS].
func (c *Client) FS(ctx context.Context, dir string) fs.FS { return &tree{c, ctx, dir} }

type tree struct {
	client *Client
	ctx    context.Context
	dir    string
}

func (t *tree) Open(name string) (fs.File, error) {
	f, err := within(t, "open", name, t.client.Open)
	if err != nil {
		return nil, err
	}
	return f.WithContext(t.ctx), nil
}

func (t *tree) Stat(name string) (fs.FileInfo, error) {
	return within(t, "stat", name, t.client.Stat)
}

func (t *tree) Lstat(name string) (fs.FileInfo, error) {
	return within(t, "lstat", name, t.client.Lstat)
}

func (t *tree) ReadDir(name string) ([]fs.DirEntry, error) {
	return within(t, "readdir", name, t.client.ReadDir)
}

func (t *tree) ReadFile(name string) ([]byte, error) {
	return within(t, "open", name, t.client.ReadFile)
}

func (t *tree) ReadLink(name string) (string, error) {
	return within(t, "readlink", name, t.client.Readlink)
}

// within makes a call on a name of the tree, and puts that name in its error.
func within[T any](t *tree, op, name string, call func(context.Context, string) (T, error)) (result T, err error) {
	if !fs.ValidPath(name) {
		return result, &fs.PathError{Op: op, Path: name, Err: fs.ErrInvalid}
	}
	result, err = call(t.ctx, t.dir+"/"+name)
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		e.Path = name
	}
	return result, err
}
