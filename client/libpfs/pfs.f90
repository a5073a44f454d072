! The module pfs gives Fortran the types and functions of pfs.h, which says what they do. Compile
! this file with your program, and link with -lpfs.
!
! Offsets count bytes from 0. A buffer is c_loc of a variable that has the target attribute. A text
! ends with c_null_char. A function that fails returns -1, and C's errno then says why.
!
! The descriptor comes from C's open, or from fnum(unit) in gfortran. Flush a unit before a call, and
! don't rely on what the unit has buffered after a write.
module pfs
  use, intrinsic :: iso_c_binding, only: c_char, c_int, c_int16_t, c_int32_t, c_int64_t, c_intptr_t, &
                                         c_ptr, c_size_t
  implicit none
  private :: c_char, c_int, c_int16_t, c_int32_t, c_int64_t, c_intptr_t, c_ptr, c_size_t

  type, bind(c) :: pfs_segment
    integer(c_int64_t) :: offset
    type(c_ptr) :: buf
    integer(c_size_t) :: len
  end type

  type, bind(c) :: pfs_strided
    integer(c_int64_t) :: offset
    type(c_ptr) :: buf
    integer(c_size_t) :: len, count
    integer(c_int64_t) :: file_stride
    integer(c_intptr_t) :: buf_stride
  end type

  type, bind(c) :: pfs_layout
    integer(c_int64_t) :: stripe_size = 0
    integer(c_int32_t) :: stripe_count = 0, copies = 0
  end type

  type, bind(c) :: pfs_server
    integer(c_int32_t) :: id
    integer(c_int16_t) :: up, draining
    integer(c_int64_t) :: total, used, available
    character(kind=c_char) :: addr(272), failure_domain(272), reserved(192)
  end type

  ! Fortran's integers have signs, so c_size_t also serves for ssize_t. The reads give their
  ! pieces no intent(in), from which a compiler could conclude that the buffers stay as they are.
  interface
    integer(c_size_t) function pfs_read_list(fd, segments, count) bind(c)
      import
      integer(c_int), value :: fd
      type(pfs_segment) :: segments(*)
      integer(c_size_t), value :: count
    end function

    integer(c_size_t) function pfs_write_list(fd, segments, count) bind(c)
      import
      integer(c_int), value :: fd
      type(pfs_segment), intent(in) :: segments(*)
      integer(c_size_t), value :: count
    end function

    integer(c_size_t) function pfs_read_strided(fd, pattern) bind(c)
      import
      integer(c_int), value :: fd
      type(pfs_strided) :: pattern
    end function

    integer(c_size_t) function pfs_write_strided(fd, pattern) bind(c)
      import
      integer(c_int), value :: fd
      type(pfs_strided), intent(in) :: pattern
    end function

    integer(c_int) function pfs_has_lists(fd) bind(c)
      import
      integer(c_int), value :: fd
    end function

    integer(c_int) function pfs_get_layout(fd, layout) bind(c)
      import
      integer(c_int), value :: fd
      type(pfs_layout), intent(out) :: layout
    end function

    integer(c_int) function pfs_set_layout(fd, layout) bind(c)
      import
      integer(c_int), value :: fd
      type(pfs_layout), intent(in) :: layout
    end function

    integer(c_size_t) function pfs_get_layout_text(fd, text, size) bind(c)
      import
      integer(c_int), value :: fd
      character(kind=c_char), intent(out) :: text(*)
      integer(c_size_t), value :: size
    end function

    integer(c_int) function pfs_set_layout_text(fd, text) bind(c)
      import
      integer(c_int), value :: fd
      character(kind=c_char), intent(in) :: text(*)
    end function

    integer(c_size_t) function pfs_list_servers(fd, servers, max) bind(c)
      import
      integer(c_int), value :: fd
      type(pfs_server), intent(out) :: servers(*)
      integer(c_size_t), value :: max
    end function
  end interface
end module
