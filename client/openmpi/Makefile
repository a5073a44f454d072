# make install PREFIX=DIR builds the components for the Open MPI whose mpicc is on PATH.
#
#   MPICC         another mpicc
#   COMPONENTDIR  where they go, in place of PREFIX/lib/openmpi
#   OMPI_HEADERS  for an Open MPI that was installed without its internal headers: the
#                 include/openmpi folder of one that has them, or a configured source tree
#   BUILD         where a plain make puts them
#
# Nothing is kept between runs, since the next may be for another MPI. So install writes only to
# its destination, and this folder may be read-only.

PREFIX ?= /usr/local
COMPONENTDIR ?= $(PREFIX)/lib/openmpi
BUILD ?= build
MPICC ?= mpicc
CFLAGS ?= -O2 -g

LIBPFS = ../libpfs
FS = fs.c hints.c common.c choose.c
FBTL = fbtl.c calls.c collective.c exchange.c round.c list.c worker.c common.c choose.c

MPI_INCLUDES := $(shell $(MPICC) --showme:incdirs 2>/dev/null)
MPI_LIBS = $(shell $(MPICC) --showme:link)
OMPI_HEADERS ?= $(firstword $(wildcard $(MPI_INCLUDES:%=%/openmpi)))
INCLUDES = $(MPI_INCLUDES) $(OMPI_HEADERS) \
	$(wildcard $(OMPI_HEADERS:%=%/opal/include) $(OMPI_HEADERS:%=%/ompi/include))

FLAGS = -std=gnu11 -fPIC -fvisibility=hidden -pthread -Wall -Wextra -Werror \
	-I$(LIBPFS) $(INCLUDES:%=-isystem %) $(CPPFLAGS)

# $(call component,FOLDER,FRAMEWORK,SOURCES)
define component
	@install -d "$1"
	$(CC) $(FLAGS) $(CFLAGS) $(LDFLAGS) -shared -o "$1/mca_$2_pfs.so" $3 $(LIBPFS)/*.c $(MPI_LIBS)
	@chmod 755 "$1/mca_$2_pfs.so"
endef

.PHONY: all install tidy clean check-mpi

all: check-mpi
	$(call component,$(BUILD),fs,$(FS))
	$(call component,$(BUILD),fbtl,$(FBTL))

install: check-mpi
	$(call component,$(DESTDIR)$(COMPONENTDIR),fs,$(FS))
	$(call component,$(DESTDIR)$(COMPONENTDIR),fbtl,$(FBTL))

tidy: check-mpi
	clang-tidy --quiet $(sort $(FS) $(FBTL)) -- $(FLAGS)

clean:
	rm -f "$(BUILD)/mca_fs_pfs.so" "$(BUILD)/mca_fbtl_pfs.so"

check-mpi:
	@command -v $(MPICC) >/dev/null || { \
		echo "There is no $(MPICC). Put Open MPI's on PATH, or name it with MPICC=."; exit 1; } >&2
	@$(MPICC) --showme:version 2>&1 | grep -q 'Open MPI' || { \
		echo "$(MPICC) is not Open MPI's. Name that one with MPICC=."; \
		echo "MPICH can't load components. Give it pfs's ROMIO hints instead."; exit 1; } >&2
	@echo "#include <ompi/mca/common/ompio/common_ompio.h>" | $(CC) $(FLAGS) -E - >/dev/null || { \
		echo "The internal headers of $(MPICC)'s Open MPI are missing."; \
		echo "Debian has them in libopenmpi-dev, and configure installs them with --with-devel-headers."; \
		echo "Or name a folder that has them, for the same series, with OMPI_HEADERS=."; exit 1; } >&2
