// Package datatype describes scattered bytes, in a file or in memory, as MPI
// datatypes and PVFS2 requests do.
//
// A [Type] is a sequence of bytes, each at a displacement from an origin: the
// start of a buffer, or of a file or view. Its size counts those bytes. Its
// extent, the distance between its bounds, is the step from one copy to the
// next when it is repeated. Displacements may be negative, fall or repeat.
//
// Types nest freely, up to [MaxDepth], and are never expanded: a vector of a
// billion blocks takes as little memory to build and to walk as one of two.
// They need no commit and no free.
//
// # Tiling
//
// [Type.Walk] and [Type.Span] see a type tiled without end, with copy i moved
// by i extents. Their offset counts the data bytes of that sequence, as in
// PVFS2: it equals a displacement only for a type with no gaps.
//
// # Bounds
//
// The bounds of a type are the lowest and highest bounds of the copies in it.
// Where MPI and PVFS2 differ, this package follows MPI:
//
//   - The upper bound is raised until the extent is a multiple of the strictest
//     alignment among the basic types inside, so a [Struct] of a Float64 and a
//     Byte has the extent 16, as in C and Go. PVFS2 adds no padding and gives 9.
//     This holds for [HVector] and [HIndexed] too, as in Open MPI. On every
//     machine a basic type is aligned to its size, and a complex one to half of
//     it. Types made of Byte alone are never padded.
//   - Bounds set by [Resized] or [Subarray] are explicit. They are never padded,
//     and in a type that holds any explicit bounds, only those count.
//   - Basic types are named by their width. PVFS_LONG is [Int32], while MPI_LONG
//     on 64-bit Linux is [Int64].
//
// Unlike MPI, it refuses a negative extent and allows an empty subarray. Bytes
// are moved as they are, with no change of byte order.
//
// Open MPI 4.1 gives other results in three corners. It takes a stride of -1
// byte to mean no gaps. It pads after every block, so the order of misaligned
// blocks can change its extent. And it bounds types with no data differently:
// here they count only if their bounds are explicit, and then always.
//
// # Errors
//
// A negative count, a size or displacement past the range of int64, nesting past
// MaxDepth and a buffer too small for its type are errors that match
// [io/fs.ErrInvalid]. Packed data that ends too soon gives [ErrTruncated].
package datatype
