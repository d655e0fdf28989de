"""What the reader refuses. A dump of 5,000 nodes and 150,000 pods is about 2 GiB of JSON."""

MIB = 1024 * 1024

INPUT_BYTES = 4096 * MIB  # One file, after decompression.
OBJECT_BYTES = 32 * MIB  # The API server itself stores no object above 1.5 MiB.
OBJECTS = 2_000_000  # In one file.
STRAY_VALUES = 20_000  # Entries and documents of one file that are not Kubernetes objects.
GZIP_RATIO = 500
GZIP_RATIO_FROM_BYTES = 2 * MIB
DEPTH = 200
YAML_VALUES = 1_000_000  # In one document, or one entry of a large List.
ALIASED_VALUES = 500_000  # Added to one file by expanding its aliases.

CHUNK_BYTES = MIB // 4  # With its copies and its objects, it stays in the processor's cache.
THOROUGH_BYTES = MIB  # A file up to this size takes the slower paths that check and place it all.

TOO_DEEP = f"The data is nested more than {DEPTH} levels deep. No Kubernetes object is."
OBJECT_TOO_LARGE = (
    f"One object is larger than {OBJECT_BYTES // MIB} MiB. No Kubernetes object is that large."
)
