# make install PREFIX=DIR builds libpfs, and installs it with its header and manual pages.
#
#   LIBDIR   where the libraries and pkgconfig/pfs.pc go, in place of PREFIX/lib
#   DESTDIR  goes before every installed path, for building a package
#   BUILD    the folder for what is built, so that this one may be read-only

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
BUILD ?= build
CFLAGS ?= -O2 -g

# This is the version of the interface, and not of pfs. The soname has its first number.
VERSION = 1.0.0
SONAME = libpfs.so.1
SHARED = libpfs.so.$(VERSION)

FLAGS = -std=c11 -fPIC -Wall -Wextra -Werror
SOURCES = $(wildcard *.c)
OBJECTS = $(SOURCES:%.c=$(BUILD)/%.o)

ifneq ($(words $(BUILD)),1)
$(error BUILD must name a folder, and make can't build in one that has a space in its name)
endif

# $(call locate,NAME,FOLDER) prints a variable of pfs.pc, where blanks and quotes need a backslash.
locate = printf '$1=%s\n' "$$(realpath -ms "$2")" | sed "s/[ '\#]/\\\\&/g"

.PHONY: all install tidy clean

all: $(BUILD)/$(SHARED) $(BUILD)/libpfs.a

$(BUILD)/%.o: %.c $(wildcard *.h)
	@mkdir -p "$(BUILD)"
	$(CC) $(FLAGS) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

$(BUILD)/$(SHARED): $(OBJECTS) libpfs.map
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(SONAME),--version-script,libpfs.map -o $@ $(OBJECTS)

$(BUILD)/libpfs.a: $(OBJECTS)
	rm -f $@
	$(AR) rcs $@ $^

install: all
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/include" pfs.h pfs.f90
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/man/man3" man/*.3
	install -D -m 644 -t "$(DESTDIR)$(LIBDIR)" $(BUILD)/$(SHARED) $(BUILD)/libpfs.a
	ln -sf $(SHARED) "$(DESTDIR)$(LIBDIR)/$(SONAME)"
	ln -sf $(SONAME) "$(DESTDIR)$(LIBDIR)/libpfs.so"
	{ $(call locate,prefix,$(PREFIX)/); $(call locate,libdir,$(LIBDIR)); sed 's/@VERSION@/$(VERSION)/' pfs.pc.in; } | \
		install -D -m 644 /dev/stdin "$(DESTDIR)$(LIBDIR)/pkgconfig/pfs.pc"

tidy:
	clang-tidy --quiet $(SOURCES) -- $(FLAGS) $(CPPFLAGS)

clean:
	rm -f $(OBJECTS) $(BUILD)/$(SHARED) $(BUILD)/libpfs.a
