"""The vision transformer: its weights, its ONNX graph and its patch descriptors."""
