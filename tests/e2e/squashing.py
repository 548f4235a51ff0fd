"""A FUSE mount that treats root as NFS does with root_squash: as the user nobody.

Usage: squashing.py FOLDER MOUNT_POINT
"""

import errno
import os
import sys
from pathlib import Path

from fusepy import FUSE, FuseOSError, fuse_get_context

NOBODY = 65534
TIMES = ["st_atime", "st_ctime", "st_mtime"]


def groups_of(thread):
    status = Path(f"/proc/{thread}/status").read_text()
    return [int(word) or NOBODY for word in status.split("Groups:")[1].split("\n")[0].split()]


class Squashing:
    """Each call runs with its caller's identity, and the folder's own file system decides."""

    use_ns = True

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, name, path, *arguments):
        if name in ("init", "destroy"):
            return None
        uid, gid, thread = fuse_get_context()
        os.setgroups(groups_of(thread) if uid and thread else [])
        os.setegid(gid or NOBODY)
        os.seteuid(uid or NOBODY)
        try:
            return getattr(self, name)(self.folder + path, *arguments)
        finally:
            os.seteuid(0)

    def access(self, path, mode):
        if not os.access(path, mode, effective_ids=True):
            raise FuseOSError(errno.EACCES)

    def getattr(self, path, _file=None):
        found = os.lstat(path)
        keys = ["st_mode", "st_uid", "st_gid", "st_nlink", "st_size"]
        return {key: getattr(found, key) for key in keys} | {
            key: getattr(found, key + "_ns") for key in TIMES
        }

    def opendir(self, path):
        self.access(path, os.R_OK)
        return 0

    def readdir(self, path, _file):
        return [".", "..", *os.listdir(path)]

    def create(self, path, mode):
        return os.open(path, os.O_RDWR | os.O_CREAT, mode)

    def read(self, _path, size, offset, file):
        return os.pread(file, size, offset)

    def write(self, _path, data, offset, file):
        return os.pwrite(file, data, offset)

    def release(self, _path, file):
        os.close(file)

    def fsync(self, _path, _data_only, file):
        os.fsync(file)

    def utimens(self, path, times):
        os.utime(path, ns=times)

    def rename(self, old, new):
        os.rename(old, self.folder + new)

    def symlink(self, path, target):
        os.symlink(target, path)

    def readlink(self, path):
        return os.readlink(path)

    open, chmod, chown, mkdir, rmdir, unlink = map(
        staticmethod, (os.open, os.chmod, os.chown, os.mkdir, os.rmdir, os.unlink)
    )


if __name__ == "__main__":
    os.umask(0)
    uncached = {"attr_timeout": 0, "entry_timeout": 0}
    FUSE(
        Squashing(sys.argv[1]),
        sys.argv[2],
        foreground=True,
        nothreads=True,
        allow_other=True,
        **uncached,
    )
