# The .deb and the .rpm, from the tree that ./build makes. Neither owns a data
# folder or a key, so removing one deletes none.
name: pfs
arch: ${ARCH}
version: ${VERSION}
section: admin
maintainer: The pfs maintainers <maintainers@users.noreply.pfs.example>
license: Apache-2.0
description: |-
  Parallel filesystem
  pfs stripes files over many servers. This package has the servers (pfsd),
  the FUSE mount (pfsmount, mount.pfs) and the command that manages them (pfs).
  It also has the C library libpfs, and the source of the components for Open MPI.
recommends: [fuse3]
overrides:
  rpm:
    # For the scripts and for pfsmount. Debian always has it.
    depends: [/bin/sh]
    recommends: [fuse3]
    # An rpm whose programs link with libpfs asks for these.
    provides: ["libpfs.so.1()(64bit)", "libpfs.so.1(PFS_1)(64bit)", "pkgconfig(pfs)"]
deb:
  triggers: {activate_noawait: [ldconfig]}
scripts:
  postinstall: packaging/reload
  preremove: packaging/preremove
  postremove: packaging/reload
contents:
  - {src: "${TREE}/bin/*", dst: /usr/bin/, expand: true}
  - {src: ../bin/pfsmount, dst: /usr/sbin/mount.pfs, type: symlink, file_info: {mode: 0777}}
  # The kernel lists a mount as fuse.pfs, and a remount looks for that helper.
  - {src: ../bin/pfsmount, dst: /usr/sbin/mount.fuse.pfs, type: symlink, file_info: {mode: 0777}}
  - {dst: /etc/pfs, type: dir}
  - {src: packaging/pfs.toml, dst: /etc/pfs/pfs.toml, type: config|noreplace, file_info: {mode: 0644}}
  - {src: "${TREE}/lib/systemd/system/*", dst: /usr/lib/systemd/system/, expand: true}
  - {src: "${TREE}/share/man/man1/*", dst: /usr/share/man/man1/, expand: true}
  - {src: "${TREE}/share/man/man3/*", dst: /usr/share/man/man3/, expand: true}
  - {src: "${TREE}/share/man/man8/*", dst: /usr/share/man/man8/, expand: true}
  - {src: "${TREE}/include/*", dst: /usr/include/, expand: true}
  - {src: "${STAGE}${LIBDIR}/libpfs.{a,so.1.*}", dst: "${LIBDIR}/", expand: true}
  - {src: "${STAGE}${LIBDIR}/libpfs.{so,so.1}", dst: "${LIBDIR}/", expand: true, file_info: {mode: 0777}}
  - {src: "${STAGE}${LIBDIR}/pkgconfig/*", dst: "${LIBDIR}/pkgconfig/", expand: true}
  - {src: "${TREE}/share/pfs", dst: /usr/share/pfs, type: tree, expand: true}
  - {dst: /usr/share/doc/pfs, type: dir}
  - {dst: /usr/share/doc/pfs/docs, type: dir}
  - {dst: /usr/share/doc/pfs/monitoring, type: dir}
  - {src: "${TREE}/share/doc/pfs", dst: /usr/share/doc/pfs, expand: true}
  - {src: "${TREE}/share/bash-completion/completions/*", dst: /usr/share/bash-completion/completions/, expand: true}
  - {src: "${TREE}/share/fish/vendor_completions.d/*", dst: /usr/share/fish/vendor_completions.d/, expand: true}
  - {src: "${TREE}/share/zsh/site-functions/*", dst: /usr/share/zsh/vendor-completions/, expand: true, packager: deb}
  - {src: "${TREE}/share/zsh/site-functions/*", dst: /usr/share/zsh/site-functions/, expand: true, packager: rpm}
