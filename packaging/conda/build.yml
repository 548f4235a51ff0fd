# What Drover is built with on any Linux, and what scripts/package.sh bundles. The sysroot sets the
# oldest glibc that the programs run on.
channels: [conda-forge, nodefaults]
dependencies:
  - ccache=4.14
  - cmake=4.4.4
  - gxx=14.4.0
  - mold=2.40.4
  - ninja=1.13.2
  - patchelf=0.19.2
  - pkg-config=0.29.2
  - sysroot_linux-64=2.28

  - catch2=3.16.0
  - cli11=2.7.2
  - jemalloc=5.3.0
  - libabseil=20260526.0
  - libarchive=3.8.9
  - libboost-headers=1.91.0
  - libcurl=8.23.0
  - libgrpc=1.83.1
  - libpq=18.6
  - libprotobuf=7.35.1
  - libsodium=1.0.22
  - libxcrypt=4.4.38
  - nlohmann_json=3.12.0
  - openssl=3.6.5
  - re2=2025.11.05
  - spdlog=1.17.0
  - yaml-cpp=0.8.0
  - zlib=1.3.2

  # For the local cluster, the example and the Python client.
  - pip=26.2.1
  - postgresql=18.6
  - python=3.12.15
  - scikit-learn=1.9.1
  - tzdata=2026c
