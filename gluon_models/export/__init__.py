"""From a Gluon network to an ONNX file, in fp32 or int8."""
