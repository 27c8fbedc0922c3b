"""usage: random_edits.py SEED COUNT

Does random file operations in the current folder, and prints how each ended. On equal trees the
same seed does the same.
"""

import os
import random
import shutil
import sys

NAMES = [
    *(b"a", b"b", b"c", b"d.txt", b"two words", b"end ", b"-rf", b'q"\\', b"new\nline"),
    *(b"\x1b[2J", b"\xff\xfe", "naïve".encode(), b"100%41", b".wh.a", b"x" * 200),
]
LINES = [b"one\n", b"two\n", b"dos\r\n", b"\x1b[31m\n", b"-- a/b\n", b"@@ -1 +1 @@\n", b"no end"]

chance = random.Random(sys.argv[1])


def is_folder(path):
    return os.path.isdir(path) and not os.path.islink(path)


def paths(folder=b"."):
    for name in sorted(os.listdir(folder)):
        path = os.path.join(folder, name)
        yield path
        if is_folder(path):
            yield from paths(path)


def pick(test=lambda _: True):
    return chance.choice([path for path in paths() if test(path)])


def pick_file():
    return pick(lambda path: os.path.isfile(path) and not os.path.islink(path))


def fresh():
    folders = [path for path in paths() if is_folder(path) and path.count(b"/") < 4]
    return os.path.join(chance.choice([b".", *folders]), chance.choice(NAMES))


def content():
    if chance.random() < 0.2:
        return chance.randbytes(chance.randrange(3000))
    return b"".join(chance.choices(LINES, [9, 9, 1, 1, 1, 1, 1], k=chance.randrange(12)))


def write(path, mode="xb"):
    with open(path, mode) as file:
        file.write(content())


def link(path):
    os.symlink(chance.choice([b"/nowhere", b"../missing", b"odd\n\x1b"]), path)


def remove(path):
    (shutil.rmtree if is_folder(path) else os.unlink)(path)


def replace():
    path = pick()
    remove(path)
    chance.choice([write, link, os.mkdir])(path)


def there_and_back():
    path = pick(is_folder)
    os.rename(path, b"aside")
    os.rename(b"aside", path)


OPERATIONS = [
    (6, lambda: write(fresh())),
    (4, lambda: os.mkdir(fresh())),
    (1, lambda: link(fresh())),
    (2, lambda: write(pick_file(), chance.choice(["ab", "wb", "r+b"]))),
    (1, lambda: os.utime(pick_file())),
    (1, lambda: os.chmod(pick_file(), chance.choice([0o600, 0o644, 0o755]))),
    (1, lambda: os.chmod(pick(is_folder), chance.choice([0o700, 0o755, 0o1777]))),
    (1, lambda: remove(pick())),
    (2, replace),
    (2, lambda: os.rename(pick(), fresh())),
    (2, lambda: os.rename(pick(is_folder), fresh())),
    (1, there_and_back),
]

os.umask(0o022)
weights, operations = zip(*OPERATIONS, strict=True)
for operation in chance.choices(operations, weights, k=int(sys.argv[2])):
    try:
        operation()
        print("ok")
    except (OSError, IndexError) as error:
        print(type(error).__name__, getattr(error, "errno", ""))
