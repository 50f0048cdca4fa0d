"""The Open Inference Protocol (KServe V2) over REST, as another way to the same decisions."""
