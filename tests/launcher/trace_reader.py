"""Reads traces as MacSim and Accel-Sim define them. It shares nothing with the writers."""

import gzip
import lzma
import struct
from collections import namedtuple

# `addresses` is by lane, except in macsim-nvbit, where it lists the cache lines.
Record = namedtuple("Record", "pc mask opcode size addresses taken target reconvergence line")

NEWPTX = {13: "BAR", 21: "BRA", 25: "CALL", 40: "EXIT", 8: "ATOMG", 9: "ATOMS", 140: "LDG", 141: "LDL", 142: "LDS"}
NEWPTX |= {143: "LDC", 144: "TEX", 147: "STG", 148: "STL", 149: "STS", 86: "RET", 97: "SHFL"}
NVBIT = {151: "BAR", 132: "BRA", 138: "CALL", 139: "EXIT", 85: "ATOMG", 73: "LDG", 74: "LDL", 75: "LDS", 72: "LDC"}
NVBIT |= {120: "TEX", 78: "STG", 79: "STL", 80: "STS", 145: "RET", 66: "SHFL", 76: "LDSM", 17: "HMMA"}


def lanes(mask):
    return [lane for lane in range(32) if mask >> lane & 1]


def read_newptx(data):
    records, at = [], 0
    while at < len(data):
        mask, taken, pc, target, address, size = struct.unpack_from("<II4xQQQB", data, at + 28)
        opcode, addresses = NEWPTX.get(data[at], data[at]), {}
        at += 72
        if size:
            every = (address, *struct.unpack_from("<36Q", data, at))
            addresses = {lane: every[lane] for lane in lanes(mask)}
            assert addresses and all(bool(value) == (lane in addresses) for lane, value in enumerate(every))
            at += 288
        records.append(Record(pc, mask, opcode, size, addresses, taken, target, address, None))
    return records


def read_nvbit(data):
    records, has_copies = [], False
    for at in range(0, len(data), 64):
        mask, taken, pc, target, address, size = struct.unpack_from("<IIQQQB", data, at + 24)
        if size and data[at + 1]:
            records[-1].addresses[:] = [*(records[-1].addresses if has_copies else []), address]
        else:
            opcode = NVBIT.get(data[at], data[at])
            records.append(Record(pc, mask, opcode, size, [address] if size else [], taken, target, address, None))
        has_copies = bool(size and data[at + 1])
    return records


def read_macsim(folder):
    name, version, count, *paths = (folder / "kernel_config.txt").read_text().split()
    assert (version, count) == ("14", "-1")
    launches = []
    for path in paths:
        assert path.startswith("./")
        stem = str(folder / path).removesuffix(".txt")
        words = (folder / path).read_text().split()
        ids = [int(word) for word in words[4::2]]
        assert words[:2] == [name, "14"] and int(words[3]) == len(ids) and ids == sorted(ids)
        with open(f"{stem}_info.txt") as info:
            lengths = dict(map(int, line.split()) for line in info)
        warps = {}
        for warp in ids:
            with gzip.open(f"{stem}_{warp}.raw") as file:
                *records, unread = (read_newptx if name == "newptx" else read_nvbit)(file.read())
            assert unread == records[-1] and len(records) == lengths[warp]
            warps[divmod(warp, 65536)] = records
        launches.append(warps)
    return launches


def read_line(text, has_line):
    words = iter(text.split())
    line = int(next(words)) if has_line else None
    pc, mask = int(next(words), 16), int(next(words), 16)
    assert len([next(words) for _ in range(int(next(words)))]) <= 1
    opcode, *suffixes = next(words).split(".")
    assert len([next(words) for _ in range(int(next(words)))]) <= 4
    size, addresses = 0, {}
    if int(next(words)):
        size = {"U8": 1, "U16": 2, "64": 8, "128": 16}.get(suffixes[-1] if suffixes else "", 4)
        mode, address, (first, *rest) = int(next(words)), int(next(words), 16), lanes(mask)
        assert mode == 2 or (mode == 1 and rest == list(range(first + 1, first + 1 + len(rest))))
        stride = int(next(words)) if mode == 1 else None
        addresses[first] = address
        for lane in rest:
            address = addresses[lane] = address + (int(next(words)) if stride is None else stride)
    assert len(list(words)) == 1
    return Record(pc, mask, opcode, size, addresses, None, None, None, line)


def read_accelsim(folder):
    launches = []
    for name in (folder / "kernelslist.g").read_text().splitlines():
        if name.startswith("MemcpyHtoD,"):
            continue
        head, *blocks = lzma.decompress((folder / name).read_bytes()).decode().split("#BEGIN_TB\n")
        header = dict(line[1:].split(" = ") for line in head.splitlines() if line.startswith("-"))
        x, y, z = map(int, header["grid dim"].strip("()").split(","))
        assert x * y * z == len(blocks) and header["binary version"] == "80" and "\n#traces" in head
        warps = {}
        for block in blocks:
            assert block.endswith("#END_TB\n")
            place, *parts = block.removesuffix("#END_TB\n").split("warp = ")
            for part in parts:
                warp, length, *lines = part.splitlines()
                assert length == f"insts = {len(lines)}"
                key = (int(place.split()[-1].split(",")[0]), int(warp))
                warps[key] = [read_line(line, header["enable lineinfo"] == "1") for line in lines]
        launches.append(warps)
    return launches


def read(folder):
    """For each launch, the records by (block, warp), in the order of the files."""
    return read_accelsim(folder) if (folder / "kernelslist.g").exists() else read_macsim(folder)
