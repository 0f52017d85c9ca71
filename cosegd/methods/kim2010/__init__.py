"""Full-affinity spectral segmentation of one image (Kim, Lee and Lee 2010)."""
