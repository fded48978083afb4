# Quantized operators in, and every graph out.
