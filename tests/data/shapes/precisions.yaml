Precisions: &both
  - &brain { a_type: bf16_r, b_type: bf16_r, c_type: bf16_r, d_type: bf16_r, compute_type: c_f32_r }
  - { <<: *brain, c_type: f32_r, d_type: f32_r }

Defaults:
  K: 24
  transA: '*'
  transB: '*'
  c_equal_d: true
  unit_check: 1
