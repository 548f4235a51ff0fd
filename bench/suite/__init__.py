"""The benchmarks. ../run.sh prepares for them."""
