"""Many images: the class model, groups, the links R, the solvers and refinement."""
