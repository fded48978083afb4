/* A CNN, a transformer and a recurrent model with fixed sizes, for with_random_weights(). */
#ifndef FXQ_TESTS_WHOLE_MODELS_H
#define FXQ_TESTS_WHOLE_MODELS_H

#define WEIGHT(name, shape, size) \
    "%" name " = get_attr : f32[" shape "] = range(-" size ", " size ")\n"
#define POSITIVE(name, shape) "%" name " = get_attr : f32[" shape "] = range(0.5, 1.5)\n"
#define PADDED "pad_before=[1, 1], pad_after=[1, 1]"

/* clang-format off */
static const char cnn[] =
    "%x = placeholder : f32[1, 3, 21, 23]\n"
    WEIGHT("stem", "32, 3, 3, 3", "0.4") WEIGHT("wide", "32, 32, 3, 3", "0.1")
    WEIGHT("deep", "32, 1, 3, 3", "0.6") WEIGHT("gate", "32, 32, 1, 1", "0.3")
    WEIGHT("grouped", "24, 8, 1, 3", "0.3") WEIGHT("up", "24, 6, 3, 3", "0.2")
    WEIGHT("head", "10, 32", "0.5") WEIGHT("b", "32", "0.2") POSITIVE("v", "32")
    "%c1 = conv(%x, %stem, stride=[2, 2], " PADDED ")\n"
    "%n1 = batch_norm(%c1, %v, %b, %b, %v)\n"
    "%r1 = relu(%n1)\n"
    "%c2 = conv(%r1, %wide, %b, " PADDED ")\n"
    "%sum = add(%c2, %r1)\n"
    "%r2 = relu(%sum)\n"
    "%c3 = conv(%r2, %deep, %b, groups=32, " PADDED ")\n"
    "%s3 = silu(%c3)\n"
    "%squeezed = mean(%s3, axes=[2, 3])\n"
    "%c4 = conv(%squeezed, %gate, %b)\n"
    "%s4 = sigmoid(%c4)\n"
    "%gated = mul(%s3, %s4)\n"
    "%p = max_pool(%gated, kernel=[2, 2], stride=[2, 2])\n"
    "%c5 = conv(%p, %grouped, groups=4)\n"
    "%n5 = group_norm(%c5, groups=3)\n"
    "%h5 = hardswish(%n5)\n"
    "%c6 = conv_transpose(%h5, %up, stride=[2, 2])\n"
    "%a6 = avg_pool(%c6, kernel=[3, 3], " PADDED ")\n"
    "%map = softmax(%a6, axis=1)\n"
    "%m = mean(%p, axes=[2, 3])\n"
    "%flat = reshape(%m, shape=[1, 32])\n"
    "%logits = linear(%flat, %head)\n"
    "output(%logits, %map)\n";

static const char transformer[] =
    "%x = placeholder : f32[1, 37, 48]\n"
    "%mask = placeholder : f32[1, 1, 1, 37]\n"
    "%scale = get_attr : f32[] = [0.25]\n"
    WEIGHT("wq", "48, 48", "0.2") WEIGHT("wk", "48, 48", "0.2") WEIGHT("wv", "48, 48", "0.2")
    WEIGHT("wo", "48, 48", "0.2") WEIGHT("w1", "100, 48", "0.2") WEIGHT("w2", "48, 100", "0.1")
    WEIGHT("b", "48", "0.1") POSITIVE("g", "48")
    "%n = layer_norm(%x, %g, %b)\n"
    "%q0 = linear(%n, %wq, %b)\n"
    "%q1 = reshape(%q0, shape=[1, 37, 3, 16])\n"
    "%q = transpose(%q1, perm=[0, 2, 1, 3])\n"
    "%k0 = linear(%n, %wk, %b)\n"
    "%k1 = reshape(%k0, shape=[1, 37, 3, 16])\n"
    "%k = transpose(%k1, perm=[0, 2, 3, 1])\n"
    "%v0 = linear(%n, %wv, %b)\n"
    "%v1 = reshape(%v0, shape=[1, 37, 3, 16])\n"
    "%v = transpose(%v1, perm=[0, 2, 1, 3])\n"
    "%scores = matmul(%q, %k)\n"
    "%scaled = mul(%scores, %scale)\n"
    "%masked = add(%scaled, %mask)\n"
    "%weights = softmax(%masked)\n"
    "%heads = matmul(%weights, %v)\n"
    "%back = transpose(%heads, perm=[0, 2, 1, 3])\n"
    "%joined = reshape(%back, shape=[1, 37, 48])\n"
    "%out = linear(%joined, %wo, %b)\n"
    "%sum = add(%out, %x)\n"
    "%r = rms_norm(%sum, %g)\n"
    "%inner = linear(%r, %w1)\n"
    "%active = gelu(%inner)\n"
    "%outer = linear(%active, %w2, %b)\n"
    "%y = add(%outer, %sum)\n"
    "%m = mean(%y, axes=[1])\n"
    "%pooled = tanh(%m)\n"
    "output(%y, %pooled)\n";

static const char recurrent[] =
    "%x = placeholder : f32[9, 2, 40, 1]\n"
    "%floor = get_attr : f32[] = [0.01]\n"
    WEIGHT("bands", "20, 21", "0.2") WEIGHT("lw", "72, 20", "0.3") WEIGHT("lr", "72, 18", "0.3")
    WEIGHT("lb", "72", "0.2") WEIGHT("gw", "54, 18", "0.3") WEIGHT("gr", "54, 18", "0.3")
    WEIGHT("gb", "54", "0.2") WEIGHT("head", "12, 18", "1")
    "%spectrum = dft(%x, axis=2, length=40, onesided=true)\n"
    "%squares = mul(%spectrum, %spectrum)\n"
    "%summed = sum(%squares, axes=[3])\n"
    "%power = reshape(%summed, shape=[9, 2, 21])\n"
    "%raised = add(%power, %floor)\n"
    "%level = log(%raised)\n"
    "%features = linear(%level, %bands)\n"
    "%l = lstm(%features, %lw, %lr, %lb, %lb)\n"
    "%ly = getitem(%l, index=0)\n"
    "%g = gru(%ly, %gw, %gr, %gb, %gb, reverse=true, linear_before_reset=true)\n"
    "%gy = getitem(%g, index=0)\n"
    "%logits = linear(%gy, %head)\n"
    "%y = softmax(%logits)\n"
    "output(%y)\n";
/* clang-format on */

#endif
