"""Sizes past which input is refused before memory is spent on it. docs/limits.md lists them."""

MIB = 1 << 20

JOB_BYTES = 1 * MIB
NESTING = 32
PARTIES = 64
PARAMETERS = 200_000_000
LAYERS = 1000
LAYER_OUTPUT_VALUES = 10_000_000
MESSAGE_BYTES = 2048 * MIB
CHUNK_BYTES = 4 * MIB
CONTROL_BYTES = 8 * MIB
UPLOAD_BYTES = 2048 * MIB
