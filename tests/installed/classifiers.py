"""The layers of ResNet-8 and MobileNetV2, with seeded weights."""

from quantised import Net


def strided(n, x, depth, channels, kernel, stride, groups=1):
    weights = n.normal(
        channels, depth // groups, kernel, kernel, size=(2 * groups / depth) ** 0.5 / kernel
    )
    attributes = {"group": groups, "strides": [stride] * 2, "auto_pad": "SAME_UPPER"}
    return n.layer("Conv", x, weights, n.normal(channels, size=0.1), **attributes)


def head(n, x, depth):
    return n.output(n.dense(n.add("Flatten", n.add("GlobalAveragePool", x)), depth, 10))


def resnet8():
    n = Net((1, 3, 32, 32))
    x, depth = n.conv(n.x, 3, 16), 16
    for channels, stride in [(16, 1), (32, 2), (64, 2)]:
        y = n.conv(
            n.add("Relu", strided(n, x, depth, channels, 3, stride)), channels, channels, relu=False
        )
        skip = x if stride == 1 else strided(n, x, depth, channels, 1, stride)
        x, depth = n.add("Relu", n.add("Add", skip, y)), channels
    return head(n, x, depth)


def mobilenet_v2():
    """At half its width, on small pictures."""
    n = Net((1, 3, 64, 64))

    def relu6(x):
        return n.add("Clip", x, 0.0, 6.0)

    x, depth = relu6(strided(n, n.x, 3, 16, 3, 2)), 16
    for growth, channels, count, first_stride in [
        (1, 8, 1, 1),
        (6, 16, 2, 2),
        (6, 16, 3, 2),
        (6, 32, 4, 2),
        (6, 48, 3, 1),
        (6, 80, 3, 2),
        (6, 160, 1, 1),
    ]:
        for stride in [first_stride] + [1] * (count - 1):
            wide = depth * growth
            y = relu6(strided(n, x, depth, wide, 1, 1)) if growth > 1 else x
            y = strided(
                n, relu6(strided(n, y, wide, wide, 3, stride, groups=wide)), wide, channels, 1, 1
            )
            x, depth = (n.add("Add", x, y) if (stride, depth) == (1, channels) else y), channels
    return head(n, relu6(strided(n, x, depth, 640, 1, 1)), 640)
