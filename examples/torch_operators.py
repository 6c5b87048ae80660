"""PyTorch's own operators as targets: on the GPU if there is one, and else on the CPU.

gemmfuzz run examples/torch_operators.py:softmax --time 1m
"""

import torch
import torch.nn.functional as F

import gemmfuzz

ON = {"arrays": "torch", "device": "cuda" if torch.cuda.is_available() else "cpu"}
ANY = ON | {"layout": "strided"}

X, Y = {"x": "f16[rows, cols]"}, {"y": "f16[rows, cols]"}
IMAGE = {"x": "f16[batch, channels, h, w]"}
HALVED = {"y": "f16[batch, channels, h // 2, w // 2]"}
QKV = {
    "q": "bf16[batch, heads, queries, dim]",
    "k": "bf16[batch, heads, keys, dim]",
    "v": "bf16[batch, heads, keys, dim]",
}
ATTENDED, SHORT = {"y": QKV["q"]}, {"queries": 2**16, "keys": 2**16, "dim": 256}
PRODUCT = {"y": "bf16[m, n]"}


# Norms


@gemmfuzz.target(**ANY, inputs=X | {"weight": "f16[cols]", "bias": "f16[cols]"}, outputs=Y)
def layer_norm(x, weight, bias, cols):
    return F.layer_norm(x, (cols,), weight, bias)


@gemmfuzz.target(**ANY, inputs=X | {"weight": "f16[cols]"}, outputs=Y)
def rms_norm(x, weight, cols):
    return F.rms_norm(x, (cols,), weight)


@gemmfuzz.target(**ANY, inputs={"x": "f16[batch, 2 * width, length]"}, outputs={"y": "f16[batch, 2 * width, length]"})
def group_norm(x):
    return torch.group_norm(x, 2)


@gemmfuzz.target(**ANY, inputs=X | {"mean": "f32[cols]", "var": "f32[cols]"}, outputs=Y, values={"var": (0.5, 2)})
def batch_norm(x, mean, var):
    return F.batch_norm(x, mean, var)


@gemmfuzz.target(**ANY, inputs=X, outputs={"y": "f32[rows]"})
def vector_norm(x):
    return torch.linalg.vector_norm(x, dim=1, dtype=torch.float32)


# Softmax and reductions


@gemmfuzz.target(**ANY, inputs={"x": "bf16[rows, cols]"}, outputs={"y": "bf16[rows, cols]"})
def softmax(x):
    return torch.softmax(x, 1)


@gemmfuzz.target(**ANY, inputs={"x": "bf16[outer, n, inner]"}, outputs={"y": "bf16[outer, n, inner]"})
def log_softmax(x):
    return torch.log_softmax(x, 1)


@gemmfuzz.target(**ANY, inputs=X | {"ids": "i64[rows]"}, outputs={"y": "f16[rows]"}, indexes={"ids": "cols"})
def nll_loss(x, ids):
    return F.nll_loss(x, ids, reduction="none")


@gemmfuzz.target(**ANY, inputs=X, outputs={"y": "f32[cols]"})
def column_sum(x, y):
    torch.sum(x, 0, dtype=torch.float32, out=y)


@gemmfuzz.target(**ANY, inputs=X, outputs={"y": "f16[rows]", "where": "i64[rows]"})
def row_max(x):
    return torch.max(x, 1)


@gemmfuzz.target(**ANY, inputs=X, outputs={"y": "f16[rows, 2]"}, limits={"cols": (2, 2**31)})
def topk(x):
    return torch.topk(x, 2).values


# Attention


@gemmfuzz.target(**ON, inputs=QKV, outputs=ATTENDED, limits=SHORT, multiples={"dim": 8}, alignment=16)
def attention(q, k, v):
    return F.scaled_dot_product_attention(q, k, v)


@gemmfuzz.target(**ON, inputs=QKV, outputs=ATTENDED, limits=SHORT, multiples={"dim": 8}, alignment=16)
def causal_attention(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


@gemmfuzz.target(**ON, inputs=QKV | {"mask": "bf16[batch, heads, queries, keys]"}, outputs=ATTENDED, limits=SHORT)
def masked_attention(q, k, v, mask):
    return F.scaled_dot_product_attention(q, k, v, mask)


# Convolution and pooling


@gemmfuzz.target(
    **ON, inputs={"x": "f32[batch, c, length]", "weight": "f32[f, c, 3]"}, outputs={"y": "f32[batch, f, length]"}
)
def conv1d(x, weight):
    return F.conv1d(x, weight, padding=1)


@gemmfuzz.target(**ON, inputs=IMAGE | {"weight": "f16[channels, 1, 3, 3]"}, outputs={"y": IMAGE["x"]})
def depthwise_conv2d(x, weight, channels):
    return F.conv2d(x, weight, padding=1, groups=channels)


@gemmfuzz.target(**ANY, inputs=IMAGE, outputs=HALVED)
def max_pool2d(x):
    return F.max_pool2d(x, 2)


@gemmfuzz.target(**ANY, inputs=IMAGE, outputs=HALVED)
def avg_pool2d(x):
    return F.avg_pool2d(x, 2)


@gemmfuzz.target(**ANY, inputs=IMAGE, outputs={"y": "f16[batch, channels, 1, 2]"})
def adaptive_avg_pool2d(x):
    return F.adaptive_avg_pool2d(x, (1, 2))


@gemmfuzz.target(**ANY, inputs=IMAGE, outputs={"y": "f16[batch, channels, 2 * h, 2 * w]"})
def upsample_bilinear2d(x):
    return F.interpolate(x, scale_factor=2, mode="bilinear")


@gemmfuzz.target(
    **ANY, inputs={"x": "f32[n, c, h, w]", "grid": "f32[n, 1, points, 2]"}, outputs={"y": "f32[n, c, 1, points]"}
)
def grid_sample(x, grid):
    return F.grid_sample(x, grid / 2, align_corners=True)


# Scans


@gemmfuzz.target(**ANY, inputs={"x": "f32[rows, cols]"}, outputs={"y": "f32[rows, cols]"})
def cumsum(x, y):
    torch.cumsum(x, 1, out=y)


@gemmfuzz.target(**ANY, inputs={"x": "f32[rows, cols]"}, outputs={"y": "f32[rows, cols]"})
def logcumsumexp(x, y):
    torch.logcumsumexp(x, 0, out=y)


@gemmfuzz.target(**ANY, inputs=X, outputs=Y | {"where": "i64[rows, cols]"})
def cummax(x, y, where):
    torch.cummax(x, 1, out=(y, where))


@gemmfuzz.target(**ANY, inputs=X, outputs=Y | {"where": "i64[rows, cols]"}, limits={"cols": 2**20})
def sort(x, y, where):
    torch.sort(x, dim=1, stable=True, out=(y, where))


# Gather and scatter


@gemmfuzz.target(**ANY, inputs=X | {"ids": "i32[n]"}, outputs={"y": "f16[n, cols]"}, indexes={"ids": "rows"})
def index_select(x, ids, y):
    torch.index_select(x, 0, ids, out=y)


@gemmfuzz.target(**ANY, inputs=X | {"ids": "i64[n, cols]"}, outputs={"y": "f16[n, cols]"}, indexes={"ids": "rows"})
def gather(x, ids, y):
    torch.gather(x, 0, ids, out=y)


@gemmfuzz.target(**ANY, inputs=X | {"ids": "i64[n]", "new": "f16[n, cols]"}, outputs=X, indexes={"ids": "rows"})
def index_copy(x, ids, new):
    x.index_copy_(0, ids, new)


@gemmfuzz.target(**ANY, inputs=X | {"ids": "i32[n]", "new": "f16[n, cols]"}, outputs=X, indexes={"ids": "rows"})
def index_add(x, ids, new):
    x.index_add_(0, ids, new)


@gemmfuzz.target(**ANY, inputs=X | {"ids": "i64[n]", "new": "f16[n, cols]"}, outputs=X, indexes={"ids": "rows"})
def scatter_add(x, ids, new):
    x.scatter_add_(0, ids[:, None].expand_as(new), new)


@gemmfuzz.target(**ANY, inputs={"x": "f32[rows, cols]", "ids": "i32[n]", "starts": "i32[bags + 1]"},
                 outputs={"y": "f32[bags, cols]"}, indexes={"ids": "rows"}, offsets={"starts": "n"})  # fmt: skip
def embedding_bag(x, ids, starts):
    return F.embedding_bag(ids, x, starts, mode="sum", include_last_offset=True)


# Elementwise and copies


@gemmfuzz.target(**ANY, inputs={"x": "f16[rows, 2 * cols]"}, outputs=Y)
def glu(x):
    return F.glu(x)


@gemmfuzz.target(**ANY, inputs=X, outputs=Y)
def tril(x, y):
    torch.tril(x, out=y)


@gemmfuzz.target(**ANY, inputs=X | {"other": "f16[rows, more]"}, outputs={"y": "f16[rows, cols + more]"})
def cat(x, other, y):
    torch.cat((x, other), 1, out=y)


# Matmuls


@gemmfuzz.target(**ON, inputs={"a": "e4m3[m, k]", "w": "e4m3[n, k]", "a_scale": "f32[]", "w_scale": "f32[]"},
                 outputs=PRODUCT, multiples={"n": 16, "k": 16}, alignment=16)  # fmt: skip
def scaled_mm(a, w, a_scale, w_scale):
    return torch._scaled_mm(a, w.T, a_scale, w_scale, out_dtype=torch.bfloat16)


@gemmfuzz.target(**ON, inputs={"a": "bf16[m, k]", "w": "bf16[groups, n, k]", "starts": "i32[groups + 1]"},
                 outputs=PRODUCT, offsets={"starts": "m"}, multiples={"n": 8, "k": 8}, alignment=16)  # fmt: skip
def grouped_mm(a, w, starts):
    return torch._grouped_mm(a, w.mT, offs=starts[1:])


@gemmfuzz.target(**ON, inputs={"a": "i8[m, k]", "w": "i8[n, k]"}, outputs={"y": "i32[m, n]"},
                 multiples={"n": 8, "k": 8}, limits={"m": (17, 2**31), "k": 2**16})  # fmt: skip
def int_mm(a, w):
    return torch._int_mm(a, w.T)


@gemmfuzz.target(**ON, inputs={"a": "bf16[m, k]", "w": "i8[n, k]", "scales": "bf16[n]"}, outputs=PRODUCT, packed=["w"])
def int8_weight_mm(a, w, scales):
    return torch._weight_int8pack_mm(a, w, scales)


@gemmfuzz.target(**ON, inputs={"a": "bf16[m, k]", "w": "u8[n, k // 2]", "scales": "bf16[k // 32, n, 2]"},
                 outputs=PRODUCT, packed=True, multiples={"n": 64, "k": 128})  # fmt: skip
def int4_weight_mm(a, w, scales):
    multiply = torch._weight_int4pack_mm if a.is_cuda else torch._weight_int4pack_mm_for_cpu
    return multiply(a, torch._convert_weight_to_int4pack(w, 8) if a.is_cuda else w, 32, scales)
