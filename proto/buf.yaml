# .ci/run holds these files against those of each release in tests/releases.
version: v2
breaking:
  use: [FILE]
