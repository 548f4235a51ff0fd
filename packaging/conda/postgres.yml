# The oldest PostgreSQL that Drover supports, for scripts/test.sh --full.
channels: [conda-forge, nodefaults]
dependencies:
  - postgresql=13
