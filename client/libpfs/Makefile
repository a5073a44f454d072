# make install PREFIX=DIR builds libpfs, and installs it with its header and manual pages.
# BUILD names the folder for what is built, so that this one may be read-only.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
BUILD ?= build
CFLAGS ?= -O2 -g

# This is the version of the interface, and not of pfs. The soname has its first number.
VERSION = 1.0.0
SONAME = libpfs.so.1

FLAGS = -std=c11 -fPIC -Wall -Wextra -Werror
SOURCES = $(wildcard *.c)
OBJECTS = $(SOURCES:%.c=$(BUILD)/%.o)

.PHONY: all install tidy clean

all: $(BUILD)/$(SONAME) $(BUILD)/libpfs.a

$(BUILD)/%.o: %.c $(wildcard *.h)
	@mkdir -p "$(BUILD)"
	$(CC) $(FLAGS) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

$(BUILD)/$(SONAME): $(OBJECTS) libpfs.map
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(SONAME),--version-script,libpfs.map -o $@ $(OBJECTS)

$(BUILD)/libpfs.a: $(OBJECTS)
	rm -f $@
	$(AR) rcs $@ $^

install: all
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/include" pfs.h
	install -D -m 644 -t "$(DESTDIR)$(LIBDIR)" $(BUILD)/$(SONAME) $(BUILD)/libpfs.a
	ln -sf $(SONAME) "$(DESTDIR)$(LIBDIR)/libpfs.so"
	sed -e 's|@PREFIX@|$(abspath $(PREFIX))|' -e 's|@LIBDIR@|$(abspath $(LIBDIR))|' -e 's|@VERSION@|$(VERSION)|' \
		pfs.pc.in >$(BUILD)/pfs.pc
	install -D -m 644 -t "$(DESTDIR)$(LIBDIR)/pkgconfig" $(BUILD)/pfs.pc

tidy:
	clang-tidy --quiet $(SOURCES) -- $(FLAGS) $(CPPFLAGS)

clean:
	rm -f $(OBJECTS) $(BUILD)/$(SONAME) $(BUILD)/libpfs.a $(BUILD)/pfs.pc
