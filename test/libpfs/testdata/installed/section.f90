! section FILE OTHER: writes a section of an array to a new file, in which its columns are 1,000 bytes
! apart, and reads it back through another mount. It calls every function of the module.
program section
  use, intrinsic :: iso_c_binding
  use pfs
  implicit none
  integer, parameter :: rows = 50, columns = 400, pieces = columns / 2
  integer(c_size_t), parameter :: length = 20 * 4
  integer(c_int32_t), target :: grid(rows, columns), back(rows, columns), packed(20, pieces)
  type(pfs_segment) :: list(pieces)
  type(pfs_layout) :: layout
  type(pfs_server) :: servers(2)
  character(len=300, kind=c_char) :: text
  integer(c_size_t) :: n
  integer :: writer, reader, i

  writer = descriptor(1, 'new')
  reader = descriptor(2, 'old')
  print '(a, i0)', 'lists ', pfs_has_lists(writer)
  if (pfs_set_layout(writer, pfs_layout(stripe_size=65536)) /= 0) error stop 'pfs_set_layout'
  if (pfs_set_layout_text(writer, 'stripe_count=3 copies=2' // c_null_char) /= 0) error stop 'pfs_set_layout_text'
  if (pfs_get_layout(reader, layout) /= 0) error stop 'pfs_get_layout'
  print '(a, 3(1x, i0))', 'layout', layout
  n = pfs_get_layout_text(reader, text, len(text, c_size_t))
  print '(a)', text(:n)
  n = pfs_list_servers(reader, servers, size(servers, kind=c_size_t))
  print '(a, 4(1x, i0), 1x, 3a)', 'servers', n, servers(2)%id, servers(2)%up, servers(2)%draining, &
    servers(2)%failure_domain(:3)

  ! The section is grid(11:30, 1::2).
  grid = reshape([(i, i = 1, size(grid))], shape(grid))
  n = pfs_write_strided(writer, pfs_strided(0, c_loc(grid(11, 1)), length, pieces, 1000, 2 * rows * 4))
  if (n /= length * pieces) error stop 'pfs_write_strided'
  back = 0
  n = pfs_read_strided(reader, pfs_strided(0, c_loc(back(1, 2)), length, pieces, 1000, 2 * rows * 4))
  if (n /= length * pieces .or. any(back(:20, 2::2) /= grid(11:30, 1::2))) error stop 'pfs_read_strided'
  if (count(back /= 0) /= size(packed)) error stop 'the read went outside its section'

  ! The lists copy each column to 500 bytes further on.
  list = [(pfs_segment(1000 * (i - 1), c_loc(packed(1, i)), length), i = 1, pieces)]
  packed = 0
  n = pfs_read_list(reader, list, size(list, kind=c_size_t))
  if (n /= length * pieces .or. any(packed /= grid(11:30, 1::2))) error stop 'pfs_read_list'
  list%offset = list%offset + 500
  if (pfs_write_list(writer, list, size(list, kind=c_size_t)) /= n) error stop 'pfs_write_list'
  print '(a, i0)', 'failure ', pfs_read_list(-1, list, 1_c_size_t)

contains

  integer function descriptor(argument, status)
    integer, intent(in) :: argument
    character(*), intent(in) :: status
    character(4096) :: path
    integer :: unit
    call get_command_argument(argument, path)
    open (newunit=unit, file=path, access='stream', status=status)
    descriptor = fnum(unit)
  end function
end program
