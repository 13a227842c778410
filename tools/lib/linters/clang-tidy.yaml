Checks:
  - bugprone-*
  - cert-*
  - clang-analyzer-*
  - performance-*
  # C has no types to tell a key from a value.
  - -bugprone-easily-swappable-parameters
  # An instance serves one call, so nothing is freed.
  - -clang-analyzer-unix.Malloc
  # WASI's libc has no Annex K.
  - -clang-analyzer-security.insecureAPI.DeprecatedOrUnsafeBufferHandling
WarningsAsErrors: "*"
HeaderFilterRegex: (wasched|internal)\.h$
