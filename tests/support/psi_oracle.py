"""Set intersection by oblivious transfer as its description gives it, slowly, in integers and bytes."""

import hashlib

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes


def _bound(*parts):
    return hashlib.sha256(b"".join(len(part).to_bytes(8) + part for part in parts)).digest()


def _number(raw):
    return int.from_bytes(raw, "little")


class Oracle:
    def __init__(self, seed, bins, bits):
        self.bins, self.bits, self._prefix = bins, bits, _bound(b"leveret id digest 1", seed)
        keys = [_bound(b"leveret id code 1", seed, b"%d" % key) for key in range({448: 5, 512: 6}[bits])]
        self._ciphers = [Cipher(algorithms.AES(key), modes.ECB()).encryptor() for key in keys]

    def digest(self, one):
        return hashlib.blake2s(self._prefix + one.encode()).digest()[:16]

    def code_and_bins(self, one):
        digest = self.digest(one)
        rest, code = divmod(
            _number(b"".join(cipher.update(digest) for cipher in self._ciphers)), 2**self.bits
        )
        return code, [(rest >> 64 * choice) % 2**64 % self.bins for choice in range(3)]

    def tag(self, row, at, choice):
        text = (
            row.to_bytes(self.bits // 8, "little") + at.to_bytes(4, "little") + choice.to_bytes(4, "little")
        )
        return hashlib.blake2s(text).digest()[:12]

    def stream_rows(self, keys):
        """Each key's one unbroken stream is a column."""
        streams = (Cipher(algorithms.AES(key), modes.CTR(bytes(16))).encryptor() for key in keys)
        return self._rows(stream.update(bytes(self.bins // 8)) for stream in streams)

    def message_rows(self, blocks):
        return self._rows(b"".join(block[at].tobytes() for block in blocks) for at in range(self.bits))

    def _rows(self, columns):
        texts = [f"{_number(column):0{self.bins}b}"[::-1] for column in columns]
        return [int("".join(row)[::-1], 2) for row in zip(*texts, strict=True)]


def in_order(values):
    """Tags and digests are ordered as two little-endian numbers."""
    return sorted(values, key=lambda value: (_number(value[:8]), _number(value[8:])))


def as_bytes(pieces):
    return [
        high.to_bytes(8, "little") + low.to_bytes(piece.low.itemsize, "little")
        for piece in pieces
        for high, low in zip(piece.high.tolist(), piece.low.tolist(), strict=True)
    ]
