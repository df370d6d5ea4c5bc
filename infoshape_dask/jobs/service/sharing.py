"""Folders that several accounts of one group write to."""

import logging
import os
import stat
import struct
from pathlib import Path

log = logging.getLogger(__name__)

_DEFAULT_ACL = "system.posix_acl_default"
# Linux's encoding (linux/posix_acl_xattr.h): a version, then a tag, permissions and an id for each entry.
_ACL_VERSION, _OWNER, _GROUP, _OTHERS, _NO_ID = 2, 0x01, 0x04, 0x20, -1


def make_shared_folder(folder: Path) -> None:
    """Create `folder` so that all which is ever put below it takes the parent's group and permissions.

    The setgid bit passes on the group. A default ACL passes on the permissions, whatever the umask of the
    process that writes. A wider umask would not reach outside workers, and would open up the server's caches.
    """
    try:
        folder.mkdir()
    except FileExistsError:
        return
    parent = folder.parent.stat()
    mode = parent.st_mode & 0o777
    try:
        if mode & stat.S_IRWXG != mode << 3 & stat.S_IRWXG:  # the group has rights of its own
            os.chown(folder, -1, parent.st_gid)
        folder.chmod(mode | stat.S_ISGID)
        if _DEFAULT_ACL not in os.listxattr(folder):  # one inherited from the parent is the owner's choice
            rights = ((_OWNER, mode >> 6), (_GROUP, mode >> 3 & 7), (_OTHERS, mode & 7))
            entries = b"".join(struct.pack("<HHi", tag, bits, _NO_ID) for tag, bits in rights)
            os.setxattr(folder, _DEFAULT_ACL, struct.pack("<I", _ACL_VERSION) + entries)
    except (OSError, AttributeError):  # AttributeError: only Linux has these calls
        if mode & stat.S_IWGRP:
            log.warning(
                f"{folder} cannot pass its permissions on to new files; "
                "to share it between accounts, each of them needs `umask 007`"
            )
