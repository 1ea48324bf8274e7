"""ATen's operators give PyTorch's results, as exported and as decomposed."""

import pytest
import torch
import torch.nn.functional as F
from programs import Function, check, random
from torch import nn
from torch.utils._pytree import tree_map

X, Y = random(2, 4, 5, 6), random(4, 1, 6)
COUNTS = (X * 4).long()
INDICES = torch.tensor([[0, -1], [2, 1]])


def arithmetic(m, x, y, n):
    positive = x.abs() + 0.5
    return [
        *(x + y, x - 2, 3 - x, x * n, x / y, n / 3, x // 0.7, n // -3, x % 0.7, n % -3),
        *(torch.add(x, y, alpha=2), torch.div(x, 0.3, rounding_mode="trunc"), torch.fmod(n, 3)),
        *(x**2, positive**y, 2**x, n**2, torch.maximum(x, y), torch.min(x, y), 1 / positive),
        *(torch.addcmul(x, y, x, value=3), torch.addcdiv(x, y, positive), torch.lerp(x, y, 0.3)),
        *(getattr(positive, name)() for name in ("log", "log2", "log10", "log1p", "sqrt", "rsqrt")),
        *(getattr(x, name)() for name in ("exp", "expm1", "sin", "cos", "erf", "tanh", "atan")),
        *(getattr(x, name)() for name in ("neg", "floor", "ceil", "round", "trunc", "sign")),
        *(x.square(), n.sigmoid(), x.int(), n.float(), x.to(torch.float64), n.type_as(x)),
    ]


def activations(m, x, y, n):
    plain = (F.relu, F.relu6, F.hardswish, F.hardsigmoid, F.silu, F.mish, F.selu, F.gelu, F.glu)
    return [
        *(function(x * 3) for function in plain),
        *(F.gelu(x, approximate="tanh"), F.elu(x, 0.5), F.celu(x, 2), F.leaky_relu(x, 0.2)),
        *(F.softplus(x), F.softplus(x, 2, 1), F.hardtanh(x, -0.5, 2), F.prelu(x, y[:, 0, 0])),
        *(x.clamp(-1, 0.5), x.clamp(min=y), x.clamp_min(0), n.clamp(max=2), F.logsigmoid(x)),
        *(x.softmax(1), x.log_softmax(-1), F.dropout(x, training=False), F.normalize(x)),
    ]


def logic(m, x, y, n):
    big, odd = x > y, n % 2 == 1
    return [
        *(big, n <= 0.5, n != x, x >= 0, n < 2, big & odd, big | odd, big ^ odd, ~big, ~n),
        *(torch.logical_and(x, n), torch.logical_not(n), torch.where(big, x, n)),
        *(torch.where(odd, x, 2.0), x.masked_fill(odd, float("-inf")), x.log().isnan()),
        *(big.any(), big.all(1), odd.sum(), odd.cumsum(-1), big + odd, big * x),
    ]


def views(m, x, y, n):
    return [
        *(x.view(8, -1), x.flatten(1, 2), x.unflatten(-1, (2, -1)), y.squeeze(), y.squeeze(0)),
        *(y.unsqueeze(-1), x.permute(2, 0, -1, 1), x.transpose(0, 2).reshape(-1), x.mT),
        *(x[0, 0].T, x[0, 0].t(), x.movedim(1, -1), y.expand(3, -1, 2, -1), y.expand_as(x)),
        *(x[:, 1:, ::2, -3:-1], x[1, :, -1], x.narrow(2, -3, 2), x.unfold(2, 3, 2)),
        *(*x.split(4, -1), *x.split([1, 3], 1), *x.chunk(3, 2), *x.unbind(0)),
    ]


def copies(m, x, y, n):
    return [
        *(torch.cat([x, n], -2), torch.stack([y, y * 2], 1), y.repeat(2, 1, 3, 1), y.tile(2)),
        *(x.repeat_interleave(2, 1), x.roll((1, -2), (1, 3)), x.roll(7), x.flip(0, -1)),
        *(F.pad(x, (1, 2, -1, 0), value=3), F.pad(x, (2, 1, 1, 0), "reflect"), x.tril(-1)),
        *(F.pad(x, (2, 1, 1, 0), "replicate"), F.pad(x, (1, 1, 0, 2), "circular"), x.triu()),
        *(F.pixel_shuffle(x, 2), F.pixel_unshuffle(x[:, :, 1:], 2), F.channel_shuffle(x, 2)),
        *(x + torch.arange(6) * torch.ones(5, 1), torch.full_like(n, 7), x.new_zeros(3) + 1),
        *(y[:, 0] @ torch.eye(6, 3), x * torch.linspace(-1, 2, 6)),
        *torch.meshgrid(x[0, 0, 0], y[:, 0, 0], indexing="xy"),
    ]


def indexing(m, x, y, n):
    picks = n.abs() % 4
    return [
        *(x[:, INDICES], x[:, INDICES, INDICES], x[:, INDICES, :, picks[0, 0, 0, :2]]),
        *(x.index_select(1, picks[0, 0, 0]), F.embedding(picks, y[:, 0]), F.one_hot(picks, 5)),
        *(x.gather(2, picks[:, :2]), x.scatter_add(1, picks, x), x.scatter(2, picks, 1.5)),
        x.index_put((INDICES[0], INDICES[1]), y[0, 0], accumulate=True),
        x.index_copy(1, INDICES[1], x[:, :2] * 2),
    ]


def reductions(m, x, y, n):
    return [
        *(x.mean(), x.mean((1, -1), True), x.sum(0), n.sum(2), y.prod(-1), x.amax((0, 1))),
        *(x.max(), *x.max(2), *x.min(1, True), x.argmax(), x.argmin(-1), x.cumsum(1)),
        *(x.var(1), x.std((2, 3), correction=0, keepdim=True), *torch.var_mean(x, 0)),
        *(x.norm(dim=1), x.norm(1, 2), torch.linalg.vector_norm(y, 3), x.logsumexp(-1)),
        *(*x.topk(2), *x.sort(1), x.argsort(descending=True), x.diff(dim=2, prepend=x[:, :, :1])),
    ]


def pools(m, x, y, n):
    return [
        *(F.max_pool2d(x, 2), F.max_pool2d(x, 3, 2, 1, ceil_mode=True), F.max_pool1d(y, 2, 1)),
        *(F.max_pool2d(x[0], 2, 1, dilation=2), F.avg_pool2d(x, (2, 3)), F.avg_pool1d(y, 3, 2, 1)),
        *(F.avg_pool2d(x, 3, 2, 1, True), F.avg_pool2d(x, 3, 2, 1, True, False)),
        *(F.adaptive_avg_pool2d(x, 1), F.adaptive_avg_pool2d(x, 3), F.adaptive_avg_pool1d(y, 4)),
        *(F.adaptive_avg_pool2d(x, 7), F.adaptive_max_pool2d(x, (2, 3))),
    ]


def resampling(m, x, y, n):
    smooth = [
        dict(mode=mode, align_corners=aligns)
        for mode in ("bilinear", "bicubic")
        for aligns in (False, True)
    ]
    ways = [{}, {"mode": "nearest-exact"}, *smooth]
    return [
        *(F.interpolate(x, (8, 4), **way) for way in ways),
        *(F.interpolate(x, scale_factor=1.5, **way) for way in ways),
        F.interpolate(y, scale_factor=2, mode="linear"),
        F.interpolate(x, (2, 4), mode="bicubic", antialias=True),
        F.grid_sample(x, x[..., :2], padding_mode="border", align_corners=False),
    ]


def products(m, x, y, n):
    attend, matrix = F.scaled_dot_product_attention, y[:, 0]
    hides_a_row = (n[:, :1, :, :5] > 0) & (torch.arange(5) > 0)[:, None]
    return [
        *(x @ x.mT, x @ y[0, 0], torch.addmm(y[0, 0, :4], matrix, matrix.T, beta=2, alpha=3)),
        *(torch.baddbmm(x[0, :, :, :5], x[0], x[1].mT), torch.einsum("abcd,bed->ace", x, y)),
        *(attend(x, x * 2, x + 1), attend(x, x, x, is_causal=True, scale=0.3)),
        *(attend(x, x, x, x[..., :5]), attend(x, x, x, hides_a_row)),
        attend(x, x[:, :2], x[:, 2:], enable_gqa=True),
    ]


def in_place(m, x, y, n):
    z = x * 1
    before = z[0]
    z[:, 1] += y[0]
    z[0, :, 1:4:2, -1] = 7
    z.transpose(0, 3)[2].mul_(2).relu_()
    z.view(-1)[:5].zero_()
    z[n > 2] = -1
    copied = z.transpose(1, 2).contiguous()
    copied += 1
    z[:, INDICES[1]] = y[:2]
    z.flatten(1).sub_(1)
    return [z, before, copied, z.clone().unsqueeze_(0).clamp_(-1, 1)]


def branches(m, x, y, n):
    with torch.no_grad():
        z = x.sin()
    return [torch.cond(z.sum() * sign > 0, torch.add, torch.mul, (z, y)) for sign in (1, -1)]


FUNCTIONS = [arithmetic, activations, logic, views, copies, indexing, reductions, pools]
FUNCTIONS += [resampling, products, in_place, branches]
FORMS = pytest.mark.parametrize("decomposes", [False, True])


@FORMS
@pytest.mark.parametrize("function", FUNCTIONS)
def test_functions(function, decomposes, tmp_path):
    check(tmp_path, Function(function), X, Y, COUNTS, decomposes=decomposes)


LAYERS = {
    "convolutions": lambda: [
        (nn.Conv2d(4, 6, 3, 2, 1, groups=2), X),
        (nn.Conv2d(4, 4, (2, 4), padding="same", dilation=(2, 1), groups=4, bias=False), X),
        (nn.Conv2d(4, 3, 3, padding=1, padding_mode="reflect"), X[0]),
        (nn.Conv1d(1, 3, 2, padding="valid"), Y),
        (nn.Conv3d(1, 2, 2), X[:, None]),
        (nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2), X),
        (nn.ConvTranspose1d(1, 2, 4, 3), Y),
        (nn.Linear(6, 3), X),
    ],
    "normalisations": lambda: [
        *((nn.BatchNorm2d(4), X), (nn.BatchNorm1d(6, affine=False), Y[:, 0])),
        *((nn.LayerNorm(6), X), (nn.LayerNorm((5, 6), 0.1, False), X), (nn.RMSNorm(6), X)),
        *((nn.GroupNorm(2, 4), X), (nn.InstanceNorm2d(4, affine=True), X)),
    ],
    "sequences": lambda: [
        (nn.LSTM(6, 3, 2, batch_first=True, bidirectional=True), X[0]),
        (nn.GRU(6, 3, bias=False), X[0]),
        (nn.GRU(6, 3, 2), X[0]),
        (nn.GRUCell(6, 3), X[0, 0]),
        (nn.LSTMCell(6, 3, bias=False), X[0, 0]),
        (nn.TransformerEncoderLayer(6, 2, 8, batch_first=True), X[0]),
    ],
}


@FORMS
@pytest.mark.parametrize("name", LAYERS)
def test_layers(name, decomposes, tmp_path):
    torch.manual_seed(0)
    layers, inputs = zip(*LAYERS[name](), strict=True)

    def each(m, *xs):
        results = [layer(x) for layer, x in zip(m.layers, xs, strict=True)]
        # PyTorch's decomposition gives the states of an LSTM another shape than its layer does.
        return tree_map(torch.flatten, results) if decomposes else results

    module = Function(each, *layers)
    for value in module.state_dict().values():
        if value.is_floating_point():
            value += torch.rand_like(value) / 4
    check(tmp_path, module, *inputs, decomposes=decomposes)
