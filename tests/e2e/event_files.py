"""Writes TensorBoard's event files, for tests that cannot afford to import a framework."""

import struct


def with_checksum(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def field(key, data):
    return bytes([key, len(data)]) + data


def scalar(step, tag, value):
    """One record. The step and the tag's length must be small."""
    entry = field(0x0A, tag.encode()) + b"\x15" + struct.pack("<f", value)
    event = bytes([0x10, step]) + field(0x2A, field(0x0A, entry))
    return with_checksum(struct.pack("<Q", len(event))) + with_checksum(event)
