"""Mounts BACKING_DIRECTORY at MOUNT_POINT with the naming rules of default APFS, until it is unmounted.

Names keep their spelling, and compare without case or normalization form. A read-only directory can't be renamed.
"""

import errno
import os
import stat
import sys
import unicodedata

from fusepy import FUSE, FuseOSError, Operations, fuse_get_context

STAT_FIELDS = "st_gid st_ino st_mode st_nlink st_size st_uid st_blocks".split()
STATFS_FIELDS = "f_bavail f_bfree f_blocks f_bsize f_frsize f_namemax".split()


def fold_name(name):
    return unicodedata.normalize("NFD", name.casefold())


def resolve_path(path):
    """Returns the backing path of `path`, relative to the working directory."""
    if os.path.lexists("." + path):
        return "." + path
    parent, name = os.path.split(path)
    parent, folded_name = resolve_path(parent), fold_name(name)
    return os.path.join(parent, next((entry for entry in os.listdir(parent) if fold_name(entry) == folded_name), name))


def forward_to(function):
    return lambda self, path, *args: function(resolve_path(path), *args)


def create_entry(path, create):
    """Calls `create` with the backing path, and makes the calling user its owner."""
    result = create(resolve_path(path))
    os.lchown(resolve_path(path), *fuse_get_context()[:2])
    return result


class ApfsEmulator(Operations):
    use_ns = True
    chmod = forward_to(os.chmod)
    chown = forward_to(os.lchown)
    open = forward_to(os.open)
    readlink = forward_to(os.readlink)
    rmdir = forward_to(os.rmdir)
    unlink = forward_to(os.unlink)

    def getattr(self, path, descriptor=None):
        status = os.fstat(descriptor) if descriptor else os.lstat(resolve_path(path))
        times = {f"st_{kind}time": getattr(status, f"st_{kind}time_ns") for kind in "acm"}
        return {field: getattr(status, field) for field in STAT_FIELDS} | times

    def statfs(self, path):
        return {field: getattr(os.statvfs("."), field) for field in STATFS_FIELDS}

    def readdir(self, path, descriptor):
        return [".", "..", *os.listdir(resolve_path(path))]

    def create(self, path, mode):
        return create_entry(path, lambda backing_path: os.open(backing_path, os.O_RDWR | os.O_CREAT, mode))

    def mkdir(self, path, mode):
        create_entry(path, lambda backing_path: os.mkdir(backing_path, mode))

    def mknod(self, path, mode, device):
        create_entry(path, lambda backing_path: os.mknod(backing_path, mode, device))

    def symlink(self, path, target):
        create_entry(path, lambda backing_path: os.symlink(target, backing_path))

    def link(self, path, source):
        os.link(resolve_path(source), resolve_path(path), follow_symlinks=False)

    def rename(self, source, destination):
        source, resolved = resolve_path(source), resolve_path(destination)
        mode = os.lstat(source).st_mode
        if stat.S_ISDIR(mode) and not mode & stat.S_IWUSR:
            raise FuseOSError(errno.EACCES)
        if resolved == source:
            resolved = os.path.join(os.path.dirname(source), os.path.basename(destination))
        os.rename(source, resolved)

    def utimens(self, path, times):
        os.utime(resolve_path(path), ns=times, follow_symlinks=False)

    def truncate(self, path, size, descriptor=None):
        os.truncate(descriptor or resolve_path(path), size)

    def read(self, path, size, offset, descriptor):
        return os.pread(descriptor, size, offset)

    def write(self, path, data, offset, descriptor):
        return os.pwrite(descriptor, data, offset)

    def release(self, path, descriptor):
        os.close(descriptor)


backing_directory, mount_point = sys.argv[1:]
os.chdir(backing_directory)
os.umask(0)
# The kernel caches per spelling, so its caches are disabled.
options = dict(attr_timeout=0, entry_timeout=0, use_ino=True, big_writes=True, allow_other=True, default_permissions=True)
FUSE(ApfsEmulator(), mount_point, foreground=True, nothreads=True, **options)
