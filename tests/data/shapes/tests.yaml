---
include: precisions.yaml

Definitions:
  - &turned
    - { transA: T, transB: N }

Tests:
- name: refusals
  function:
    - matmul_bad_arg: *both

# Two sizes by two precisions.
- &first
  name: ranged
  function:
    matmul: *both
  transA_transB: *turned
  matrix_size:
    - { M: 10..30..20, N: 5 }
  solution_index: [1, 2, 3]

- <<: *first
  function: matmul
  precision: *brain
  matrix_size: { M: 6, N: 7, K: 8, lda: 0x10 }
  beta: [0.0, 3]
  bias_vector: 1
