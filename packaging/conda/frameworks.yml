# Current frameworks, for scripts/test.sh --full.
channels: [conda-forge, nodefaults]
dependencies:
  - accelerate=1.13.0
  - lightning=2.6.6
  - mpi4py=4.1.2
  - openmpi=5.0.11
  - optuna=4.8.0
  - pathspec=1.1.1
  - python=3.12
  - pytorch=2.9.1=cpu_generic*
  - scikit-learn=1.9.1
  - tensorboard=2.20.0
  - transformers=5.17.0
  - uv=0.12.21
