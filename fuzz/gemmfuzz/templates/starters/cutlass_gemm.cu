// C = alpha × A × B + beta × C + bias, on Hopper. A and C are row-major, B is column-major, and bias has n elements.
#include <cute/tensor.hpp>
#include <cutlass/cutlass.h>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/device/gemm_universal_adapter.h>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

namespace {

using Half = cutlass::half_t;
using Row = cutlass::layout::RowMajor;
using Column = cutlass::layout::ColumnMajor;
using Tile = cute::Shape<cute::_128, cute::_128, cute::_64>;
using Cluster = cute::Shape<cute::_1, cute::_1, cute::_1>;
constexpr int ALIGNMENT = 8;  // elements: the 16 bytes that TMA needs

using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
    cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, Tile, Cluster, cutlass::epilogue::collective::EpilogueTileAuto,
    float, float, Half, Row, ALIGNMENT, Half, Row, ALIGNMENT, cutlass::epilogue::TmaWarpSpecializedCooperative,
    cutlass::epilogue::fusion::LinCombPerColBias<Half, float, Half, Half, float>>::CollectiveOp;

using Mainloop = cutlass::gemm::collective::CollectiveBuilder<
    cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, Half, Row, ALIGNMENT, Half, Column, ALIGNMENT, float, Tile, Cluster,
    cutlass::gemm::collective::StageCountAutoCarveout<int(sizeof(Epilogue::SharedStorage))>,
    cutlass::gemm::KernelTmaWarpSpecializedCooperative>::CollectiveOp;

using Gemm = cutlass::gemm::device::GemmUniversalAdapter<
    cutlass::gemm::kernel::GemmUniversal<cute::Shape<int, int, int, int>, Mainloop, Epilogue>>;

}  // namespace

// Returns 0, or a cutlass::Status: negative if CUTLASS declines the problem, and positive if the launch fails.
extern "C" int gemm(const Half *a, const Half *b, Half *c, const Half *bias, int m, int n, int k, long long lda,
                    long long ldb, long long ldc, float alpha, float beta) {
    const auto stride = [](int64_t ld) { return cute::make_stride(ld, cute::_1{}, int64_t{0}); };
    Gemm::Arguments arguments{cutlass::gemm::GemmUniversalMode::kGemm,
                              {m, n, k, 1},
                              {a, stride(lda), b, stride(ldb)},
                              {{}, c, stride(ldc), c, stride(ldc)}};
    arguments.epilogue.thread.alpha = alpha;
    arguments.epilogue.thread.beta = beta;
    arguments.epilogue.thread.bias_ptr = bias;
    if (const cutlass::Status status = Gemm::can_implement(arguments); status != cutlass::Status::kSuccess)
        return -int(status);
    return int(Gemm().run(arguments));
}
